"""The results in Tables 1 to 7 of the complexity paper, to show beside dgflow's own."""

from typing import NamedTuple


class PublishedDataset(NamedTuple):
    """One of the paper's datasets."""

    title: str
    table: int
    """The number of the table that has its results by held-out domain."""
    domains: list[str]


class PublishedResult(NamedTuple):
    """The paper's results for one dataset, backbone and selection rule."""

    accuracies: list[float]
    """The accuracy in percent on each held-out domain, in the order of the dataset's `domains`."""
    average: float
    deviation: float
    """The population standard deviation of the accuracies."""
    log2_c: list[int]
    """The selected C for each held-out domain. The paper prints C itself."""
    mean_ln_c: float
    ln_c_deviation: float
    """The sample standard deviation of ln C over the held-out domains."""


RULES = ("domain_wise", "instance_wise")

SAMPLE_OF = {"rotated_mnist_5k": "rotated_mnist"}
"""Each of these datasets is a small sample of one of the paper's, and is shown beside that."""

DATASETS = {
    "rotated_mnist": PublishedDataset("RotatedMNIST", 2, ["0", "15", "30", "45", "60", "75"]),
    "pacs": PublishedDataset("PACS", 3, ["art_painting", "cartoon", "photo", "sketch"]),
    "vlcs": PublishedDataset("VLCS", 4, ["Caltech101", "LabelMe", "SUN09", "VOC2007"]),
    "office_home": PublishedDataset("OfficeHome", 5, ["Art", "Clipart", "Product", "Real World"]),
    "sviro": PublishedDataset(
        "SVIRO",
        6,
        ["aclass", "escape", "hilux", "i3", "lexus", "tesla", "tiguan", "tucson", "x5", "zoe"],
    ),
    "terra_incognita": PublishedDataset(
        "Terra Incognita", 7, ["location_100", "location_38", "location_43", "location_46"]
    ),
}

