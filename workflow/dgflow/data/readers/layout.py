"""Apply a dataset's `layout` setting, and suggest one to a user who needs it.

A layout is a pattern such as `{domain}/images/{label}/*`. Matching it with a path gives the
example's domain and label. For a table it can also work the other way: `images/{id}.png` builds
each image's path from the row's cells.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from pathlib import PurePosixPath
from typing import NamedTuple

from dgflow.core.names import join_names, natural_order, quoted, tidy
from dgflow.data.example import NameReading, Reading
from dgflow.data.images import is_image
from dgflow.data.readers.skipped_files import MIN_FILES_TO_STOP
from dgflow.data.readers.words import CONTAINER_NAMES, split_names_among

RoleValues = dict[str, str]
"""This maps each role to an example's value, as in `{"domain": "photo", "label": "dog"}`."""

# A suggestion is worked out from a sample of this many paths.
PATHS_SAMPLED = 600
MAX_SUGGESTIONS = 3
MAX_SUGGESTED_DEPTH = 8
MAX_NAMES_SHOWN = 3
WORD_SEPARATORS = "_-. "

# A field is `{name}`, or `{name:03}` if it is padded with zeros.
_FIELD = re.compile(r"\{(?P<name>[^{}:/]+)(?::0(?P<width>\d))?\}")
_FIELD_OR_STAR = re.compile(r"(\{[^{}]+\}|\*)")


class PathPattern:
    """A parsed `layout`, which can be matched with paths or filled in to build them.

    Parameters
    ----------
    pattern : str
        A path in which `{name}` is a field and `*` stands for any part of a name. A final `/*`
        also covers subfolders. Malformed braces raise a `ValueError`.

    Attributes
    ----------
    pattern : str
        The pattern in normal form, with forward slashes and no leading `./`.
    fields : list of str
        The names of the fields, in order of first appearance.
    """

    def __init__(self, pattern: str) -> None:
        self.pattern = tidy(pattern).replace("\\", "/").removeprefix("./")
        outside_fields = _FIELD.sub("", self.pattern)
        if "{" in outside_fields or "}" in outside_fields:
            raise ValueError("each pair of braces should hold one name, as in {domain}/{label}/*")
        names = [field["name"] for field in _FIELD.finditer(self.pattern)]
        self.fields = list(dict.fromkeys(names))

    @property
    def builds_paths(self) -> bool:
        """Return whether the pattern can be filled in. One with a `*` can only be matched."""
        return "*" not in self.pattern

    def fill(self, values: Mapping[str, str]) -> str:
        """Return the path that has these values in place of the fields.

        A field such as `{id:03}` restores the leading zeros that a spreadsheet has removed.
        """

        def padded_value(field: re.Match[str]) -> str:
            width = int(field["width"] or 0)
            return values[field["name"]].zfill(width)

        return _FIELD.sub(padded_value, self.pattern)

    def matches(self, path: str) -> list[RoleValues]:
        """Return each way in which a path fits the pattern, with the likeliest first.

        There are at most two. `{label}_*` finds "great_dane" in "great_dane_12.jpg", because a
        field takes as many words as it can but no digits. The second match is "great".
        """
        matches = []
        for regex in self._regexes:
            match = regex.fullmatch(path)
            if match is None:
                continue
            values = dict(zip(self.fields, match.groups(), strict=True))
            if values not in matches:
                matches.append(values)
        return matches

    @cached_property
    def _regexes(self) -> list[re.Pattern[str]]:
        """Return the regular expressions for the likelier match and for the alternative."""
        longest_fields = self._compile(field_regex=r"[^/\d]+", star_regex="[^/]*?")
        shortest_fields = self._compile(field_regex="[^/]+?", star_regex="[^/]*")
        return [longest_fields, shortest_fields]

    def _compile(self, field_regex: str, star_regex: str) -> re.Pattern[str]:
        """Translate the pattern into a regular expression with one group for each field."""
        defined_groups = set()
        part_regexes = []
        for part in self.pattern.split("/"):
            # A field that shares its name with no other field or star is not ambiguous.
            is_unambiguous = len(_FIELD_OR_STAR.findall(part)) == 1
            value_regex = "[^/]+" if is_unambiguous else field_regex

            regex = ""
            for token in _FIELD_OR_STAR.split(part):
                field = _FIELD.fullmatch(token)
                if field is None:
                    regex += star_regex if token == "*" else re.escape(token)
                    continue
                # Groups are numbered, because a field's name need not be a valid group name.
                group = f"f{self.fields.index(field['name'])}"
                if group in defined_groups:
                    regex += f"(?P={group})"  # A repeated field must have the same value.
                else:
                    regex += f"(?P<{group}>{value_regex})"
                    defined_groups.add(group)
            part_regexes.append(regex)

        if self.pattern.endswith("/*"):
            part_regexes[-1] = ".+"  # A final star also covers subfolders.
        return re.compile("/".join(part_regexes), re.IGNORECASE | re.DOTALL)


