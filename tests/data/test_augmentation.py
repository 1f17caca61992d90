"""Fine-tuning's input against DomainBed's transforms, as torchvision has them."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torchvision import transforms
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from dgflow.backbones.augmentation import AugmentationSampler, augment, croppable_region
from dgflow.backbones.loading import Images, PixelStore
from dgflow.data.images import decode
from dgflow.gpu_check.images_speed import domainbed_steps
from dgflow.gpu_check.samples import photo

CPU = torch.device("cpu")
ADJUST = [
    getattr(functional, f"adjust_{n}") for n in ("brightness", "contrast", "saturation", "hue")
]


def images_of(files, size, workers=0, cache_bytes=1e9):
    return Images(files.__getitem__, torch.zeros(len(files)), size, CPU, workers, cache_bytes)


@pytest.mark.parametrize("size", [(227, 227), (1024, 750), (300, 520)])
def test_the_draws_have_domainbeds_distribution(size):
    """Against the older transforms, which DomainBed calls, and with other random numbers."""
    sampler, count, blank = AugmentationSampler(1), 3000, torch.empty(1, *size[::-1])
    drawn = [sampler.sample(*size) for _ in range(count)]
    torch.manual_seed(2)
    jitter = transforms.ColorJitter(0.3, 0.3, 0.3, 0.3)
    for_colours = jitter.brightness, jitter.contrast, jitter.saturation, jitter.hue
    theirs = [
        [
            *transforms.RandomResizedCrop.get_params(blank, (0.7, 1), (3 / 4, 4 / 3)),
            *jitter.get_params(*for_colours)[1:],
        ]
        for _ in range(count)
    ]
    ours = [[d.crop.top, d.crop.left, d.crop.height, d.crop.width, *d.amounts] for d in drawn]
    assert ks_2samp(ours, theirs).pvalue.min() > 0.001
    assert np.mean([d.is_flipped for d in drawn]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([d.is_grey for d in drawn]) == pytest.approx(0.1, abs=0.02)
    orders = Counter(tuple(d.order) for d in drawn)
    assert list(orders.values()) == pytest.approx([count / 24] * 24, rel=0.35)


def test_a_batch_is_changed_as_torchvision_changes_each_of_its_images():
    generator, sampler = torch.Generator().manual_seed(0), AugmentationSampler(0)
    pixels = torch.randint(256, (100, 9, 11, 3), generator=generator, dtype=torch.uint8)
    pixels[:, :3] = pixels[:, :3, :, :1]  # Grey has no hue.
    drawn = [sampler.sample(11, 9) for _ in pixels]
    for found, image, augmentation in zip(augment(pixels, drawn, 16), pixels, drawn, strict=True):
        left, top, width, height = augmentation.crop
        image = functional.resized_crop(
            image.permute(2, 0, 1) / 255, top, left, height, width, [16, 16]
        )
        image = image.flip(2) if augmentation.is_flipped else image
        for change in augmentation.order:
            image = ADJUST[change](image, augmentation.amounts[change])
        image = functional.rgb_to_grayscale(image, 3) if augmentation.is_grey else image
        torch.testing.assert_close(found, image, rtol=0, atol=5e-4)


@pytest.mark.parametrize("shape", [(64, 64), (400, 300), (40, 30), (900, 100), (110, 200)])
def test_a_seed_gives_the_images_that_the_transforms_give_from_the_file(shape):
    files = [photo(seed, shape) for seed in range(20)]
    (ours,) = images_of(files, 64).load([(np.arange(20), 2**61 + 5)])
    torch.manual_seed(2**61 + 5)
    steps = v2.Compose([*domainbed_steps(64), v2.PILToTensor()])
    theirs = torch.stack([steps(decode(file)) for file in files])
    # Pillow rounds down to whole levels at each step, and the hue to 256 of them.
    assert (255 * ours - theirs).abs().mean(dim=(1, 2, 3)).max() < 3.5


def test_every_crop_falls_in_the_part_of_an_image_that_is_kept():
    sampler = AugmentationSampler(0)
    for size in [(w, h) for w in (1, 2, 7, 100) for h in range(1, 220, 3)]:
        part = croppable_region(*size)
        for crop in (sampler.sample(*size).crop for _ in range(20)):
            assert part.left <= crop.left <= part.left + part.width - crop.width
            assert part.top <= crop.top <= part.top + part.height - crop.height


def test_an_image_is_decoded_once_and_neither_workers_nor_cache_change_a_batch():
    files, reads = [photo(seed, (50, 40)) for seed in range(4)], Counter()
    requests = [(np.array([0, 1, 1, 3]), seed) for seed in (0, 1, None, 2, None)]
    counting = images_of(files, 16)
    counting.read = lambda row: reads.update([row]) or files[row]
    expected = list(counting.load(requests))
    assert reads == {0: 2, 1: 2, 3: 2}  # Once to train on, and once to score.
    assert not torch.equal(expected[0][1], expected[0][2])
    for workers, cache_bytes in ((3, 1e9), (0, 0), (2, 2000)):
        found = list(images_of(files, 16, workers, cache_bytes).load(requests))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_stored_images_share_a_few_blocks_and_stop_at_the_capacity(monkeypatch):
    monkeypatch.setattr("dgflow.backbones.loading.BLOCK_BYTES", 100)
    rng, store = np.random.default_rng(0), PixelStore(capacity=300)
    images = [rng.integers(0, 256, (rows, 4, 3), np.uint8) for rows in (3, 4, 2, 10, 7, 6)]
    *kept, refused, last = map(store.add, images)
    assert refused is None
    for place, image in zip([*kept, last], images[:4] + images[5:], strict=True):
        np.testing.assert_array_equal(place.pixels(), image)
    assert kept[0].block is kept[1].block is not kept[2].block
