# `make docs` builds the manual into site/, and `.venv/bin/mkdocs serve` shows it in a browser.
site_name: dgflow
site_description: A pipeline for domain generalization experiments

# The hook lays the site out like the repository, so the paths in `nav` start from this folder.
hooks: [docs/site_layout.py]
use_directory_urls: false
watch: [README.md, CHANGELOG.md]

theme:
  name: material
  font: false # The default fonts would be fetched from Google.
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

extra_css: [docs/site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # This gives headings the same anchors as GitHub does.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [workflow]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home:
      - Overview: README.md
      - docs/index.md
      - docs/glossary.md
      - CHANGELOG.md
  - Tutorials:
      - docs/tutorials/table.md
      - docs/tutorials/images.md
      - docs/tutorials/text.md
      - docs/tutorials/time.md
      - docs/tutorials/papers.md
  - How-to guides:
      - Prepare data:
          - docs/how-to/own-data.md
          - docs/how-to/copies-and-groups.md
          - docs/how-to/forward-splits.md
          - docs/how-to/benchmark-data.md
          - docs/how-to/backbones.md
      - Run experiments:
          - docs/how-to/compare-methods.md
          - docs/how-to/python.md
          - docs/how-to/reproduce.md
          - docs/how-to/gpus.md
          - docs/how-to/clusters.md
          - docs/how-to/rerun-and-recover.md
      - Use the result:
          - docs/how-to/use-a-model.md
          - docs/how-to/new-domain.md
          - docs/how-to/onnx.md
      - Develop a method:
          - docs/how-to/own-algorithm.md
          - docs/how-to/learning-curves.md
          - docs/how-to/own-estimator.md
          - docs/how-to/port-from-domainbed.md
          - docs/how-to/ablations.md
          - docs/how-to/tables-for-a-paper.md
  - Explanations:
      - Methods:
          - docs/explanation/comparison.md
          - docs/explanation/candidates.md
          - docs/explanation/training.md
          - docs/explanation/class-imbalance.md
          - docs/explanation/trust.md
      - Data:
          - docs/explanation/preprocessing.md
          - docs/explanation/regression.md
          - docs/explanation/text.md
          - docs/explanation/time.md
          - docs/explanation/leaks.md
      - The papers:
          - docs/explanation/studies.md
          - docs/explanation/papers.md
          - docs/explanation/across-datasets.md
      - dgflow itself:
          - docs/explanation/results.md
          - docs/explanation/results-by-data.md
          - docs/explanation/performance.md
          - docs/explanation/architecture.md
  - Reference:
      - docs/reference/command-line.md
      - docs/reference/configuration.md
      - docs/reference/data-formats.md
      - docs/reference/data-checks.md
      - docs/reference/datasets.md
      - docs/reference/comparisons.md
      - docs/reference/algorithms.md
      - docs/reference/algorithm-interface.md
      - docs/reference/outputs.md
      - docs/reference/models.md
      - docs/reference/model-file.md
      - docs/reference/stored-formats.md
      - docs/reference/python.md
