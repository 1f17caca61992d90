"""The gallery of mistakes, on synthetic images with labels that are known to be wrong."""

import base64
import html
import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from helpers import config_for, encoded, experiment, packed, run_here

RED, BLUE = "<b>red & $x", "blue"
ENTRY = (
    r'<li><img alt="(.*?)" src="data:image/jpeg;base64,(.*?)"'
    r".*?<b>(.*?)</b> as <b>(.*?)</b>, ([\d.]+)%"
)


def test_it_shows_the_mislabelled_images_surest_first_and_only_so_many(project):
    colours = {}
    for domain, wrong in (("a", 26), ("b", 2), ("c", 1)):
        for n in range(60 + wrong):
            is_red, level = n % 2, 120 + n
            label = RED if is_red != (n >= 60) else BLUE
            colours[f"{domain}/{label}/{n}.png"] = (level * is_red, 0, level * (1 - is_red))
    files = {name: encoded(Image.new("RGB", (300, 150), rgb)) for name, rgb in colours.items()}
    Path("toy.zip").write_bytes(packed(files, "toy.zip"))
    study = experiment("compare", methods=["linear"], log2_c=[4])
    # Every domain has the same plain colours.
    dataset = {"path": "toy.zip", "duplicates": "allow"}
    run_here(config_for(dataset, study, backbones={"raw": {"image_size": 2}}), "report")

    page = Path("results/report.html").read_text()
    shown = [list(map(html.unescape, entry)) for entry in re.findall(ENTRY, page, re.DOTALL)]
    assert [name[0] for name, *_ in sorted(shown)] == [*"a" * 21, *"bbc"] and RED not in page
    for name, jpeg, label, predicted, _ in shown:
        assert int(Path(name).stem) >= 60 and {label, predicted} == {RED, BLUE} and label in name
        picture = Image.open(io.BytesIO(base64.b64decode(jpeg)))
        assert picture.size == (128, 64)
        np.testing.assert_allclose(picture.getpixel((9, 9)), colours[name], atol=4)
    sureness = [float(entry[-1]) for entry in shown]
    assert sureness == sorted(sureness, reverse=True)
