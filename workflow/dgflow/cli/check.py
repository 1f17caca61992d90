"""`dgflow check` prints what a dataset holds, and everything that is wrong with it."""

from collections import defaultdict
from pathlib import Path

from dgflow.api.advice import advice_on_error, combined_advice
from dgflow.api.dataset import make_dataset_entry
from dgflow.api.settings import DatasetSettings
from dgflow.cli.dataset_flags import AS_FLAGS
from dgflow.console.printing import print_section
from dgflow.console.summary import print_summary
from dgflow.core.errors import DgflowError
from dgflow.core.progress import progress
from dgflow.data.checks import check_dataset
from dgflow.data.copies import DuplicateIndex, kinds_of
from dgflow.data.example import Example, Reading
from dgflow.data.images import UnreadableImage, decode, salvage
from dgflow.data.links import LinkFinder
from dgflow.data.messages import Messages
from dgflow.data.readers import locate
from dgflow.data.survey import DomainSummary, Survey
from dgflow.inputs.settings import DatasetEntry
from dgflow.pipeline.config import load_config

SETTINGS_HINT = (
    "To change how the dataset is read, edit its entry in config.yaml, or use the flags that "
    "`dgflow check --help` lists."
)
MAX_PROBLEMS_SHOWN = 30
MAX_SETS_SHOWN = 5
MAX_COPIES_SHOWN = 5
COPY_TITLES = {
    "across": "Copies across domains",
    "labels": ("Copies with conflicting labels"),
    "within": "Copies within a domain",
}


def check(name_or_path: str, settings: DatasetSettings) -> int:
    """Read every example of a dataset, and print how it was read, its problems and its copies.

    Parameters
    ----------
    name_or_path : str
        The dataset's folder or file, or its name in config.yaml.
    settings : dict
        How to read the dataset. These override its entry in config.yaml, if it has one.

    Returns
    -------
    int
        The exit status: 1 if there are problems that would stop a run, and 0 otherwise.
    """
    config_entry = _find_config_entry(name_or_path)
    entry = make_dataset_entry(Path(name_or_path), settings, AS_FLAGS, base=config_entry)
    runtime = entry.runtime()
    path = runtime.path or Path(name_or_path)
    reading = Reading.of(runtime.reading)
    with advice_on_error(settings, AS_FLAGS):
        finder = LinkFinder(locate(path, reading), reading)
        survey = _read_all_examples(path, reading, finder, entry.bad_images)
    if len(survey.testable_domains) == 2:
        reading.notes.add(
            "with only two domains, domain-wise selection and the `variance` study cannot be "
            "used. They need three domains"
        )

    print_summary(survey)
    _print_messages("Problems", reading.problems, MAX_PROBLEMS_SHOWN)
    print_section("Warnings", survey.warnings)
    _print_copies(finder.index)
    print_section("Notes", reading.notes.lines())

    if reading.problems:
        advice = combined_advice(reading.problems.lines(MAX_PROBLEMS_SHOWN), settings, AS_FLAGS)
        print("", *(advice or [SETTINGS_HINT]), sep="\n")
        return 1
    if survey.warnings:
        print("\nThe dataset is ready to use, but read the warnings above.")
    else:
        print("\nThe dataset is ready to use.")
    return 0


def _find_config_entry(name_or_path: str) -> DatasetEntry | None:
    """Return the entry in config.yaml for the dataset with this name or path, if there is one."""
    path = Path(name_or_path)
    try:
        config = load_config()
    except DgflowError:
        if path.exists():
            # The path can be checked without the config, which may be another program's.
            return None
        raise
    entries = {name: entry for name, entry in config.datasets.items() if entry.path}
    if not path.exists():
        return entries.get(name_or_path)

    matches = []
    for name, entry in entries.items():
        entry_path = entry.runtime().path
        if entry_path and entry_path.resolve() == path.resolve():
            matches.append(name)
    if name_or_path in matches:
        name = name_or_path
    elif len(matches) == 1:
        name = matches[0]
    else:
        return None
    print(f"Using the settings of '{name}' in config.yaml.")
    return entries[name]


def _read_all_examples(path: Path, reading: Reading, finder: LinkFinder, bad_images: str) -> Survey:
    """Survey a dataset and decode all of its images.

    Problems and notes are added to `reading`, and the examples to `finder`.
    """
    usable: dict[str, DomainSummary] = defaultdict(DomainSummary)
    with progress(f"Checking {path}", None, "examples") as bar:

        def inspect(example: Example, content: bytes) -> None:
            bar.update()
            if _check_image(example.id, content, reading, bad_images):
                usable[example.domain].add(example, "")

        files = locate(path, reading)
        survey = check_dataset(files, reading, inspect, finder, lambda rows: bar.update(len(rows)))

    has_images = not (survey.width or survey.has_text)
    for name, domain in survey.domains.items():
        if has_images and domain.can_be_split and not usable[name].can_be_split:
            reading.problems.add(
                f"the domain '{name}' has too few readable images to be split into train and "
                "test. Replace its unreadable images"
            )
    return survey


def _check_image(name: str, content: bytes, reading: Reading, bad_images: str) -> bool:
    """Return whether a run would use an image, and tell `reading` if it cannot be decoded."""
    try:
        decode(content)
        return True
    except UnreadableImage as error:
        messages = reading.problems if bad_images == "stop" else reading.notes
        messages.add(f"{name}: {error}")

    if bad_images != "salvage":
        return False
    try:
        return bool(salvage(content))
    except UnreadableImage:
        return False


def _print_copies(copies: DuplicateIndex) -> None:
    """Print the sets of copies, in one section for each kind."""
    messages_by_kind = {kind: Messages() for kind in COPY_TITLES}
    for copy_set in copies.sets():
        line = " = ".join(copy.id for copy in copy_set[:MAX_COPIES_SHOWN])
        if len(copy_set) > MAX_COPIES_SHOWN:
            line += f" = {len(copy_set) - MAX_COPIES_SHOWN:,} more"
        for kind in kinds_of(copy_set):
            messages_by_kind[kind].add(line)
    for kind, messages in messages_by_kind.items():
        _print_messages(COPY_TITLES[kind], messages, MAX_SETS_SHOWN)


def _print_messages(title: str, messages: Messages, most: int) -> None:
    """Print the first `most` messages under a title, and the number of all the others."""
    lines = messages.lines(most)
    print_section(title, lines, most=len(lines))