def match_layout(path: str, layout: PathPattern, reading: Reading) -> RoleValues | None:
    """Return the likeliest match of a path, or None if it has none.

    Any other match is recorded for `check_name_readings`.
    """
    matches = layout.matches(path)
    if not matches:
        return None
    for role in ("domain", "label", "group"):
        if role in layout.fields:
            name_reading = NameReading(role, matches[0][role], matches[-1][role])
            reading.name_readings.setdefault(name_reading, path)
    return matches[0]


def check_name_readings(reading: Reading) -> None:
    """Report the paths that fit the layout in two ways.

    That is a problem if the two ways sort the examples differently, as "dog_left_1.jpg" and
    "dog_right_1.jpg" are two classes or one. If only the names differ, it is a warning.
    """
    chosen_by_alternative = defaultdict(set)
    alternatives_by_chosen = defaultdict(set)
    ambiguous = {}
    for (role, chosen, alternative), path in reading.name_readings.items():
        name = reading.name(chosen)
        if name in (*reading.ignore_classes, *reading.ignore_domains):
            continue
        # A name that the user has renamed is one that they have seen, and have settled.
        other_name = name if chosen in reading.rename else reading.name(alternative)
        chosen_by_alternative[role, other_name].add(name)
        alternatives_by_chosen[role, name].add(other_name)
        if name != other_name:
            ambiguous[NameReading(role, name, other_name)] = path

    for (role, name, other_name), path in ambiguous.items():
        message = f"the {role} of {path} is read as '{name}', but could be '{other_name}'"
        remedy = "If that is what you meant, make the `layout` more specific."
        would_merge = len(chosen_by_alternative[role, other_name]) > 1
        would_divide = len(alternatives_by_chosen[role, name]) > 1
        if would_merge or would_divide:
            reading.add_overridable_error("two_readings", message, remedy, topic="two readings")
        else:
            reading.warnings.add(message, remedy, topic="two names")


class _DomainsAndClasses(NamedTuple):
    """The domains and classes that a layout finds in some paths."""

    domains: frozenset[str]
    classes: frozenset[str]


class _FieldSlot(NamedTuple):
    """A place in a path where a field could stand. In the template, `%` marks the field."""

    level: int
    template: str


def suggest_layouts(paths: Sequence[str]) -> str:
    """Return a sentence that offers layouts for these paths, or "" if no layout fits them."""
    typical_paths = _typical_paths(paths)
    if not typical_paths:
        return ""

    # Of several patterns that find the same domains and classes, only the simplest is offered.
    suggestions: dict[_DomainsAndClasses, str] = {}
    for pattern in sorted(_candidate_patterns(typical_paths), key=_pattern_complexity):
        names = _try_layout(PathPattern(pattern), typical_paths)
        if names is None or names in suggestions:
            continue
        domains = join_names(sorted(names.domains, key=natural_order), MAX_NAMES_SHOWN)
        classes = join_names(sorted(names.classes, key=natural_order), MAX_NAMES_SHOWN)
        suggestions[names] = (
            f"`layout: {quoted(pattern)}` for the domains {domains} and the classes {classes}"
        )
        if len(suggestions) == MAX_SUGGESTIONS:
            break
    if not suggestions:
        return ""

    sentence = f"Set {'; or '.join(suggestions.values())}."
    if len(paths) - len(typical_paths) >= MIN_FILES_TO_STOP:
        sentence += " To skip the files that do not match it, also set `accept: [passed_over]`."
    return sentence


