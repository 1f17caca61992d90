"""`dgflow compare` in an empty folder, on two cores, with enlarged and rotated images of PACS."""

import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.harness import RealData, Rows, dgflow_command, measure

COLUMNS = ("Photos", "Size", "Minutes")
N_PHOTOS = 2500
WIDTH = 640
HEIGHT = 480
DEGREES_PER_REPEAT = 3


def run(test_data: RealData) -> Rows:
    """Yield the time of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        write_photos(test_data.pacs_images(), Path(folder, "photos"))
        measurement = measure(dgflow_command("compare", "photos", "--cores", "2"), Path(folder))
    yield [f"{N_PHOTOS:,}", f"{WIDTH} × {HEIGHT}", f"{measurement.seconds / 60:.1f}"]


def write_photos(originals: list[Path], folder: Path) -> None:
    """Write `N_PHOTOS` distinct photos, by rotating the originals further at each repeat."""
    for number in range(N_PHOTOS):
        repeat, index = divmod(number, len(originals))
        original = originals[index]
        domain, label, _ = original.parts[-3:]
        target = folder / domain / label / f"{number}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        image = Image.open(original).convert("RGB").rotate(DEGREES_PER_REPEAT * repeat)
        image.resize((WIDTH, HEIGHT)).save(target, quality=90)
