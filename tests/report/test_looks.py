"""What every figure is held to before it is saved, and how wide tables are made to fit."""

import re
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest
from matplotlib import font_manager

from dgflow.experiments.unit import MethodSpec
from dgflow.report import finish, fonts, style
from dgflow.report.names import DisplayNames
from dgflow.report.table import Number, Table
from dgflow.studies.networks.panels import method_style, split_into_panels

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.filterwarnings("error:Glyph")]


def saved(y, name="line", display_names=None):
    figure, ((axes,),) = style.panels(1)
    axes.plot(y, label=name)
    style.label(axes, name, y="Accuracy (%)")
    finish.save(figure, [Path("a.png"), Path("a.pdf")], DisplayNames(display_names))
    return figure


@pytest.mark.parametrize(
    ("y", "limits"), [([50, 50.03], (49.015, 51.015)), ([0, 100], (0, 100)), ([100, 100], None)]
)
def test_an_axis_of_percentages_is_neither_tiny_nor_beyond_100(y, limits):
    found = saved(y).axes[0].get_ylim()
    assert found == pytest.approx(limits) if limits else found[1] == 100


@pytest.mark.parametrize(
    ("name", "shown"), [("_mine", "_mine"), ("VREx, balanced", "V-REx, balanced")]
)
def test_every_name_is_in_the_legend(name, shown):
    (legend,) = saved([1, 2], name, {"VREx": "V-REx"}).legends
    assert [text.get_text() for text in legend.get_texts()] == [shown]


def test_cjk_names_take_an_installed_font():
    if fonts.find_fonts(["写真"])[1]:
        pytest.skip("no CJK font is installed")
    assert saved([1, 2], "写真").axes[0].get_title() == "写真"


def test_without_a_font_names_are_spelled_out_and_a_note_says_why(monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    figure, (axes,) = style.labelled_row_panels([["写"]])
    axes.plot(0, 0, label="真")
    (note,) = finish.save(figure, [Path("a.png")])
    assert axes.get_yticklabels()[0].get_text() == "[U+5199]"
    assert "display_names" in note


def scores(rows, columns):
    grid = [
        [Number(1000 * r + c, ranked=True, form=".0f") for c in range(columns)] for r in range(rows)
    ]
    names = [f"c{c}" for c in range(columns)]
    return Table("T", "C.", ["Name", *names], [[f"r{r}", *own] for r, own in enumerate(grid)])


@pytest.mark.parametrize(("rows", "columns"), [(3, 4), (3, 1000), (40, 40)])
def test_a_wide_table_keeps_every_number_in_few_columns(rows, columns):
    table = scores(rows, columns)
    expected = sorted(str(1000 * r + c) for r in range(rows) for c in range(columns))
    assert sorted(re.findall(r"\| (?:\*\*)?(\d+)", table.markdown())) == expected
    assert sorted(re.findall(r"& (?:\\textbf\{)?(\d+)", table.latex())) == expected
    assert max(line.count("|") for line in table.markdown().splitlines()) <= 16
    assert max(line.count("<td") for line in table.html().splitlines()) <= 15
    assert table.csv().partition("\n")[0].count(",") == columns
    bold = re.findall(r"\\textbf\{(\d+)", table.latex())
    assert sorted(map(int, bold)) == [1000 * (rows - 1) + c for c in range(columns)]


def test_latex_repeats_the_heading_of_a_section_that_spans_floats():
    rows = [["Heading", f"r{row}", Number(row)] for row in range(50)]
    latex = Table("T", "C.", ["Group", "Name", "Score"], rows, heading_columns=1).latex()
    assert latex.count(r"\begin{table}") == latex.count(r"\textit{Heading}") == 2
    assert latex.count(r"\label") == 1


def test_a_turned_table_keeps_each_number_with_its_names():
    assert (
        "|  | r0 | r1 |\n" in (text := scores(2, 40).markdown()) and "| c7 | 7 | **1007** |" in text
    )


@pytest.mark.parametrize("count", [3, 8, 9, 25, 50])
def test_many_methods_are_spread_over_panels_and_each_has_its_own_look(count):
    rows = [MethodSpec("ERM" if not n else f"method {n}", "", n**2) for n in range(count)]
    groups = split_into_panels(rows)
    assert all(len(group) <= 8 and group[0] == rows[0] for group in groups)
    assert [row for group in groups for row in group[1:]] == rows[1:]
    results = SimpleNamespace(units=[SimpleNamespace(methods=rows[:46])])
    assert len({tuple(method_style(results, row).values()) for row in rows[:46]}) == len(rows[:46])


def test_many_names_get_a_legend_below_their_own_panels():
    figure, columns = style.panels(4, stacked=2)
    for index, column in enumerate(columns):
        for axes, line in product(column, range(6)):
            axes.plot([0, line], label=f"method {index}.{line}")
    finish.save(figure, [Path("a.png")])
    assert not figure.legends
    for index, (upper, lower) in enumerate(columns):
        legend = lower.get_legend()
        assert (
            upper.get_legend() is None and legend.get_texts()[5].get_text() == f"method {index}.5"
        )
        box = legend.get_window_extent()
        assert not any(box.overlaps(axes.get_window_extent()) for axes in figure.axes)
