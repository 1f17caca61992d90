"""Checks that the domains and classes of a dataset make sense."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path

import numpy as np

from dgflow.core.names import join_names, quoted
from dgflow.data.amount_leaks import check_amount_leaks
from dgflow.data.column_checks import ColumnChecks
from dgflow.data.dated_domains import check_dated_domains
from dgflow.data.example import Example, Reading
from dgflow.data.feature_sample import FeatureSample
from dgflow.data.label_leaks import check_label_leaks
from dgflow.data.links import LinkFinder
from dgflow.data.masks import MaskFinder
from dgflow.data.messages import list_setting
from dgflow.data.numeric_target import decide_task
from dgflow.data.parsing.cells import MISSING_MARKERS
from dgflow.data.preprocessing import is_only_off_centre
from dgflow.data.readers.layout import check_name_readings
from dgflow.data.readers.tables.infer_columns import check_column_settings
from dgflow.data.readers.words import split_names_among
from dgflow.data.rows import Rows
from dgflow.data.small_domains import check_domain_sizes
from dgflow.data.survey import Inspect, InspectRows, Survey, count_mismatches, take_survey
from dgflow.data.text_checks import TextChecks

# These class names usually mean that an example has no label.
MISSING_LABEL_MARKERS = {
    "-1",
    "-1.0",
    "-99",
    "-100",
    "-999",
    "-9999",
    "-",
    ".",
    "?",
    "nan",
    "null",
    "n/a",
    "#n/a",
    "<na>",
    "unlabeled",
    "unlabelled",
    "no_label",
}
# These may mean the same, but are just as often real classes.
AMBIGUOUS_MARKERS = {"na", "none", "unknown", "missing"}
MAX_NAMES_SHOWN = 20
# Fewer rows than this can lie close together, and so far from zero, by chance.
MIN_ROWS_TO_JUDGE_MEANS = 5


def check_dataset(
    files: Sequence[Path],
    reading: Reading,
    inspect: Inspect | None = None,
    finder: LinkFinder | None = None,
    inspect_rows: InspectRows | None = None,
) -> Survey:
    """Read a dataset once, count its examples and run every check on it.

    `dgflow check` and a run both call this, so they agree on what is wrong.

    Parameters
    ----------
    files : sequence of Path
        The dataset's folder or files.
    reading : Reading
        The options for reading. Problems are added to `reading.problems` and are not raised.
    inspect : callable, optional
        A function that is called with every image's example and its content as bytes.
    finder : LinkFinder, optional
        An empty finder to fill, for a caller who wants to list the duplicates afterwards.
    inspect_rows : callable, optional
        A function that is called with every batch of examples that have ready features.

    Returns
    -------
    Survey
        The counts, with all warnings and notes.

    Raises
    ------
    DgflowError
        If the files cannot be read at all, or if the labels of regression are not numbers.
    """
    if finder is None:
        finder = LinkFinder(files, reading)
    sample = FeatureSample()
    masks = MaskFinder(reading)
    columns = ColumnChecks(reading)
    texts = TextChecks(reading)

    def visit(example: Example, content: bytes) -> None:
        finder.add(example, content)
        masks.add(example, content)
        if inspect:
            inspect(example, content)

    def visit_rows(rows: Rows) -> None:
        finder.add_rows(rows)
        sample.add(rows)
        columns.add(rows)
        texts.add(rows)
        if inspect_rows:
            inspect_rows(rows)

    survey = take_survey(files, reading, visit, visit_rows)
    survey.column_summaries = texts.complete_summaries(columns.summaries())
    if survey.domains:
        decide_task(survey, reading)
        _run_checks(survey, sample, reading)
        check_dated_domains(survey, reading)
        columns.report()
        texts.report()
        _note_absent_classes(survey, reading)
        masks.report()
        survey.is_off_centre = not reading.problems and _is_any_part_off_centre(sample)
    elif not reading.problems:
        _report_no_examples(reading)
    survey.links, link_warnings = finder.find()
    survey.warnings = link_warnings + reading.warnings.lines()
    survey.notes = reading.notes.lines()
    return survey


def _is_any_part_off_centre(sample: FeatureSample) -> bool:
    """Return whether the table or any domain is off centre, as a split may train on either."""
    _, domain_numbers = np.unique(sample.domains.astype(str), return_inverse=True)
    domains = [sample.features[domain_numbers == number] for number in np.unique(domain_numbers)]
    parts = [sample.features, *domains]
    return any(is_only_off_centre(rows) for rows in parts if len(rows) >= MIN_ROWS_TO_JUDGE_MEANS)


def _report_no_examples(reading: Reading) -> None:
    """Record that the dataset is empty, and say what it should look like."""
    usual_layout = "domain/class/*.txt" if reading.text_columns else "domain/class/image"
    expected = reading.layout or usual_layout
    if reading.domains:
        expected += f" with the domains {', '.join(reading.domains)}"
    message = (
        f"no examples found. Expected files laid out as {expected}, or a table with at least one "
        "row"
    )
    reading.problems.add(message, reading.layout_hint())


def _run_checks(survey: Survey, sample: FeatureSample, reading: Reading) -> None:
    """Run every check on a dataset that has examples."""
    was_read_completely = not reading.problems
    class_sizes = {
        name: sum(domain.counts.get(name, 0) for domain in survey.domains.values())
        for name in survey.classes
    }
    _check_names("classes", class_sizes, reading)
    _check_names("domains", {name: domain.size for name, domain in survey.domains.items()}, reading)
    _warn_of_markers_as_names(survey, reading)
    _check_missing_label_markers(survey.classes, reading)
    check_name_readings(reading)
    check_column_settings(reading)

    # A reading with problems lacks rows. Errors that only follow from that would distract.
    if was_read_completely:
        _check_several_classes(survey, reading)
        _check_several_domains(survey, reading)
        if len(survey.domains) > 1 and check_domain_sizes(survey, reading):
            if survey.task == "regression":
                check_amount_leaks(sample, survey.decimal_mark, reading)
            else:
                _check_shared_classes(survey, reading)
                check_label_leaks(sample, reading)

    for mismatch in count_mismatches(survey, reading):
        reading.notes.add(f"this copy differs from the published benchmark: {mismatch}")


def _check_names(kind: str, sizes: dict[str, int], reading: Reading) -> None:
    """Report names that are two spellings of one thing, or that look like "train" and "test".

    The `kind` is "classes" or "domains", and `sizes` has the number of examples of each.
    """
    names = list(sizes)
    for first, second in _equivalent_pairs(names, key=str.casefold):
        rarer, commoner = sorted([first, second], key=sizes.__getitem__)
        reading.problems.add(
            f"the {kind} '{first}' and '{second}' differ only in case",
            f"Merge them with `rename: {{{quoted(rarer)}: {quoted(commoner)}}}`. If they are "
            "different, give one of them another name.",
        )

    equal_numbers = _equivalent_pairs(names, key=_parse_number)
    if equal_numbers:
        merges = [f"{quoted(longer)}: {quoted(shorter)}" for shorter, longer in equal_numbers]
        first, second = equal_numbers[0]
        reading.add_overridable_error(
            "equal_numbers",
            f"the {kind} '{first}' and '{second}' are the same number",
            f"Merge them with `rename: {{{', '.join(merges)}}}`.",
        )

    split_names = split_names_among(names)
    if split_names:
        reading.add_overridable_error(
            "split_names",
            f"the {kind} {join_names(split_names)} look like splits",
            reading.layout_hint()
            or (f"dgflow makes its own train and test splits, so give it the real {kind} instead."),
        )


def _warn_of_markers_as_names(survey: Survey, reading: Reading) -> None:
    """Warn of a domain, or one of two classes, whose name could also mean a missing value."""
    for name in sorted(survey.domains.keys() & {*MISSING_MARKERS, "."}):
        to_ignore = list_setting("ignore_domains", reading.ignore_domains, [name])
        remedy = f"If it marks examples whose domain is unknown, set {to_ignore}."
        reading.warnings.add(
            f"'{name}' is read as the name of a domain, not as a missing value", remedy
        )
    if len(survey.classes) == 2 and "unlabelled" not in reading.accept:
        for name in sorted(MISSING_MARKERS.intersection(survey.classes)):
            reading.warnings.add(
                f"'{name}' is read as a class, not as a missing value, because there is only one "
                "other class"
            )


def _check_missing_label_markers(classes: list[str], reading: Reading) -> None:
    """Report classes, such as "-1" or "?", that probably stand for a missing label."""
    # Beside only one other class, as in "+" and "-", a marker must be a real class, or there would
    # be nothing to learn. So must the -1 of the scale -2, -1, 0, 1, 2. That of -1, 0, 1 need not.
    may_be_scale = _is_symmetric_scale(classes)
    if len(classes) <= 2 or (may_be_scale and len(classes) > 3):
        return
    for name in classes:
        is_marker = name.casefold().strip("_") in MISSING_LABEL_MARKERS
        if not is_marker and name.casefold() not in AMBIGUOUS_MARKERS:
            continue
        is_often_real = may_be_scale or not is_marker
        if is_often_real and "unlabelled" in reading.accept:
            continue
        to_ignore = list_setting("ignore_classes", reading.ignore_classes, [name])
        reading.add_overridable_error(
            "unlabelled",
            f"the class '{name}' may be a code for a missing label",
            f"Leave those examples out with {to_ignore}.",
        )


def _check_several_classes(survey: Survey, reading: Reading) -> None:
    """Report a dataset that has only one class."""
    if len(survey.classes) == 1:
        message = f"there is only one class, '{survey.classes[0]}'"
        reading.problems.add(message, reading.layout_hint())


def _check_several_domains(survey: Survey, reading: Reading) -> None:
    """Report a dataset that has only one domain."""
    names = list(survey.domains)
    if len(names) == 1:
        message = f"there is only one domain, '{names[0]}', but every study needs at least two"
        reading.problems.add(message, reading.layout_hint())


def _check_shared_classes(survey: Survey, reading: Reading) -> None:
    """Report domains whose classes occur in no other domain."""
    domains_per_class: Counter[str] = Counter()
    for domain in survey.domains.values():
        domains_per_class.update(domain.counts.keys())

    isolated = []
    for name in survey.testable_domains:
        if all(domains_per_class[label] == 1 for label in survey.domains[name].counts):
            isolated.append(name)
    if not isolated:
        return

    classes = join_names(list(survey.domains[isolated[0]].counts))
    reading.add_overridable_error(
        "no_shared_class",
        f"the domain '{isolated[0]}'{_and_more(isolated)} shares no class with the other domains, "
        f"so a model trained on those cannot predict its classes ({classes})",
        reading.layout_hint()
        or (
            "If the classes only have different names, match them with `rename`. Otherwise leave "
            "the domain out with `ignore_domains`."
        ),
    )


def _note_absent_classes(survey: Survey, reading: Reading) -> None:
    """Note the classes that each domain lacks."""
    classes = survey.classes
    for name in survey.testable_domains:
        absent = [label for label in classes if label not in survey.domains[name].counts]
        if absent:
            reading.notes.add(
                f"domain '{name}' has no example of: {join_names(absent, MAX_NAMES_SHOWN)}"
            )


def _and_more(names: Sequence[str]) -> str:
    """Return the ending of a message that mentions only the first of these names."""
    return f" (and {len(names) - 1:,} more)" if len(names) > 1 else ""


def _is_symmetric_scale(classes: list[str]) -> bool:
    """Return whether the classes are different numbers that lie symmetrically around zero."""
    values = [_parse_number(name) for name in classes]
    numbers = {value for value in values if isinstance(value, Decimal)}
    negated = {-number for number in numbers}
    return len(numbers) == len(classes) and numbers == negated


def _parse_number(name: str) -> Decimal | str:
    """Return the finite number that a name spells, or the name itself if it spells none."""
    # Decimal would read "1_0" as ten.
    if "_" in name:
        return name
    try:
        number = Decimal(name.replace(",", "."))
    except InvalidOperation:
        return name
    return number if number.is_finite() else name


def _equivalent_pairs(names: Iterable[str], key: Callable[[str], object]) -> list[tuple[str, str]]:
    """Return the pairs of names that have the same key, with the shortest spelling first."""
    spellings_by_key = defaultdict(list)
    for name in sorted(names, key=len):
        spellings_by_key[key(name)].append(name)

    pairs = []
    for shortest, *others in spellings_by_key.values():
        for other in others:
            pairs.append((shortest, other))
    return pairs
