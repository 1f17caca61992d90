"""Arranges the tables and figures of a run on the report's page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dgflow.report.page import PageItem, PageSection
from dgflow.studies.shared.jobs import ReportItem
from dgflow.studies.shared.results import AnyReportData
from dgflow.studies.shared.writing import make_table

MAX_DATASETS_SHOWN = 3
"""Above this number of datasets, the report folds each one's own items, and any long item."""

OWN_ADDITION = "This is dgflow's own addition."


@dataclass
class PageContents:
    """The tables and figures of the report, by their place on the page.

    Attributes
    ----------
    top_items, model_items : dict of str to list of PageItem
        The items beside each dataset's recommendation, and beside its model. Those that cover all
        datasets have the key "".
    sections : list of PageSection
        All the other items.
    """

    top_items: dict[str, list[PageItem]] = field(default_factory=lambda: defaultdict(list))
    model_items: dict[str, list[PageItem]] = field(default_factory=lambda: defaultdict(list))
    sections: list[PageSection] = field(default_factory=list)


def arrange_items(
    items: Sequence[ReportItem], results: AnyReportData, folder: Path
) -> PageContents:
    """Make each table, load each figure from `folder / "figures"`, and give each its place."""
    contents = PageContents()
    items_by_section = defaultdict(list)
    leading_items = []
    for item in items:
        if item.in_report in ("first", "model"):
            leading_items.append(item)
        else:
            items_by_section[item.section].append(item)

    for item in sorted(leading_items, key=_page_order):
        if page_item := _to_page_item(item, results, folder):
            place = contents.top_items if item.in_report == "first" else contents.model_items
            place[item.units[0].dataset if item.per_dataset else ""].append(page_item)

    for title, section_items in items_by_section.items():
        section = _make_section(title, section_items, results, folder)
        if section.items or section.items_by_dataset:
            contents.sections.append(section)
    return contents


def _make_section(
    title: str, items: Sequence[ReportItem], results: AnyReportData, folder: Path
) -> PageSection:
    """Return a section of the report, with those of its items that have something to show."""
    # A paper's study gives its items an origin, and already lists them in reading order.
    if not any(item.origin for item in items):
        items = sorted(items, key=_page_order)
    has_many_datasets = _count_datasets(items) > MAX_DATASETS_SHOWN

    page_items = []
    items_by_dataset = defaultdict(list)
    for item in items:
        page_item = _to_page_item(item, results, folder)
        if page_item is None:
            continue
        # The few tables that have published values stay in view.
        if has_many_datasets and item.per_dataset and item.needs != "published results":
            items_by_dataset[results.only(item.units).dataset_title].append(page_item)
        else:
            page_items.append(page_item)
    is_on_papers = any(_shows_a_paper(item, results) for item in items)
    return PageSection(title, page_items, dict(items_by_dataset), is_on_papers)


def _count_datasets(items: Sequence[ReportItem]) -> int:
    return len({names.dataset for item in items for names in item.units})


def _shows_a_paper(item: ReportItem, results: AnyReportData) -> bool:
    return any(unit.report_code.narrative for unit in results.only(item.units).units)


def _page_order(item: ReportItem) -> tuple[bool, bool, str, str]:
    """Return a sort key that puts open items first, then those on all datasets, then figures."""
    is_folded = item.in_report == "folded"
    # Beside a model, tables and figures are mixed in order of name.
    kind = "" if item.in_report == "model" else item.kind
    return is_folded, item.per_dataset, kind, item.name


def _to_page_item(item: ReportItem, results: AnyReportData, folder: Path) -> PageItem | None:
    """Return an item as the page shows it, or None if it is not shown."""
    page_item = _load_item(item, results, folder)
    if page_item and _count_datasets([item]) > MAX_DATASETS_SHOWN and page_item.is_long:
        return replace(page_item, folded=True)
    return page_item


def _load_item(item: ReportItem, results: AnyReportData, folder: Path) -> PageItem | None:
    """Return an item with its table or its image, or None if it has neither."""
    is_folded = item.in_report == "folded"
    origin = item.origin
    if not origin and _shows_a_paper(item, results):
        origin = OWN_ADDITION

    if item.kind == "table" and item.in_report != "no":
        table = make_table(item, results)
        return PageItem(item.name, table.title, table.legend, is_folded, table, origin=origin)

    # A partial report does not save a figure that would be blank.
    image_path = folder / "figures" / f"{item.name}.png"
    if item.kind == "figure" and image_path.exists():
        title = item.title
        if item.per_dataset:
            title += f" ({results.only(item.units).dataset_title})"
        png = image_path.read_bytes()
        return PageItem(item.name, title, item.caption, is_folded, png=png, origin=origin)
    return None
