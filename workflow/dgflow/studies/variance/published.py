"""The in-distribution accuracies that the variance paper reports in its Table 1."""

DOMAINS = {
    "pacs": ["art_painting", "cartoon", "photo", "sketch"],
    "vlcs": ["Caltech101", "LabelMe", "SUN09", "VOC2007"],
}
# A key is (dataset, algorithm, batches). A value holds the accuracies (%) for the held-out domains
# in the order of `DOMAINS`, and their average.
ACCURACIES: dict[tuple[str, str, str], tuple[list[float], float]] = {
    ("pacs", "WeightingCorrection", "proportional"): ([96.9, 97.0, 96.4, 97.2], 96.9),
    ("pacs", "RVP", "proportional"): ([67.4, 54.9, 51.0, 82.4], 63.9),
    ("pacs", "VREx", "proportional"): ([20.5, 19.6, 20.5, 36.7], 24.3),
    ("pacs", "RVP", "balanced"): ([82.0, 81.3, 77.2, 86.1], 81.7),
    ("pacs", "VREx", "balanced"): ([97.0, 96.6, 96.2, 97.0], 96.7),
    ("vlcs", "WeightingCorrection", "proportional"): ([81.9, 87.6, 85.7, 83.4], 84.7),
    ("vlcs", "RVP", "proportional"): ([43.7, 45.0, 48.2, 46.1], 45.8),
    ("vlcs", "VREx", "proportional"): ([53.8, 49.1, 53.3, 52.7], 52.2),
    ("vlcs", "RVP", "balanced"): ([48.0, 47.5, 48.9, 53.6], 49.5),
    ("vlcs", "VREx", "balanced"): ([81.3, 87.3, 85.4, 83.1], 84.3),
}
