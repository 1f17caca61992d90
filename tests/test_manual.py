"""The manual's examples run, and its links work when it is read as plain Markdown.

`make lint` checks the links of the built site, and that the generated tables are up to date.
"""

import doctest
import importlib
import re

import pytest

from dgflow import theory
from helpers import OWN_ALGORITHM, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    titles = re.findall(r"^#+ (.*)", prose_of(page).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.slow
def test_the_python_guide_runs_from_top_to_bottom(project, capsys):
    guide = (ROOT / "docs/how-to/python.md").read_text()
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(example, namespace)
    assert re.search(r"\d\.\d", capsys.readouterr().out)


def test_the_manuals_own_algorithm_is_the_tested_one():
    assert OWN_ALGORITHM in (ROOT / "docs/how-to/own-algorithm.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("module_name", ["dgflow", "dgflow.algorithm", "dgflow.theory"])
def test_the_python_reference_has_every_public_name(module_name):
    reference = (ROOT / "docs/reference/python.md").read_text()
    names = importlib.import_module(module_name).__all__
    documented = re.findall(rf"::: {module_name}\.(\w+) ", reference)
    assert sorted(documented) == sorted(names)


@pytest.mark.parametrize("name", theory.__all__)
def test_the_example_of_a_bound_prints_what_it_shows(name):
    (example,) = doctest.DocTestFinder().find(getattr(theory, name))
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0
