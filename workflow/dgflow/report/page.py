"""The report: one HTML page that needs no network, and a few lines for the terminal."""

import base64
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dgflow.report import linear_results, neural_results
from dgflow.report.outputs import Output, build_table, module_of
from dgflow.report.results import Results
from dgflow.report.summaries import RULE_NAMES, rules_of
from dgflow.report.table import Entry, Number, Table
from dgflow.report.verdicts import SCOPE, verdicts

# By the first word of an output's name; a name with any other goes in the last section.
SECTIONS = {
    "linear": "Linear models",
    "complexity": "Complexity of networks",
    "variance": "Variance penalties",
    "simulation": "Simulation",
    "": "Classes, flags and data",
}
# Long tables for reference start folded, and stand last in their section.
FOLDED = ("linear_bound",)


def render_page(results: Results, outputs: Sequence[Output], figures: Path) -> str:
    sections: dict[str, list[dict[str, Any]]] = {title: [] for title in SECTIONS.values()}
    for output in sorted(
        outputs, key=lambda o: (o["module"] in FOLDED, o["name"] != o["module"], o["kind"])
    ):
        if output["kind"] != "listing" and output["module"] != "verdicts":
            title = SECTIONS.get(output["module"].partition("_")[0], SECTIONS[""])
            sections[title].append(_item(output, results.only(output["cells"]), figures))
    options = results.options["claims"]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html.jinja").render(
        notes=results.notes(),
        verdicts=[
            (key, rows.to_dict("records"))
            for key, rows in verdicts(results).groupby(["dataset", "backbone"])
        ],
        scope=SCOPE.format(level=100 * (1 - options["alpha"]), margin=options["margin"]),
        sections={title: items for title, items in sections.items() if items},
        settings=[
            (cell, {k: json.dumps(v, ensure_ascii=False) for k, v in cell.settings.items()})
            for cell in results.cells
        ],
        compute=_compute(results).html(),
        versions=_versions(results),
    )


def render_summary(results: Results) -> str:
    lines = []
    for cell in results.of_study("linear", "complexity", "variance"):
        if cell.study == "linear":
            means = 100 * linear_results.selections(cell).groupby("selection").accuracy.mean()
            scores = [f"{RULE_NAMES[rule]} {means[rule]:.1f}" for rule in rules_of(cell)]
        else:
            chosen = neural_results.selections(cell, rules_of(cell)[:1])
            means = 100 * chosen.groupby(["algorithm", "batches"]).ood_accuracy.mean()
            rows = dict.fromkeys([means.idxmax(), *(row for row in means.index if row[0] == "ERM")])
            scores = [
                f"{' '.join(row) if cell.study == 'variance' else row[0]} {means[row]:.1f}"
                for row in rows
            ]
            scores[0] = f"best {scores[0]}"
        lines.append(f"  {cell.study} on {cell.title}: {', '.join(scores)}")
    if lines:
        counts = verdicts(results).verdict.value_counts()
        lines = [
            "Held-out accuracy (%):",
            *lines,
            "Claims: " + ", ".join(f"{n} {name}" for name, n in counts.items()),
        ]
    return "".join(f"{line}\n" for line in (*lines, *results.notes()))


def _item(output: Output, results: Results, figures: Path) -> dict[str, Any]:
    item = {
        "name": output["name"],
        "folded": output["module"] in FOLDED,
        "table": None,
        "image": None,
    }
    if output["kind"] == "table":
        table = build_table(output, results)
        body = table.html() if table.rows else None
        caption = " ".join([table.caption, *table.notes])
        return item | {"title": table.title, "caption": caption, "table": body}
    module, png = module_of(output), (figures / f"{output['name']}.png").read_bytes()
    dataset = f" ({results.cells[0].dataset})" if output["name"] != output["module"] else ""
    # A PNG's header gives its width; half of it is a sharp size to show it at.
    image = {"data": base64.b64encode(png).decode(), "width": int.from_bytes(png[16:20]) // 2}
    return item | {"title": module.TITLE + dataset, "caption": module.CAPTION, "image": image}


def _compute(results: Results) -> Table:
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    for file in results.files:
        seconds[file.header["kind"].replace("_", " "), file.header.get("device", "cpu")].append(
            file.header["seconds"]
        )
    rows: list[list[Entry]] = [
        [kind, device, Number(len(each), form=".0f"), Number(sum(each) / 60)]
        for (kind, device), each in seconds.items()
    ]
    return Table("Compute", "", ["Job", "Device", "Jobs", "Minutes"], rows)


def _versions(results: Results) -> dict[str, str]:
    seen: dict[str, set[str]] = defaultdict(set)
    for file in results.files:
        for library, version in file.header["versions"].items():
            seen[library].add(version)
    return {library: " and ".join(sorted(versions)) for library, versions in sorted(seen.items())}
