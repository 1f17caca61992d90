"""`dgflow compare` from nothing, on two cores. The photos are PACS's, enlarged and varied."""

import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from PIL import Image

from benchmarks.harness import RealData, Rows, timed

COLUMNS = ("Photos", "Size", "Minutes")
PHOTOS, SIZE = 2500, (640, 480)


def run(real: RealData) -> Rows:
    sample = sorted((real / "pacs_sample").glob("*/*/*"))
    with tempfile.TemporaryDirectory() as name:
        for index, file in enumerate(islice(cycle(sample), PHOTOS)):
            target = Path(name, "photos", *file.parts[-3:-1], f"{index}.jpg")
            target.parent.mkdir(parents=True, exist_ok=True)
            image = Image.open(file).convert("RGB").rotate(3 * (index // len(sample)))
            image.resize(SIZE).save(target, quality=90)
        command = [sys.executable, "-m", "dgflow", "compare", "photos", "--cores", "2"]
        seconds, _ = timed(
            partial(subprocess.run, command, cwd=name, check=True, capture_output=True)
        )
    yield [f"{PHOTOS:,}", "{} × {}".format(*SIZE), f"{seconds / 60:.1f}"]
