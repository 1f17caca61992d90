"""Asks whether what was read makes sense as domains and classes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path

from dgflow.core.names import listed, quoted
from dgflow.data.copies import Copies
from dgflow.data.example import Example, Reading, content_digest
from dgflow.data.readers.words import split_names_among
from dgflow.data.survey import Inspect, Survey, count_mismatches, take_survey

MARKERS = {
    "-1", "-1.0", "-99", "-100", "-999", "-9999", "-", "?", "nan", "null", "n/a", "#n/a", "<na>",
    "unlabeled", "unlabelled", "no_label",
}  # fmt: skip
# Each of these is as often a real class.
POSSIBLE_MARKERS = {"na", "none", "unknown", "missing"}


def examine(
    files: Sequence[Path],
    reading: Reading,
    inspect: Inspect | None = None,
    copies: Copies | None = None,
) -> Survey:
    """A survey, and all that can be said of it: what `check` prints and what a run goes by."""
    found = copies or Copies()

    def note(example: Example, content: bytes) -> None:
        digest = content_digest(content) if content else None
        found.add(digest, example.domain, example.label, example.id, example.group)
        if inspect:
            inspect(example, content)

    survey = take_survey(files, reading, note)
    if survey.domains or not reading.problems:
        _judge(survey, reading)
    survey.warnings = [*found.warnings(), *reading.warnings.lines()]
    survey.notes = reading.notes.lines()
    return survey


def _judge(survey: Survey, reading: Reading) -> None:
    classes, is_whole = survey.classes, not reading.problems
    if not survey.domains:
        wanted = f" with the domains {', '.join(reading.domains)}" if reading.domains else ""
        expected = reading.layout or "domain/class/image"
        fault = f"no examples found. Expected {expected}{wanted}, or a table with rows"
        reading.problems.add(fault, reading.layout_hint())
        return
    for kind, names in (("classes", classes), ("domains", list(survey.domains))):
        _judge_names(kind, names, reading)
    _judge_markers(classes, reading)
    if is_whole:  # Otherwise rows are missing, and what followed from that would only distract.
        _judge_domains(survey, reading)
    for name, domain in survey.domains.items():
        if missing := [label for label in classes if label not in domain.counts]:
            reading.notes.add(f"domain '{name}' has no example of: {listed(missing, 20)}")
    for mismatch in count_mismatches(survey, reading):
        reading.notes.add(f"not the published benchmark: {mismatch}")


def _judge_names(kind: str, names: list[str], reading: Reading) -> None:
    for first, second in _alike(names, str.casefold):
        reading.problems.add(
            f"the {kind} '{first}' and '{second}' differ only in case",
            f"Merge them with `rename: {{{quoted(first)}: {quoted(second)}}}`, or rename one.",
        )
    if pairs := _alike(names, _as_number):
        merges = ", ".join(f"{quoted(second)}: {quoted(first)}" for first, second in pairs)
        fault = f"the {kind} '{pairs[0][0]}' and '{pairs[0][1]}' are the same number"
        reading.doubt("equal_numbers", fault, f"Merge them with `rename: {{{merges}}}`.")
    if splits := split_names_among(names):
        remedy = reading.layout_hint() or f"dgflow needs the real {kind}, and makes its own splits."
        reading.doubt("split_names", f"the {kind} {listed(splits)} look like splits", remedy)


def _judge_markers(classes: list[str], reading: Reading) -> None:
    numbers = {number for number in map(_as_number, classes) if isinstance(number, Decimal)}
    is_scale = len(numbers) == len(classes) and numbers == {-number for number in numbers}
    for name in classes:
        fault = f"the class '{name}' may only mark examples that have no label"
        remedy = f"Leave them out with `ignore_classes: [{quoted(name)}]`."
        is_marker = name.casefold().strip("_") in MARKERS
        is_possible = name.casefold() in POSSIBLE_MARKERS or (is_marker and len(classes) == 3)
        # Beside a single other class, as in + and -, a marker would leave nothing to learn.
        if is_marker and len(classes) > 2 and not is_scale:
            reading.doubt("unlabelled", fault, remedy)
        elif is_possible and "unlabelled" not in reading.accept:
            reading.warnings.add(fault, remedy)


def _judge_domains(survey: Survey, reading: Reading) -> None:
    if len(survey.classes) < 2:
        fault = f"there is only one class, '{survey.classes[0]}'"
        reading.problems.add(fault, reading.layout_hint())
    if len(survey.domains) < 2:
        fault = (
            f"there is only one domain, '{next(iter(survey.domains))}', and every study needs two"
        )
        reading.problems.add(fault, reading.layout_hint())
        return
    if small := [name for name, domain in survey.domains.items() if not domain.can_be_split]:
        names = ", ".join(map(quoted, small[:20]))
        reading.problems.add(
            f"the domain '{small[0]}' is too small to be split into train and test, with one "
            + ("group" if survey.domains[small[0]].size > 1 else "example")
            + f" (and {len(small) - 1:,} more)" * (len(small) > 1),
            f"Merge it with `rename`, or set `ignore_domains: [{names}]`.",
        )
    homes = Counter(label for domain in survey.domains.values() for label in domain.counts)
    if apart := [n for n, d in survey.domains.items() if all(homes[c] == 1 for c in d.counts)]:
        own = listed(list(survey.domains[apart[0]].counts))
        reading.doubt(
            "no_shared_class",
            f"the domain '{apart[0]}' shares no class with the others, so none of its own ({own}) "
            "can be learnt from them" + f" (and {len(apart) - 1:,} more)" * (len(apart) > 1),
            reading.layout_hint() or "Match the names with `rename`, or set `ignore_domains`.",
        )


def _as_number(name: str) -> Decimal | str:
    try:
        number = Decimal(name.replace(",", "."))
    except InvalidOperation:
        return name
    return number if number.is_finite() and "_" not in name else name


def _alike(names: Iterable[str], key: Callable[[str], object]) -> list[tuple[str, str]]:
    spellings = defaultdict(list)
    for name in sorted(names, key=len):
        spellings[key(name)].append(name)
    return [(first, other) for first, *others in spellings.values() for other in others]
