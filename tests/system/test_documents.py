"""The report in a real browser, and the tables in real LaTeX."""

import json
import os
import re
from contextlib import chdir

import numpy as np
import pytest

from dgflow.report.table import Number, Table
from helpers import ODD_NAMES, blobs, completed, config_for, experiment, needs, run_here

# Chromium's window cannot be as narrow as a phone, so the report is shown in a frame.
FRAME = """<iframe src="results/report.html" width="{width}" height="900" onload="
const page = this.contentDocument, root = page.documentElement;
document.title = JSON.stringify({{
  overflow: root.scrollWidth - root.clientWidth,
  drawn: [...page.images].map(image => image.naturalWidth > 0),
  elsewhere: [...page.querySelectorAll('[src], [href]')]
    .map(node => node.getAttribute('src') || node.getAttribute('href'))
    .filter(address => !/^(data:|#)/.test(address)),
  scripts: page.scripts.length,
  first: page.querySelector('h2').innerText,
  chart: page.images[0].getBoundingClientRect().bottom < this.height,
  verdicts: page.querySelectorAll('.verdict').length,
}})"></iframe>"""
QUIETLY = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files"
)


@pytest.fixture(scope="module", params=[4, 16])
def reported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(f"domains{request.param}")
    names = [*ODD_NAMES, *"abcdefghij"][: request.param]
    np.savez(folder / "toy.npz", **blobs(range(30, 30 + 10 * len(names), 10), domains=names))
    quick, few = {"trials": 1, "search": {"lr": 0.03}}, {"held_out": names[:4]}
    studies = (
        experiment("linear"),
        experiment("complexity", algorithms=["ERM", "CORAL", "SD", "IRM"], **quick, **few),
        experiment("variance", **quick, **few),
        experiment("compare", **quick),
    )
    with chdir(folder):
        run_here(config_for("toy.npz", *studies, seeds=[0, 1]))
    return folder


@needs("chromium")
@pytest.mark.parametrize("width", [375, 1400])
def test_the_report_stands_alone_and_fits_the_window(reported, tmp_path, width):
    (frame := reported / "frame.html").write_text(FRAME.format(width=width))
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    options = [*QUIETLY.split(), *as_root, f"--user-data-dir={tmp_path}"]
    page = completed(["chromium", *options, "--dump-dom", frame.as_uri()], reported)
    assert json.loads(re.search("<title>(.*)</title>", page)[1]) == {
        "overflow": 0,
        "drawn": [True] * 12,
        "elsewhere": [],
        "scripts": 0,
        "first": "What to use on toy",
        "chart": True,
        "verdicts": 7,
    }


def check_that_tables_compile_and_fit(sources, folder):
    body = "\\clearpage\n".join(sources)
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\sloppy"
    (folder / "all.tex").write_text(f"{start}\n{body}\\end{{document}}")
    printed = completed(["pdflatex", "-halt-on-error", "all.tex"], folder, errors="replace")
    assert "all.pdf (" in printed and "Overfull" not in printed and "too large" not in printed
    assert (folder / "all.aux").read_text().count(r"\newlabel{tab:") == len(sources)


@needs("pdflatex")
def test_every_table_compiles_and_fits_the_page(reported):
    files = sorted(reported.glob("results/tables/*.tex"))
    check_that_tables_compile_and_fit([file.read_text() for file in files], reported)


@needs("pdflatex")
def test_tables_of_extreme_shapes_compile_and_fit_the_page(tmp_path):
    def scores(row_count, column_count):
        columns = ["Domain", "Method", *(f"domain {index}" for index in range(column_count))]
        numbers = [Number(70, 10, ranked=True)] * column_count
        rows = [[f"part {row // 3}", "WeightingCorrection", *numbers] for row in range(row_count)]
        return Table("Scores", "A long caption. " * 40, columns, rows, heading_columns=1)

    texts = [*ODD_NAMES, "[1] *" * 60, "W" * 300, "two\n\nparagraphs"]
    prose = Table("Text", "", [texts[-2], texts[-3]], [[text, text] for text in texts * 4])
    tables = [scores(3, 14), scores(40, 40), scores(3, 2500), scores(0, 3), prose]
    sources = [table.latex(f"table{index}") for index, table in enumerate(tables)]
    check_that_tables_compile_and_fit(sources, tmp_path)
