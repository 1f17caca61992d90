"""Says how the recommended candidate's weakest test domain differs, and lists the same for all."""

import math
from collections.abc import Sequence
from dataclasses import replace

from dgflow.core.names import join_names
from dgflow.report.gallery import shorten_name
from dgflow.report.table import MISSING, Entry, Number, Table
from dgflow.studies.compare.domain_differences import Difference
from dgflow.studies.compare.domain_standing import DomainStanding
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.profiling import DomainProfile
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ReportData

MOST_ROWS = 12
FEWEST_DIGITS = 4
MOST_DIGITS = 7
"""A stored cell has no more digits than this."""
WITHIN_NOISE = "within noise"

CAPTION = (
    "The recommended candidate's score on each test domain, weakest first. A domain is clearly "
    "weaker if its score is significantly worse than the mean of the others. The remaining "
    "columns compare each test domain with its training domains. In a pair of figures, the first "
    "is the test domain's. The distance is the typical shift of a feature's mean, in standard "
    "deviations, after allowing for a different mix of labels. Only statistically significant "
    "differences are listed, so some may be missed in a small domain."
)


def domain_differences(results: ReportData[CompareResults]) -> Table:
    """Show each test domain's score, and how its features and labels differ from the others'."""
    standings = [DomainStanding(leaderboard, results) for leaderboard in Leaderboard.of(results)]
    has_columns = any(item.profiles and item.profiles.has_columns for item in standings)
    rows = []
    csv_only_rows = []
    notes = []
    for standing in standings:
        for place, index in enumerate(standing.weakest_first):
            row = _row(standing, index, has_columns)
            if place < MOST_ROWS or index == standing.focus:
                rows.append(row)
            else:
                csv_only_rows.append(row)
        if sentences := _notes(standing):
            notes.append(_with_heading(standing, sentences))

    is_regression = results.units[0].task_name == "regression"
    columns = ["Comparison", "Domain", "Examples", "Score", "Clearly weaker", "Distance"]
    columns.append("Label" if is_regression else "Class shares")
    if has_columns:
        columns.append("Columns that moved most")
    return Table(
        f"How the test domains of {results.dataset_title} differ",
        f"{CAPTION} Only the weakest domains are shown." if csv_only_rows else CAPTION,
        columns,
        rows,
        heading_columns=1,
        notes=notes,
        csv_only_rows=csv_only_rows,
        findings=[paragraph for standing in standings for paragraph in explain(standing)],
    )


def explain(standing: DomainStanding) -> list[str]:
    """Return a paragraph on the weakest domain's score, and one on how that domain differs."""
    on_score = _describe_score(standing)
    if standing.leaderboard.only_guesses:
        on_score.append("No method was shown to beat guessing, so these scores say little.")
    paragraphs = [_with_heading(standing, on_score)]
    if standing.profiles is None:
        return paragraphs

    profile = standing.profiles.by_domain[standing.domains[standing.focus]]
    sentences = [_describe_distance(standing), _describe_labels(standing, profile)]
    if standing.profiles.has_columns:
        sentences.append(_describe_columns(profile, _name_of_others(standing)))
    if standing.is_clearly_weaker[standing.focus]:
        if profile.labels or profile.columns or _is_unusually_far(standing):
            sentences.append("Such differences are worth checking, but need not be the cause.")
        else:
            sentences.append(
                "So nothing here stands out. Its examples may be harder, or labelled differently."
            )
    return [*paragraphs, " ".join(sentences)]


def _with_heading(standing: DomainStanding, sentences: Sequence[str]) -> str:
    """Join some sentences, after the comparison's name if the user gave it one."""
    heading = standing.leaderboard.heading
    text = " ".join(sentences)
    return f"{heading}: {text}" if heading else text


def _describe_score(standing: DomainStanding) -> list[str]:
    metric = standing.leaderboard.metric
    focus = standing.focus
    name = standing.name(focus)
    score = f"{metric.format_value(standing.scores[focus])} {metric.title}"
    if len(standing.domains) == 1:
        return [f"The only test domain is '{name}', with {score}."]
    if len({metric.format_value(value) for value in standing.scores}) == 1:
        return [f"Every test domain has {score}, so none is weaker than the rest."]

    others = "on the other one" if len(standing.domains) == 2 else "on average on the others"
    score += f" against {metric.format_value(standing.score_of_others(focus))} {others}"
    if not standing.is_clearly_weaker[focus]:
        return [
            "No test domain is clearly weaker than the rest.",
            f"The worst score is on '{name}', with {score}, and that gap could be chance.",
        ]
    n_worse = standing.weakest_first.index(focus)
    if not n_worse:
        return [f"The weakest test domain is '{name}', with {score}."]
    worse = [f"'{standing.name(index)}'" for index in standing.weakest_first[:n_worse]]
    return [
        f"The test domain '{name}' is clearly weak, with {score}.",
        f"The score is even worse on {join_names(worse)}, but that could be chance.",
    ]