# Three values of C for OfficeHome's domain Art could not be read in the paper's Table 5: both of
# domain-wise selection, and that of instance-wise selection with ViT-S/8. Each is the only value
# that gives the mean of ln C in its Table 1.
RESULTS = {
    ("rotated_mnist", "raw", "domain_wise"): PublishedResult(
        accuracies=[57.7, 78.5, 79.9, 78.3, 76.9, 58.6],
        average=71.6,
        deviation=9.6,
        log2_c=[8, 7, 7, 7, 6, 8],
        mean_ln_c=4.97,
        ln_c_deviation=0.52,
    ),
    ("rotated_mnist", "raw", "instance_wise"): PublishedResult(
        accuracies=[58.2, 77.4, 78.8, 78.3, 76.5, 57.9],
        average=71.2,
        deviation=9.3,
        log2_c=[10, 9, 10, 10, 10, 10],
        mean_ln_c=6.82,
        ln_c_deviation=0.28,
    ),
    ("pacs", "dino_vitb8", "domain_wise"): PublishedResult(
        accuracies=[87.7, 67.6, 97.1, 44.6],
        average=74.3,
        deviation=20.1,
        log2_c=[-2, -3, -2, -3],
        mean_ln_c=-1.73,
        ln_c_deviation=0.40,
    ),
    ("pacs", "dino_vitb8", "instance_wise"): PublishedResult(
        accuracies=[86.6, 62.0, 89.1, 44.5],
        average=70.6,
        deviation=18.4,
        log2_c=[2, 3, 3, 1],
        mean_ln_c=1.56,
        ln_c_deviation=0.66,
    ),
    ("pacs", "dino_vits8", "domain_wise"): PublishedResult(
        accuracies=[86.4, 66.6, 94.8, 44.1],
        average=73.0,
        deviation=19.6,
        log2_c=[-1, -4, -1, -5],
        mean_ln_c=-1.91,
        ln_c_deviation=1.43,
    ),
    ("pacs", "dino_vits8", "instance_wise"): PublishedResult(
        accuracies=[86.7, 67.6, 85.8, 46.4],
        average=71.6,
        deviation=16.4,
        log2_c=[1, 2, 3, 0],
        mean_ln_c=1.04,
        ln_c_deviation=0.89,
    ),
    ("vlcs", "dino_vitb8", "domain_wise"): PublishedResult(
        accuracies=[97.2, 64.8, 78.7, 81.1],
        average=80.4,
        deviation=11.5,
        log2_c=[-1, -1, -3, -1],
        mean_ln_c=-1.04,
        ln_c_deviation=0.69,
    ),
    ("vlcs", "dino_vitb8", "instance_wise"): PublishedResult(
        accuracies=[97.7, 64.8, 78.5, 81.1],
        average=80.5,
        deviation=11.7,
        log2_c=[-2, -1, -1, -1],
        mean_ln_c=-0.87,
        ln_c_deviation=0.35,
    ),
    ("vlcs", "dino_vits8", "domain_wise"): PublishedResult(
        accuracies=[95.9, 64.8, 78.5, 82.3],
        average=80.4,
        deviation=11.1,
        log2_c=[-2, -3, -4, -2],
        mean_ln_c=-1.91,
        ln_c_deviation=0.66,
    ),
    ("vlcs", "dino_vits8", "instance_wise"): PublishedResult(
        accuracies=[95.9, 65.1, 78.9, 82.3],
        average=80.6,
        deviation=10.9,
        log2_c=[-2, -1, -2, -2],
        mean_ln_c=-1.21,
        ln_c_deviation=0.35,
    ),
    ("office_home", "dino_vitb8", "domain_wise"): PublishedResult(
        accuracies=[74.8, 51.2, 83.2, 85.0],
        average=73.6,
        deviation=13.5,
        log2_c=[0, 0, 0, -1],
        mean_ln_c=-0.17,
        ln_c_deviation=0.35,
    ),
    ("office_home", "dino_vitb8", "instance_wise"): PublishedResult(
        accuracies=[73.0, 51.4, 83.3, 84.6],
        average=73.1,
        deviation=13.3,
        log2_c=[2, 1, 1, 2],
        mean_ln_c=1.04,
        ln_c_deviation=0.40,
    ),
    ("office_home", "dino_vits8", "domain_wise"): PublishedResult(
        accuracies=[74.0, 49.6, 82.0, 83.4],
        average=72.2,
        deviation=13.6,
        log2_c=[0, -2, -1, -1],
        mean_ln_c=-0.69,
        ln_c_deviation=0.57,
    ),
    ("office_home", "dino_vits8", "instance_wise"): PublishedResult(
        accuracies=[72.6, 50.8, 82.4, 83.3],
        average=72.3,
        deviation=13.1,
        log2_c=[1, 0, 0, 1],
        mean_ln_c=0.35,
        ln_c_deviation=0.40,
    ),
    ("sviro", "dino_vitb8", "domain_wise"): PublishedResult(
        accuracies=[97.9, 98.0, 96.7, 99.7, 95.9, 98.1, 94.2, 98.6, 97.5, 95.4],
        average=97.2,
        deviation=1.6,
        log2_c=[0, 0, 0, 0, 1, 0, 1, 0, 0, 1],
        mean_ln_c=0.21,
        ln_c_deviation=0.33,
    ),
    ("sviro", "dino_vitb8", "instance_wise"): PublishedResult(
        accuracies=[92.2, 99.1, 91.0, 99.8, 90.2, 96.0, 93.7, 98.3, 97.6, 95.5],
        average=95.3,
        deviation=3.2,
        log2_c=[7, 6, 7, 6, 8, 7, 8, 7, 7, 7],
        mean_ln_c=4.85,
        ln_c_deviation=0.46,
    ),
    ("sviro", "dino_vits8", "domain_wise"): PublishedResult(
        accuracies=[96.1, 95.9, 95.9, 97.1, 95.8, 96.4, 93.3, 97.9, 95.7, 81.4],
        average=94.5,
        deviation=4.5,
        log2_c=[-3, -1, -2, -1, -1, -1, -2, -2, -2, -2],
        mean_ln_c=-1.18,
        ln_c_deviation=0.47,
    ),
    ("sviro", "dino_vits8", "instance_wise"): PublishedResult(
        accuracies=[91.4, 96.9, 95.2, 99.6, 96.6, 83.8, 84.3, 98.9, 81.0, 85.1],
        average=91.3,
        deviation=6.7,
        log2_c=[10, 7, 9, 8, 10, 6, 9, 7, 9, 7],
        mean_ln_c=5.68,
        ln_c_deviation=0.97,
    ),
    ("terra_incognita", "dino_vitb8", "domain_wise"): PublishedResult(
        accuracies=[44.4, 45.7, 51.6, 39.9],
        average=45.4,
        deviation=4.1,
        log2_c=[-2, 0, 0, 1],
        mean_ln_c=-0.17,
        ln_c_deviation=0.87,
    ),
    ("terra_incognita", "dino_vitb8", "instance_wise"): PublishedResult(
        accuracies=[47.2, 39.1, 36.6, 32.4],
        average=38.8,
        deviation=5.4,
        log2_c=[8, 7, 8, 8],
        mean_ln_c=5.37,
        ln_c_deviation=0.35,
    ),
    ("terra_incognita", "dino_vits8", "domain_wise"): PublishedResult(
        accuracies=[37.5, 23.1, 48.0, 39.8],
        average=37.1,
        deviation=9.0,
        log2_c=[-3, 0, 1, 2],
        mean_ln_c=0.00,
        ln_c_deviation=1.50,
    ),
    ("terra_incognita", "dino_vits8", "instance_wise"): PublishedResult(
        accuracies=[40.7, 15.7, 43.8, 32.2],
        average=33.1,
        deviation=10.9,
        log2_c=[8, 6, 7, 7],
        mean_ln_c=4.85,
        ln_c_deviation=0.57,
    ),
}
"""The results are keyed by dataset, backbone and selection rule."""


def name_in_paper(dataset: str) -> str:
    """Return the key in `DATASETS` that a dataset is compared with, if it is in the paper."""
    return SAMPLE_OF.get(dataset, dataset)


def results_on(dataset: str, rule: str) -> dict[str, PublishedResult]:
    """Return the paper's results for one dataset and selection rule, keyed by backbone."""
    return {
        backbone: result
        for (paper_dataset, backbone, paper_rule), result in RESULTS.items()
        if paper_dataset == name_in_paper(dataset) and paper_rule == rule
    }
