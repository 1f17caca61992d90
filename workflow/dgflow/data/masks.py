"""Find segmentation masks that are being read as examples beside the images that they outline.

A mask is known by three signs together: it is named like one, another image has the same name
otherwise, and it has only a few shades. So a photo called `face_mask.jpg` is none.
"""

import glob
import re
from array import array
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dgflow.data.example import Example, Reading
from dgflow.data.images import UnreadableImage, decode, is_image
from dgflow.data.messages import list_setting

IMAGES_DECODED_PER_PATTERN = 8
# An image is flat if this many shades of grey cover this share of it.
MAX_SHADES = 16
MIN_COVERED_SHARE = 0.9
# Without a word such as "mask", this share of a format's files must each lie beside a namesake.
MIN_PAIRED_SHARE_WITHOUT_WORD = 0.9

_MASK_WORD = re.compile(
    r"""
    (?: [-_ .] | (?<![A-Za-z]) | (?<=[a-z])(?=[A-Z]) )   # It starts a word, as in "catMask",
    (?i: masks? | msk | seg(s|m|maps?|masks?|mented|mentations?(class|object)?)?
       | gts? | gt(fine|coarse) | ground[-_ ]?truths? | label(s|ids|str|maps?)? | lbl
       | ann(o|os|ot|otations?)? | trimaps? | mattes? | rois? | manual | lesion | contours? )
    (?![a-z])                                            # and ends one.
    """,
    re.VERBOSE,
)
# The image itself may have such a word where its mask has one of those above.
_IMAGE_WORDS = {
    "image",
    "img",
    "raw",
    "orig",
    "original",
    "rgb",
    "sat",
    "input",
    "training",
    "test",
}


@dataclass
class _Family:
    """The images that one pattern of `ignore_files` would leave out.

    Names are held as hashes, which take 8 bytes each.

    Attributes
    ----------
    names : array of int
        The names under which these images can be found.
    wanted : array of int
        For each image, two names that its original could have if it is a mask.
    has_mask_word : bool
        Whether the pattern has a word such as "mask", and is not just a format such as "*.png".
    may_be_class : bool
        Whether the name of their class has such a word too, as "lesion" does.
    first_path : str
        The first image, for messages.
    are_flat : list of bool
        Whether each of the first few images has only a few shades.
    """

    names: "array[int]" = field(default_factory=lambda: array("q"))
    wanted: "array[int]" = field(default_factory=lambda: array("q"))
    has_mask_word: bool = False
    may_be_class: bool = False
    first_path: str = ""
    are_flat: list[bool] = field(default_factory=list)

    @property
    def is_flat(self) -> bool:
        """Return whether most of the images that were decoded have only a few shades."""
        return sum(self.are_flat) > len(self.are_flat) / 2


class MaskFinder:
    """A search for masks, which is fed each example in turn and then asked to `report`."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._families: dict[str, _Family] = defaultdict(_Family)

    def add(self, example: Example, content: bytes) -> None:
        """Include an example, given its content as bytes."""
        if self._reading.is_benchmark:
            return
        path = example.content if isinstance(example.content, Path) else Path(example.id)
        if not is_image(path.name):
            return

        name = _bare_name(path.stem)
        place = hash((path.parent, path.stem))
        pattern = _mask_pattern(path)
        family = self._families[pattern or f"*{path.suffix}"]
        family.names.extend([name, place])
        if pattern:
            family.has_mask_word = True
            family.may_be_class = _MASK_WORD.search(example.label) is not None
            # The mask "7_mask_2.png" belongs to "7.png".
            start_of_name = _MASK_WORD.split(path.stem)[0] or path.stem
            family.wanted.extend([name, _bare_name(start_of_name)])
        else:
            family.wanted.extend([place, place])

        family.first_path = family.first_path or str(path)
        if len(family.are_flat) < IMAGES_DECODED_PER_PATTERN:
            with suppress(UnreadableImage):
                family.are_flat.append(self._is_flat(content))

    def report(self) -> None:
        """Record a problem if some of the examples are masks of others."""
        reading = self._reading
        flat = {pattern: family for pattern, family in self._families.items() if family.is_flat}
        originals = [family.names for family in self._families.values() if not family.is_flat]
        # Pictures with a large plain background are flat too, but are not named like masks.
        unnamed = [family.names for family in flat.values() if not family.has_mask_word]

        patterns = []
        for pattern, family in flat.items():
            wanted = np.reshape(family.wanted, (-1, 2))
            if family.has_mask_word:
                candidates = originals if family.may_be_class else originals + unnamed
                are_masks = _share_found(wanted, candidates) > 0
            else:
                are_masks = _share_found(wanted, originals) >= MIN_PAIRED_SHARE_WITHOUT_WORD
            if are_masks:
                patterns.append(pattern)
        if not patterns:
            return

        to_ignore = list_setting("ignore_files", reading.ignore_files, patterns)
        reading.add_overridable_error(
            "masks",
            f"segmentation masks, such as {flat[patterns[0]].first_path}, are read as examples",
            f"Leave them out with {to_ignore}.",
        )

    def _is_flat(self, content: bytes) -> bool:
        """Return whether a few shades cover nearly all of an image."""
        histogram = sorted(decode(content, self._reading.pixel_range).convert("L").histogram())
        return sum(histogram[-MAX_SHADES:]) >= MIN_COVERED_SHARE * sum(histogram)


def _mask_pattern(path: Path) -> str:
    """Return a pattern for the part of a path that is named like a mask, or "" if none is.

    For example, "7_mask_2.png" gives "*_mask_*.png", and "masks/7.png" gives "masks".
    """
    if words := list(_MASK_WORD.finditer(path.stem)):
        word = words[-1]
        before = "*" if word.start() > 0 else ""
        rest = path.stem[word.end() :]
        after = ""
        if rest:
            after = rest[0] + "*" if rest[0] in "-_ ." else "*"
        return before + word[0] + after + path.suffix

    for folder in reversed(path.parent.parts):
        for word in _MASK_WORD.finditer(folder):
            # A folder such as "label_0" is a class, but "masks_train" is not.
            if not re.search(r"\d", folder[word.end() :]):
                before = "*" if word.start() > 0 else ""
                return before + glob.escape(folder[word.start() :])
    return ""


def _bare_name(stem: str) -> int:
    """Return a hash of a file's name without the words that say whether it is an image or mask."""
    words = re.findall(r"\d+|[^\W\d_]+", _MASK_WORD.sub(" ", stem).casefold())
    return hash(tuple(word for word in words if word not in _IMAGE_WORDS))


def _share_found(wanted: NDArray[np.int64], names: "list[array[int]]") -> float:
    """Return the share of the rows of `wanted` that hold one of these names."""
    if not names:
        return 0.0
    return float(np.isin(wanted, np.concatenate(names)).any(axis=1).mean())