def _describe_distance(standing: DomainStanding) -> str:
    name = standing.name(standing.focus)
    sources = _name_of_others(standing)
    focus_distance, others = _distances(standing)
    if not focus_distance:
        return f"The distance of '{name}' from {sources} is no more than sampling noise."
    sentence = (
        f"The distance of '{name}' from {sources} is {focus_distance:.2f} standard deviations"
    )
    if not others:
        return f"{sentence}."
    if not max(others):
        return f"{sentence}, and no other test domain's is more than noise."

    low = f"{min(others):.2f}" if min(others) else "about 0"
    high = f"{max(others):.2f}"
    span = high if low == high else f"{low} to {high}"
    if len(others) == 1:
        return f"{sentence}, against {span} for the other test domain."
    n_further = sum(distance > focus_distance for distance in others)
    sentence += f", against {span} for the other {len(others):,} test domains."
    if not n_further:
        return f"{sentence} It lies furthest out."
    verb = "lies" if n_further == 1 else "lie"
    return f"{sentence} Of those, {n_further:,} {verb} further out."


def _describe_labels(standing: DomainStanding, profile: DomainProfile) -> str:
    sources = _name_of_others(standing)
    if standing.leaderboard.metric.task == "regression":
        if not profile.labels:
            return f"Its labels do not clearly differ from those of {sources}."
        return f"Its label {_describe(profile.labels[0])} in {sources}."
    if not profile.labels:
        return f"Its class shares do not clearly differ from those of {sources}."
    shares = _class_shares(standing, profile)
    return f"Its class shares differ from those of {sources}: {'; '.join(shares)}."


def _describe_columns(profile: DomainProfile, sources: str) -> str:
    if not profile.columns:
        return "No column clearly differs."
    changes = [f"'{shorten_name(column.name)}' {_describe(column)}" for column in profile.columns]
    count = "one differs" if profile.n_columns == 1 else f"{profile.n_columns:,} differ"
    listed = "; ".join(changes)
    if profile.n_columns > len(changes):
        return f"Of its columns, {count} from {sources}. The largest differences are: {listed}."
    return f"Of its columns, {count} from {sources}: {listed}."


def _distances(standing: DomainStanding) -> tuple[float, list[float]]:
    """Return the distance of the domain to explain, and the others'. Noise counts as 0."""
    assert standing.profiles is not None
    distances = [standing.profiles.by_domain[name].distance or 0 for name in standing.domains]
    focus_distance = distances.pop(standing.focus)
    return focus_distance, distances


def _is_unusually_far(standing: DomainStanding) -> bool:
    """Return whether the domain to explain lies further out than most other test domains."""
    focus_distance, others = _distances(standing)
    return sum(distance < focus_distance for distance in others) > len(others) / 2


def _name_of_others(standing: DomainStanding) -> str:
    if standing.leaderboard.settings.is_forward:
        return "the earlier domains"
    unit = standing.leaderboard.units[0]
    domain = standing.domains[standing.focus]
    splits = [split for split in unit.splits.values() if domain in split.test]
    sources = {name for split in splits for name in split.sources(unit.domains)}
    name = "the other domain" if len(sources) == len(unit.domains) - 1 else "the training domain"
    return name if len(sources) == 1 else f"{name}s"


