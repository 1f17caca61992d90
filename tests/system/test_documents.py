"""The report in a real browser, and the tables in real LaTeX."""

import json
import os
import re
from contextlib import chdir

import numpy as np
import pytest

from dgflow.report.maths import ACCENTS, FONTS, FUNCTIONS
from dgflow.report.names import DisplayNames
from dgflow.report.symbols import SYMBOLS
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
        display = {"display_names": {"IRM": r"IRM ($\lambda=10^2$)"}, "display_order": ["IRM"]}
        run_here(config_for("toy.npz", *studies, seeds=[0, 1]) | display)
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
    for columns in ("onecolumn", "twocolumn"):
        start = rf"\documentclass[{columns}]{{article}}\usepackage{{booktabs,graphicx}}"
        document = [start, r"\begin{document}\sloppy", body, r"\end{document}"]
        (folder / "all.tex").write_text("\n".join(document))
        printed = completed(["pdflatex", "-halt-on-error", "all.tex"], folder, errors="replace")
        assert "all.pdf (" in printed and "Overfull" not in printed and "too large" not in printed
        assert (folder / "all.aux").read_text().count(r"\newlabel{") == len(sources)


@needs("pdflatex")
def test_every_table_compiles_and_fits_the_page(reported):
    files = sorted(reported.glob("results/tables/*.tex"))
    check_that_tables_compile_and_fit([file.read_text() for file in files], reported)


@needs("pdflatex")
def test_every_figure_compiles_with_the_caption_beside_it(reported):
    floats = []
    for image in sorted(reported.glob("results/figures/*.pdf")):
        caption = image.with_suffix(".notes.txt").read_text().splitlines()[-1]
        graphic = rf"\includegraphics[width=\linewidth,height=3in,keepaspectratio]{{{image}}}"
        floats.append(rf"\begin{{figure}}{graphic}{caption}\end{{figure}}")
    check_that_tables_compile_and_fit(floats, reported)


def test_no_table_or_caption_has_a_file_name_a_run_note_or_a_hyphen_for_minus(reported):
    texts = [file.read_text() for file in reported.glob("results/tables/*.md")]
    for file in reported.glob("results/figures/*.notes.txt"):
        texts.append(file.read_text().splitlines()[-1])
    unwanted = r"\.(csv|npz|yaml|parquet)\b|Reduced run|dgflow \w+ -|the table \w+_| -\d"
    assert texts and not [text for text in texts if re.search(unwanted, text)]


@needs("pdflatex")
def test_all_the_maths_that_a_display_name_may_have_compiles(tmp_path):
    formulas = [*SYMBOLS, *(f"{command} {{X}}" for command in (*FUNCTIONS, *FONTS, *ACCENTS))]
    formulas += [r"\frac{1}{\sqrt{n}}", r"C'_{\text{a b}}", r"\{5\%\,\le 10^{-3}\}"]
    names = DisplayNames({formula: f"${formula}$ {row}" for row, formula in enumerate(formulas)})
    rows = [[formula, Number(-1)] for formula in formulas]
    table = Table("Maths", " ".join(names.plain.values()), ["Name", "Value"], rows).renamed(names)
    # Without the display names, the symbols are written from their Unicode forms.
    symbols = Table("Symbols", " ".join(SYMBOLS.values()) + " R² 10⁻³ xᵢ 15°", ["Name"], [])
    sources = [table.latex("maths", names), symbols.latex("symbols")]
    check_that_tables_compile_and_fit(sources, tmp_path)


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
