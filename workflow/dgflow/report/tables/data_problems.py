"""Images that were skipped or salvaged, and other things found in the data."""

from dgflow.report.results import Results
from dgflow.report.table import Entry, Table

STUDIES = ("linear", "complexity", "variance")
READS_MANIFESTS = True


def build(results: Results) -> Table:
    rows: list[list[Entry]] = []
    for dataset, notes in results.options["data_notes"].items():
        manifests = [manifest.header for manifest in results.manifests(dataset)]
        if not all(manifest["verified"] for manifest in manifests):
            rows.append([dataset, "unverified", "no checksum is known for the download"])
        for manifest in manifests:
            rows += [
                [dataset, bad["action"], f"{bad['id']}: {bad['fault']}"]
                for bad in manifest["mended"]
            ]
        rows += [[dataset, "note", note] for note in notes]
    return Table(
        "Data problems",
        "What was left out of the data, or is unusual in it.",
        ["Dataset", "Kind", "Detail"],
        rows,
        heading_columns=1,
        notes=[] if rows else ["None were found."],
    )