def _typical_paths(paths: Sequence[str]) -> list[str]:
    """Return the paths that a suggested layout has to fit, which all have the commonest depth."""
    if not paths:
        return []
    depths = Counter(path.count("/") for path in paths)
    depth, _ = depths.most_common(1)[0]
    if depth > MAX_SUGGESTED_DEPTH:
        return []

    at_depth = [path for path in paths if path.count("/") == depth]
    # Where there is a folder such as `images`, the folders beside it hold masks and the like.
    in_containers = [
        path for path in at_depth if CONTAINER_NAMES.intersection(path.casefold().split("/"))
    ]
    return in_containers or at_depth


def _pattern_complexity(pattern: str) -> tuple[int, int]:
    """Return a sort key that prefers fields that take a whole name, and then short patterns."""
    parts_with_fields = [part for part in pattern.split("/") if "{" in part]
    partial_names = [part for part in parts_with_fields if part not in ("{domain}", "{label}")]
    return len(partial_names), len(pattern)


def _candidate_patterns(paths: Sequence[str]) -> Iterator[str]:
    """Yield patterns that put `{domain}` and then `{label}` into paths that all have one depth."""
    split_paths = [path.split("/") for path in paths]
    names_by_level = [set(names) for names in zip(*split_paths, strict=True)]
    file_level = len(names_by_level) - 1
    suffixes = {PurePosixPath(name).suffix for name in names_by_level[file_level]}
    file_suffix = suffixes.pop() if len(suffixes) == 1 else ".*"
    fieldless_parts = _fieldless_pattern(names_by_level, file_suffix)

    slots = []
    for level, names in enumerate(names_by_level):
        if level == file_level:
            stems = {PurePosixPath(name).stem for name in names}
            suffix = file_suffix
        else:
            stems = names
            suffix = ""
            slots.append(_FieldSlot(level, "%"))
        for separator in WORD_SEPARATORS:
            if not all(separator in stem for stem in stems):
                continue
            slots.append(_FieldSlot(level, f"%{separator}*{suffix}"))
            slots.append(_FieldSlot(level, f"*{separator}%{suffix}"))
            # One name may also hold both fields, as in "north_dog_1.jpg".
            parts = fieldless_parts.copy()
            parts[level] = separator.join(["{domain}", "{label}", "*"]) + suffix
            yield "/".join(parts)

    for domain_slot, label_slot in combinations(slots, 2):
        if domain_slot.level != label_slot.level:
            parts = fieldless_parts.copy()
            parts[domain_slot.level] = domain_slot.template.replace("%", "{domain}")
            parts[label_slot.level] = label_slot.template.replace("%", "{label}")
            yield "/".join(parts)


def _fieldless_pattern(names_by_level: list[set[str]], file_suffix: str) -> list[str]:
    """Return the parts of a pattern that fits all the paths, such as `["*", "images", "*"]`."""
    parts = []
    for names in names_by_level[:-1]:
        name = min(names)
        parts.append(name if len(names) == 1 and name.isalnum() else "*")
    if is_image(file_suffix) or file_suffix == ".*":
        parts.append("*")
    else:
        parts.append(f"*{file_suffix}")
    return parts


def _try_layout(layout: PathPattern, paths: Sequence[str]) -> _DomainsAndClasses | None:
    """Return the domains and classes that a layout finds, or None if they are implausible."""
    domains_by_class = defaultdict(set)
    for path in paths:
        matches = layout.matches(path)
        if not matches:
            return None
        domains_by_class[matches[0]["label"]].add(matches[0]["domain"])
    classes = frozenset(domains_by_class)
    domains = frozenset().union(*domains_by_class.values())

    # There must be several classes, with more than two examples each on average.
    if len(classes) < 2 or len(paths) <= 2 * len(classes):
        return None
    # Most classes must occur in several domains, and each domain must have such a class.
    shared_classes = [label for label in classes if len(domains_by_class[label]) > 1]
    if len(shared_classes) <= len(classes) / 2:
        return None
    linked_domains = set().union(*(domains_by_class[label] for label in shared_classes))
    if linked_domains != domains:
        return None
    if split_names_among(domains) or split_names_among(classes):
        return None
    return _DomainsAndClasses(domains, classes)
