"""MkDocs hooks that lay the site out like the repository.

A link such as ../../reproduction/linear then works both in plain Markdown and in the built site.
Pointing MkDocs at the repository's root would do the same, but it would search .venv and results.
"""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]

# The files that a page may link to. Folders of results and downloads lie deeper than these.
PUBLISHED = [
    *["README.md", "CHANGELOG.md", "CITATION.cff", "LICENSE"],
    *["Makefile", "Snakefile", "config.yaml", "mkdocs.yml", "pyproject.toml"],
    *["benchmarks/**/*", "docs/**/*", "envs/*", "profiles/**/*", "workflow/**/*"],
    *["examples/*", "reproduction/*", "reproduction/*/*"],
]

LINK_TARGET = re.compile(r"(?<=\]\()[^)#:\s]+(?=\))")
# An instruction to mkdocstrings is written as a comment, so that plain Markdown does not show it.
HIDDEN_INSTRUCTION = re.compile(r"^<!-- (::: \S+) -->$", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Return the theme's files, the repository's published files and a listing of each folder."""
    site = Files(file for file in files if file.src_dir != config.docs_dir)
    paths = [
        path.relative_to(ROOT)
        for pattern in PUBLISHED
        for path in ROOT.glob(pattern)
        if path.is_file() and "__pycache__" not in path.parts
    ]
    for path in paths:
        site.append(File(path.as_posix(), str(ROOT), config.site_dir, config.use_directory_urls))

    folders = {folder for path in paths for folder in path.parents} - {Path()}
    for folder in folders:
        entries = sorted(path for path in [*folders, *paths] if path.parent == folder)
        site.append(_list_folder(folder, entries, config))
    return site


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Point each link to a folder at its listing, and uncover the instructions to mkdocstrings."""
    page_folder = (ROOT / page.file.src_uri).parent

    def resolve(link: re.Match[str]) -> str:
        is_folder = (page_folder / link[0]).is_dir()
        return f"{link[0].rstrip('/')}/files.md" if is_folder else link[0]

    return HIDDEN_INSTRUCTION.sub(r"\1", LINK_TARGET.sub(resolve, markdown))


def _list_folder(folder: Path, entries: list[Path], config: MkDocsConfig) -> File:
    """Return a page of links to a folder's entries, which is left out of navigation and search."""
    links = "\n".join(f"- [`{entry.name}`]({entry.name})" for entry in entries)
    content = f"---\nsearch: {{exclude: true}}\n---\n# {folder}\n\n{links}\n"
    return File.generated(
        config, f"{folder}/files.md", content=content, inclusion=InclusionLevel.NOT_IN_NAV
    )
