"""The complexity paper's Tables 1 to 7: accuracies (%) by domain, their average, and mean ln C."""

DOMAINS = {
    "rotated_mnist": ["0", "15", "30", "45", "60", "75"],
    "pacs": ["art_painting", "cartoon", "photo", "sketch"],
    "vlcs": ["Caltech101", "LabelMe", "SUN09", "VOC2007"],
    "office_home": ["Art", "Clipart", "Product", "Real World"],
    "sviro": ["aclass", "escape", "hilux", "i3", "lexus", "tesla", "tiguan", "tucson", "x5", "zoe"],
    "terra_incognita": ["location_100", "location_38", "location_43", "location_46"],
}
ACCURACIES: dict[tuple[str, str, str], tuple[list[float], float, float]] = {
    ("rotated_mnist", "raw", "domain_wise"): ([57.7, 78.5, 79.9, 78.3, 76.9, 58.6], 71.6, 4.97),
    ("rotated_mnist", "raw", "instance_wise"): ([58.2, 77.4, 78.8, 78.3, 76.5, 57.9], 71.2, 6.82),
    ("pacs", "dino_vitb8", "domain_wise"): ([87.7, 67.6, 97.1, 44.6], 74.3, -1.73),
    ("pacs", "dino_vitb8", "instance_wise"): ([86.6, 62.0, 89.1, 44.5], 70.6, 1.56),
    ("pacs", "dino_vits8", "domain_wise"): ([86.4, 66.6, 94.8, 44.1], 73.0, -1.91),
    ("pacs", "dino_vits8", "instance_wise"): ([86.7, 67.6, 85.8, 46.4], 71.6, 1.04),
    ("vlcs", "dino_vitb8", "domain_wise"): ([97.2, 64.8, 78.7, 81.1], 80.4, -1.04),
    ("vlcs", "dino_vitb8", "instance_wise"): ([97.7, 64.8, 78.5, 81.1], 80.5, -0.87),
    ("vlcs", "dino_vits8", "domain_wise"): ([95.9, 64.8, 78.5, 82.3], 80.4, -1.91),
    ("vlcs", "dino_vits8", "instance_wise"): ([95.9, 65.1, 78.9, 82.3], 80.6, -1.21),
    ("office_home", "dino_vitb8", "domain_wise"): ([74.8, 51.2, 83.2, 85.0], 73.6, -0.17),
    ("office_home", "dino_vitb8", "instance_wise"): ([73.0, 51.4, 83.3, 84.6], 73.1, 1.04),
    ("office_home", "dino_vits8", "domain_wise"): ([74.0, 49.6, 82.0, 83.4], 72.2, -0.69),
    ("office_home", "dino_vits8", "instance_wise"): ([72.6, 50.8, 82.4, 83.3], 72.3, 0.35),
    ("sviro", "dino_vitb8", "domain_wise"): (
        [97.9, 98.0, 96.7, 99.7, 95.9, 98.1, 94.2, 98.6, 97.5, 95.4],
        97.2,
        0.21,
    ),
    ("sviro", "dino_vitb8", "instance_wise"): (
        [92.2, 99.1, 91.0, 99.8, 90.2, 96.0, 93.7, 98.3, 97.6, 95.5],
        95.3,
        4.85,
    ),
    ("sviro", "dino_vits8", "domain_wise"): (
        [96.1, 95.9, 95.9, 97.1, 95.8, 96.4, 93.3, 97.9, 95.7, 81.4],
        94.5,
        -1.18,
    ),
    ("sviro", "dino_vits8", "instance_wise"): (
        [91.4, 96.9, 95.2, 99.6, 96.6, 83.8, 84.3, 98.9, 81.0, 85.1],
        91.3,
        5.68,
    ),
    ("terra_incognita", "dino_vitb8", "domain_wise"): ([44.4, 45.7, 51.6, 39.9], 45.4, -0.17),
    ("terra_incognita", "dino_vitb8", "instance_wise"): ([47.2, 39.1, 36.6, 32.4], 38.8, 5.37),
    ("terra_incognita", "dino_vits8", "domain_wise"): ([37.5, 23.1, 48.0, 39.8], 37.1, 0.00),
    ("terra_incognita", "dino_vits8", "instance_wise"): ([40.7, 15.7, 43.8, 32.2], 33.1, 4.85),
}
