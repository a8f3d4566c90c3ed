"""Damage healthy leaves and heal diseased ones, so that the damage is all that tells them apart."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from leafwatch.arrays import Floats, Pixels
from leafwatch.drawn import blotches
from leafwatch.photos import resize
from leafwatch_converter.network.canvas import LEAF, LESION, Canvas
from leafwatch_converter.network.examples import UNKNOWN, Example
from leafwatch_converter.network.leafnet import SIDE


@dataclass(frozen=True)
class Lesion:
    """A lesion with a margin of the leaf it grew on."""

    pixels: Pixels
    mask: Pixels
    leaf_colour: Floats


def collect(examples: Iterable[Example]) -> list[Lesion]:
    """Up to four whole lesions from each photo whose lesions people drew."""
    found = []
    for example in examples:
        if not example.lesions_exact or example.lesions is None:
            continue
        _, numbered, boxes, _ = cv2.connectedComponentsWithStats(example.lesions)
        for number in (np.argsort(-boxes[1:, 4]) + 1)[:4]:
            left, top, width, height, area = boxes[number]
            if area < 40 or min(left, top) < 5:
                continue
            box = np.s_[top - 5 : top + height + 5, left - 5 : left + width + 5]
            mask = (numbered[box] == number).astype(np.uint8) * np.uint8(255)
            if mask.shape == (height + 10, width + 10):
                colour = np.median(example.pixels[box][mask == 0], axis=0).astype(np.float32)
                found.append(Lesion(example.pixels[box], mask, colour))
    return found


def infect(canvas: Canvas, lesions: list[Lesion], rng: Generator) -> None:
    """Put one to a dozen lesions of one kind on the canvas's leaf, lit as the leaf is."""
    inside = (
        np.argwhere(
            cv2.erode(canvas.targets[::4, ::4, LEAF].copy(), np.ones((3, 3), np.uint8)) > 200
        )
        * 4
    )
    if not len(inside):
        return
    first = rng.integers(len(lesions))
    count = rng.choice([1, 1, 2, 3, 5, 12])
    typical = np.exp(rng.uniform(np.log(10), np.log(60 / count**0.4))) * min(
        1, (len(inside) / 600) ** 0.3
    )
    for row, column in inside[rng.integers(len(inside), size=count)]:
        lesion = lesions[(first + rng.integers(3)) % len(lesions)]
        width, height = np.maximum(6, typical * np.exp(rng.normal(0, 0.2, 2))).astype(int)
        top, left = (
            max(0, min(row - height // 2, SIDE - height)),
            max(0, min(column - width // 2, SIDE - width)),
        )
        box = np.s_[top : top + height, left : left + width]
        turns = int(rng.integers(4))
        patch, mask = (
            cv2.resize(
                np.rot90(layer, turns), (width, height), interpolation=cv2.INTER_AREA
            ).astype(np.float32)
            for layer in (lesion.pixels, lesion.mask)
        )
        on_leaf = canvas.targets[box][..., LEAF] > 127
        under = canvas.pixels[box].astype(np.float32)
        ratio = (under.mean(axis=(0, 1)) + 20) / (lesion.leaf_colour + 20)
        light = ratio.mean() ** 0.5 * ratio**0.25 / ratio.mean() ** 0.25
        cover = np.clip(cv2.GaussianBlur(mask, (0, 0), 0.5 + width / 40) / 170, 0, 1) * on_leaf
        cover = cover[..., None] * rng.uniform(0.65, 1)
        canvas.pixels[box] = np.clip(under + cover * (patch * light - under), 0, 255)
        canvas.targets[box][..., LESION] |= (mask * on_leaf).astype(np.uint8)


def healed(example: Example) -> Example | None:
    """The photo with its drawn lesions painted out; None where they are too large for that."""
    if not example.lesions_exact or example.lesions is None or example.leaf is None:
        return None
    wound = cv2.dilate(example.lesions, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (13, 13)))
    if np.count_nonzero(wound) > 0.22 * np.count_nonzero(example.leaf > 127):
        return None
    pixels = np.asarray(cv2.inpaint(example.pixels, wound, 3, cv2.INPAINT_TELEA), np.uint8)
    clean = np.zeros_like(example.lesions)
    return replace(
        example, pixels=pixels, lesions=clean, lesions_exact=False, diseased=0, taught=None
    )


def chewed(example: Example, rng: Generator) -> Example:
    """A healthy cut-out with ragged, brown-edged holes and bites, as insects leave them."""
    assert example.leaf is not None
    height, width = example.leaf.shape
    side = max(height, width)
    cells = int(rng.uniform(4, 16) * side / max(*cv2.boundingRect(example.leaf)[2:], 1))
    field = (blotches(rng, side, cells) + 0.2 * blotches(rng, side, 4 * cells))[:height, :width]
    level = np.quantile(field[example.leaf > 0], rng.uniform(0.82, 0.97))
    rim = np.clip((field - level) / rng.uniform(0.1, 0.35) + 1, 0, 1)[..., None]
    brown = np.array([120, 90, 55]) * rng.uniform(0.4, 1.5)
    pixels = (example.pixels + rim * (brown - example.pixels)).astype(np.uint8)
    leaf = example.leaf * (field < level)
    return replace(example, pixels=pixels, leaf=leaf, lesions=None, label=UNKNOWN, diseased=1)


def withered(example: Example, rng: Generator) -> Example:
    """A healthy cut-out as a dead leaf: brown, crinkled and rolled narrow. It is still a leaf."""
    assert example.leaf is not None
    height, width = example.leaf.shape
    side = max(height, width)
    creases = 1 + 0.18 * blotches(rng, side, 14) + 0.12 * blotches(rng, side, 70)
    brown = np.array([1.3, 1, 0.7]) ** rng.uniform(0.3, 1.5) * rng.uniform(0.4, 1.3)
    shade = example.pixels.mean(axis=2) * creases[:height, :width]
    pixels = np.clip(shade[..., None] * brown, 0, 255).astype(np.uint8)
    narrow = width, int(height * rng.uniform(0.3, 1))
    return replace(
        example,
        pixels=resize(pixels, *narrow),
        leaf=resize(example.leaf, *narrow),
        lesions=None,
        label=UNKNOWN,
        diseased=1,
    )


def coated(example: Example, rng: Generator) -> Example:
    """A healthy cut-out under patches of white powder or of soot, which sheen and shade are not."""
    height, width = example.pixels.shape[:2]
    side = max(height, width)
    patches = blotches(rng, side, int(rng.integers(6, 30))) + rng.uniform(-0.2, 0.7)
    grain = patches + 0.5 * blotches(rng, side, side // 3) + 0.3 * blotches(rng, side, side // 8)
    cover = np.clip(grain[:height, :width], 0, 1) * np.float32(rng.uniform(0.45, 0.9))
    coat = np.full_like(example.pixels, rng.choice([190, 190, 15]) + rng.integers(-10, 30))
    pixels = np.asarray(cv2.blendLinear(coat, example.pixels, cover, 1 - cover), np.uint8)
    return replace(example, pixels=pixels, lesions=None, label=UNKNOWN, diseased=1)
