"""The in-distribution accuracies that the variance paper reports in its Table 1."""

from typing import NamedTuple


class PublishedResult(NamedTuple):
    """One row of the table, in percent."""

    accuracies: list[float]
    """The accuracy when each domain is held out, in the order of `DOMAINS`."""
    errors: list[float]
    """The standard error of each accuracy, over the paper's three seeds."""
    average: float
    average_error: float


DOMAINS = {
    "pacs": ["art_painting", "cartoon", "photo", "sketch"],
    "vlcs": ["Caltech101", "LabelMe", "SUN09", "VOC2007"],
}

RESULTS = {
    ("pacs", "WeightingCorrection", "proportional"): PublishedResult(
        [96.9, 97.0, 96.4, 97.2], errors=[0.1, 0.2, 0.1, 0.2], average=96.9, average_error=0.1
    ),
    ("pacs", "RVP", "proportional"): PublishedResult(
        [67.4, 54.9, 51.0, 82.4], errors=[0.3, 1.0, 1.4, 0.4], average=63.9, average_error=0.2
    ),
    ("pacs", "VREx", "proportional"): PublishedResult(
        [20.5, 19.6, 20.5, 36.7], errors=[0.5, 0.2, 0.5, 5.9], average=24.3, average_error=1.7
    ),
    ("pacs", "RVP", "balanced"): PublishedResult(
        [82.0, 81.3, 77.2, 86.1], errors=[0.6, 0.1, 0.6, 0.5], average=81.7, average_error=0.4
    ),
    ("pacs", "VREx", "balanced"): PublishedResult(
        [97.0, 96.6, 96.2, 97.0], errors=[0.1, 0.1, 0.2, 0.2], average=96.7, average_error=0.1
    ),
    ("vlcs", "WeightingCorrection", "proportional"): PublishedResult(
        [81.9, 87.6, 85.7, 83.4], errors=[0.2, 0.1, 0.3, 0.0], average=84.7, average_error=0.0
    ),
    ("vlcs", "RVP", "proportional"): PublishedResult(
        [43.7, 45.0, 48.2, 46.1], errors=[0.0, 0.2, 0.7, 0.5], average=45.8, average_error=0.3
    ),
    ("vlcs", "VREx", "proportional"): PublishedResult(
        [53.8, 49.1, 53.3, 52.7], errors=[1.5, 0.9, 0.9, 1.7], average=52.2, average_error=0.5
    ),
    ("vlcs", "RVP", "balanced"): PublishedResult(
        [48.0, 47.5, 48.9, 53.6], errors=[2.3, 0.7, 0.5, 0.4], average=49.5, average_error=0.7
    ),
    ("vlcs", "VREx", "balanced"): PublishedResult(
        [81.3, 87.3, 85.4, 83.1], errors=[0.2, 0.2, 0.5, 0.2], average=84.3, average_error=0.2
    ),
}
"""The results are keyed by dataset, algorithm and kind of batch."""


def results_on(dataset: str) -> dict[tuple[str, str], PublishedResult]:
    """Return the paper's results for one dataset, keyed by algorithm and kind of batch."""
    return {
        (algorithm, batches): result
        for (paper_dataset, algorithm, batches), result in RESULTS.items()
        if paper_dataset == dataset
    }
