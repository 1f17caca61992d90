"""The results in Tables 1 to 7 of the complexity paper, to show beside dgflow's own."""

from typing import NamedTuple


class PublishedResult(NamedTuple):
    """One row of the paper's tables."""

    accuracies: list[float]
    """The accuracy in percent on each held-out domain, in the order of `DOMAINS`."""
    average: float
    mean_ln_c: float


DOMAINS = {
    "rotated_mnist": ["0", "15", "30", "45", "60", "75"],
    "pacs": ["art_painting", "cartoon", "photo", "sketch"],
    "vlcs": ["Caltech101", "LabelMe", "SUN09", "VOC2007"],
    "office_home": ["Art", "Clipart", "Product", "Real World"],
    "sviro": ["aclass", "escape", "hilux", "i3", "lexus", "tesla", "tiguan", "tucson", "x5", "zoe"],
    "terra_incognita": ["location_100", "location_38", "location_43", "location_46"],
}

ACCURACIES = {
    ("rotated_mnist", "raw", "domain_wise"): PublishedResult(
        [57.7, 78.5, 79.9, 78.3, 76.9, 58.6], average=71.6, mean_ln_c=4.97
    ),
    ("rotated_mnist", "raw", "instance_wise"): PublishedResult(
        [58.2, 77.4, 78.8, 78.3, 76.5, 57.9], average=71.2, mean_ln_c=6.82
    ),
    ("pacs", "dino_vitb8", "domain_wise"): PublishedResult(
        [87.7, 67.6, 97.1, 44.6], average=74.3, mean_ln_c=-1.73
    ),
    ("pacs", "dino_vitb8", "instance_wise"): PublishedResult(
        [86.6, 62.0, 89.1, 44.5], average=70.6, mean_ln_c=1.56
    ),
    ("pacs", "dino_vits8", "domain_wise"): PublishedResult(
        [86.4, 66.6, 94.8, 44.1], average=73.0, mean_ln_c=-1.91
    ),
    ("pacs", "dino_vits8", "instance_wise"): PublishedResult(
        [86.7, 67.6, 85.8, 46.4], average=71.6, mean_ln_c=1.04
    ),
    ("vlcs", "dino_vitb8", "domain_wise"): PublishedResult(
        [97.2, 64.8, 78.7, 81.1], average=80.4, mean_ln_c=-1.04
    ),
    ("vlcs", "dino_vitb8", "instance_wise"): PublishedResult(
        [97.7, 64.8, 78.5, 81.1], average=80.5, mean_ln_c=-0.87
    ),
    ("vlcs", "dino_vits8", "domain_wise"): PublishedResult(
        [95.9, 64.8, 78.5, 82.3], average=80.4, mean_ln_c=-1.91
    ),
    ("vlcs", "dino_vits8", "instance_wise"): PublishedResult(
        [95.9, 65.1, 78.9, 82.3], average=80.6, mean_ln_c=-1.21
    ),
    ("office_home", "dino_vitb8", "domain_wise"): PublishedResult(
        [74.8, 51.2, 83.2, 85.0], average=73.6, mean_ln_c=-0.17
    ),
    ("office_home", "dino_vitb8", "instance_wise"): PublishedResult(
        [73.0, 51.4, 83.3, 84.6], average=73.1, mean_ln_c=1.04
    ),
    ("office_home", "dino_vits8", "domain_wise"): PublishedResult(
        [74.0, 49.6, 82.0, 83.4], average=72.2, mean_ln_c=-0.69
    ),
    ("office_home", "dino_vits8", "instance_wise"): PublishedResult(
        [72.6, 50.8, 82.4, 83.3], average=72.3, mean_ln_c=0.35
    ),
    ("sviro", "dino_vitb8", "domain_wise"): PublishedResult(
        [97.9, 98.0, 96.7, 99.7, 95.9, 98.1, 94.2, 98.6, 97.5, 95.4], average=97.2, mean_ln_c=0.21
    ),
    ("sviro", "dino_vitb8", "instance_wise"): PublishedResult(
        [92.2, 99.1, 91.0, 99.8, 90.2, 96.0, 93.7, 98.3, 97.6, 95.5], average=95.3, mean_ln_c=4.85
    ),
    ("sviro", "dino_vits8", "domain_wise"): PublishedResult(
        [96.1, 95.9, 95.9, 97.1, 95.8, 96.4, 93.3, 97.9, 95.7, 81.4], average=94.5, mean_ln_c=-1.18
    ),
    ("sviro", "dino_vits8", "instance_wise"): PublishedResult(
        [91.4, 96.9, 95.2, 99.6, 96.6, 83.8, 84.3, 98.9, 81.0, 85.1], average=91.3, mean_ln_c=5.68
    ),
    ("terra_incognita", "dino_vitb8", "domain_wise"): PublishedResult(
        [44.4, 45.7, 51.6, 39.9], average=45.4, mean_ln_c=-0.17
    ),
    ("terra_incognita", "dino_vitb8", "instance_wise"): PublishedResult(
        [47.2, 39.1, 36.6, 32.4], average=38.8, mean_ln_c=5.37
    ),
    ("terra_incognita", "dino_vits8", "domain_wise"): PublishedResult(
        [37.5, 23.1, 48.0, 39.8], average=37.1, mean_ln_c=0.00
    ),
    ("terra_incognita", "dino_vits8", "instance_wise"): PublishedResult(
        [40.7, 15.7, 43.8, 32.2], average=33.1, mean_ln_c=4.85
    ),
}
"""The results are keyed by dataset, backbone and selection rule."""
