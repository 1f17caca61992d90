"""Write the index of a dataset's manifests or features, with the links among their examples."""

from dgflow.core.errors import DgflowError
from dgflow.inputs.environments import require_one_environment
from dgflow.jobs.context import JobContext
from dgflow.jobs.index import IndexFiles, write_index


def index_domains(spec: IndexFiles, context: JobContext) -> None:
    """Write an index that has one file for each domain."""
    # Every run reads its features through an index, so none can train on a mixture.
    if files := context.inputs("files"):
        require_one_environment(context.names.dataset, dict(zip(spec.domains, files, strict=True)))
    links = []
    if spec.finds_links:
        links = _find_links(spec, context)
    elif spec.links_digest:
        links = _planned_links(spec, context)
    write_index(spec, context, links)


def _find_links(spec: IndexFiles, context: JobContext) -> list[list[str]]:
    """Read the index's own domains once more, and return the links among their examples."""
    # The readers are slow to import, and only forward splits need them here.
    from dgflow.data.example import Reading
    from dgflow.data.links import LinkFinder, names_among
    from dgflow.data.readers import base_folder, locate, read_examples
    from dgflow.data.rows import Rows

    location = context.runtime.datasets[context.names.dataset]
    assert location.path
    reading = Reading.of(location.reading, only_domains=set(spec.domains))
    files = locate(location.path, reading)
    finder = LinkFinder(files, reading)
    for item in read_examples(files, reading):
        if isinstance(item, Rows):
            finder.add_rows(item)
        else:
            finder.add(item, item.load(base_folder(files)))
    links, _ = finder.find()
    return names_among(links, spec.domains)


def _planned_links(spec: IndexFiles, context: JobContext) -> list[list[str]]:
    """Return the links that planning found. They can be too many to be passed in the spec."""
    # The readers are slow to import, and most datasets have no links.
    from dgflow.data.links import links_digest, names_among
    from dgflow.inputs.survey import cached_survey

    name = context.names.dataset
    location = context.runtime.datasets[name]
    assert location.path
    links = cached_survey(name, location.path, location.reading).links
    if links_digest(links, spec.domains) != spec.links_digest:
        raise DgflowError(f"'{name}' changed during this run. Run again.")
    return names_among(links, spec.domains)
