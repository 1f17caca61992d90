"""Maths in display names, minus signs, and the order of rows and legends."""

from pathlib import Path

import pytest
from matplotlib.mathtext import MathTextParser

from dgflow.core.errors import DgflowError
from dgflow.report import finish, style
from dgflow.report.latex_text import latex_text
from dgflow.report.maths import parse_name, plain_name
from dgflow.report.names import DisplayNames
from dgflow.report.symbols import SYMBOLS
from dgflow.report.table import Number, Table
from dgflow.report.typography import html_with_minus_signs, with_minus_signs
from dgflow.studies.shared.display_settings import check_display_names

IRM = r"IRM ($\lambda=10^2$)"
IRM_IN_TEX = r"IRM ($\lambda =10^{2}$)"


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        (IRM, "IRM (λ=10²)"),
        (r"$\eta = 10^{-3}$", "η=10⁻³"),
        (r"$15^\circ$", "15°"),
        (r"$\ell_2$ and $\mathcal{L}_\text{CE}$", "ℓ₂ and L_CE"),
        (r"$\frac{1}{n+1}$, $\sqrt{n}$", "1/(n+1), √n"),
        (r"$\log C'$", "log C′"),
        (r"\$5 at $λ$", "$5 at λ"),
        ("Price ($)", "Price ($)"),
        ("$5 to $10", "$5 to $10"),
        (r"a\b_c", r"a\b_c"),
    ],
)
def test_maths_reads_well_as_plain_text(name, plain):
    assert plain_name(name) == plain


def test_matplotlib_knows_every_symbol():
    (formula,) = parse_name(f"${' '.join(SYMBOLS)}$")
    assert MathTextParser("path").parse(f"${formula.tex}$").width > 0


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (r"IRM ($\lambda)", "never closed"),
        (r"$\lamda$", r"Did you mean '\lambda'?"),
        (r"$\input{notes}$", r"uses \input"),
        ("$^^5cinput$", "nothing after ^"),
        ("$x^{2$", "never closed"),
        ("$x}$", "closes nothing"),
        ("$x^2^3$", "two ^"),
        ("$x%$", "'%'"),
        ("$$x$$", "nothing between"),
        ("$\beta$", "single quotes"),
        ("$" + "{" * 2000 + "x" + "}" * 2000 + "$", "nests"),
    ],
    ids=range(11),
)
def test_broken_maths_is_refused_with_its_key_and_cause(name, cause):
    with pytest.raises(DgflowError, match=r"display_names\.Mine") as error:
        check_display_names({"Mine": name})
    assert cause in str(error.value)


def test_names_that_differ_only_in_their_fonts_are_refused():
    with pytest.raises(DgflowError, match="so does the display name of 'a'"):
        check_display_names({"a": r"$\mathbf{w}$", "b": "$w$"})


def test_only_display_names_are_typeset():
    names = DisplayNames({"IRM": IRM, "a": "$A$"})
    rows = [["IRM", Number(-1)], [r"$\lambda$", Number(2)], ["a", Number(3)]]
    table = Table("T", "A caption on 'IRM (λ=10²)'.", ["Method", "Gain"], rows).renamed(names)
    latex = table.latex(names=names)
    assert f"{IRM_IN_TEX} & $-$1.0" in latex
    assert r"\$\textbackslash{}lambda\$ & 2.0" in latex
    assert "$A$ & 3.0" in latex
    assert f"T. A caption on `{IRM_IN_TEX}'." in latex
    assert "| IRM (λ=10²) | −1.0 |" in table.markdown()
    assert '<td>IRM (λ=10²)</td><td class="number">−1.0</td>' in table.html()
    assert "IRM (λ=10²),-1.0\n" in table.csv()


def test_a_name_is_typeset_even_if_it_was_wrapped():
    assert latex_text("IRM\n(λ=\n10²)", DisplayNames({"IRM": IRM})) == IRM_IN_TEX


@pytest.mark.usefixtures("project")
def test_a_figure_typesets_display_names_and_orders_its_legend():
    names = DisplayNames({"IRM": IRM}, order=["IRM"])
    figure, (axes,) = style.labelled_row_panels([[names.show("IRM"), r"$\broken{$", "-15"]])
    axes.plot(0, 0, label="ERM")
    axes.plot(1, 1, label="IRM, $5")
    finish.save(figure, [Path("a.pdf")], names)
    ticks = [(label.get_text(), label.get_parse_math()) for label in axes.get_yticklabels()]
    assert ticks == [(IRM_IN_TEX, True), (r"$\broken{$", False), ("−15", False)]
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    assert legend == [rf"{IRM_IN_TEX}, \$5", "ERM"]


def test_only_minus_signs_are_replaced():
    assert with_minus_signs("-1.5 (-.2 to +3), x=-1e-05.") == "−1.5 (−.2 to +3), x=−1e−05."
    unchanged = "ResNet-50, 0-1 loss, 2020-01-31, -3x, a - b, `missing: [-9999]`"
    assert with_minus_signs(unchanged) == unchanged
    page = '<p style="margin: -1px">-2</p><pre>f(-3)</pre><dd>[-4]</dd>'
    assert html_with_minus_signs(page) == page.replace("-2", "−2")


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ([], [0, 1, 2, 3, 4]),
        (["ERM", "CORAL"], [2, 3, 1, 4, 0]),
        (["vit", "ERM", "CORAL"], [3, 4, 2, 1, 0]),
    ],
)
def test_listed_names_come_first_within_each_section(order, expected):
    labels = ["ERM++", "CORAL on cnn *", "Plain on cnn", "fine-tuned Plain on vit", "CORAL on vit"]
    rows = [[section, label] for section in "ba" for label in labels]
    table = Table("T", "", ["Comparison", "Candidate"], rows, heading_columns=1)
    ordered = table.ordered(DisplayNames({"ERM": "Plain"}, order))
    assert ordered.rows == [[section, labels[index]] for section in "ba" for index in expected]