def _row(standing: DomainStanding, index: int, has_columns: bool) -> list[Entry]:
    leaderboard = standing.leaderboard
    metric = leaderboard.metric
    domain = standing.domains[index]
    row: list[Entry] = [
        leaderboard.heading,
        domain,
        Number(leaderboard.units[0].domain_sizes[domain], form=".0f"),
        Number(metric.display_factor * standing.scores[index], form=f".{metric.decimals}f"),
        "yes" if standing.is_clearly_weaker[index] else "no",
    ]
    if standing.profiles is None:
        return row + [MISSING] * (3 if has_columns else 2)

    profile = standing.profiles.by_domain[domain]
    row.append(WITHIN_NOISE if profile.distance is None else Number(profile.distance, form=".2f"))
    if metric.task == "regression":
        row.append(_describe(profile.labels[0]) if profile.labels else "similar")
    else:
        shares = _class_shares(standing, profile)
        n_unlisted = profile.n_labels - len(profile.labels)
        row.append(_list_in_cell(shares, n_unlisted) or "similar")
    if has_columns:
        changes = [f"{shorten_name(column.name)} {_describe(column)}" for column in profile.columns]
        row.append(_list_in_cell(changes, profile.n_columns - len(changes)) or "none")
    return row


def _list_in_cell(phrases: Sequence[str], n_unlisted: int) -> str:
    more = [f"and {n_unlisted:,} more"] if n_unlisted else []
    return "; ".join([*phrases, *more])


def _notes(standing: DomainStanding) -> list[str]:
    """Return sentences on which features were compared, and on what the table leaves out."""
    leaderboard = standing.leaderboard
    notes = []
    if len(standing.domains) > MOST_ROWS:
        notes.append(f"The {MOST_ROWS} weakest are shown, and the CSV file lists them all.")
    profiles = standing.profiles
    if profiles is None:
        return [*notes, "The domains' features and labels have not been compared yet."]
    if profiles.compared != "features":
        notes.append(f"The distance is computed from the texts' {profiles.compared} only.")
    if profiles.backbone != "raw" and profiles.compared != "characters":
        notes.append(f"The features are those of {leaderboard.display_name(profiles.backbone)}.")
    if leaderboard.settings.finetune:
        notes.append("Only frozen features are compared, because fine-tuned ones are not stored.")
    if profiles.is_sampled:
        notes.append("Features are compared on a random sample of each domain.")
    return notes


def _class_shares(standing: DomainStanding, profile: DomainProfile) -> list[str]:
    """Return a phrase for each class that differs. Of two classes, one says it all."""
    differences = profile.labels
    if len(standing.leaderboard.units[0].examples.classes) == 2:
        differences = differences[:1]
    return [f"'{shorten_name(item.name)}' is {_two_shares(item)}" for item in differences]


def _describe(difference: Difference) -> str:
    """Return a phrase that follows a column's name, such as "is missing in 61% against 2%"."""
    if difference.kind == "median":
        return f"has a median of {_two_numbers(difference.in_domain, difference.in_others)}"
    if difference.kind == "missing":
        return f"is missing in {_two_shares(difference)}"
    if difference.kind == "new_categories":
        return f"has new categories in {_format_share(difference.in_domain)}"
    if isinstance(difference.value, str):
        value = f"'{shorten_name(difference.value)}'"
    else:
        assert difference.value is not None
        value = _format_number(difference.value, MOST_DIGITS - 1)
    if difference.kind == "category":
        return f"is {value} in {_two_shares(difference)}"
    if difference.in_domain > difference.in_others:
        return f"is at most {value} in {_two_shares(difference)}"
    above = replace(
        difference, in_domain=1 - difference.in_domain, in_others=1 - difference.in_others
    )
    return f"is above {value} in {_two_shares(above)}"


def _two_shares(difference: Difference) -> str:
    return f"{_format_share(difference.in_domain)} against {_format_share(difference.in_others)}"


def _format_share(share: float) -> str:
    """Return a percentage, which is 0% or 100% only if that is nearly exact."""
    is_near_an_end = 0.0005 < min(share, 1 - share) < 0.01
    return f"{share:.1%}" if is_near_an_end else f"{share:.0%}"


def _two_numbers(in_domain: float, others: float) -> str:
    """Return two different numbers with few digits, but enough to show two digits of their gap."""
    size = max(abs(in_domain), abs(others))
    n_shared_digits = math.floor(math.log10(size)) - math.floor(math.log10(abs(in_domain - others)))
    digits = min(max(n_shared_digits + 2, FEWEST_DIGITS), MOST_DIGITS)
    return f"{_format_number(in_domain, digits)} against {_format_number(others, digits)}"


def _format_number(number: float, digits: int) -> str:
    """Return a number to this many digits, or as a whole number if it has more before the point."""
    if 10**digits <= abs(number) < 1e15 or (abs(number) >= 1e4 and number.is_integer()):
        return f"{number:,.0f}"
    return f"{number:z.{digits}g}"
