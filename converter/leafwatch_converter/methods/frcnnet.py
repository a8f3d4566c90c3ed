"""Train `frcnnet`: the segmenter, then CCA, NCA and the best of ten classifiers."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

import cv2
import msgspec
import numpy as np
import torch

from leafwatch.arrays import Pixels
from leafwatch.bundle import Bundle
from leafwatch.methods.description import SIDE, Calibrated
from leafwatch.methods.frcnnet import FEATURE_SETS, describe, enhance
from leafwatch.methods.networks import PictureNetwork
from leafwatch.photos import Photo, resize
from leafwatch.pipeline.masks import LESION
from leafwatch_converter.folders import read_mask
from leafwatch_converter.job import Job
from leafwatch_converter.methods.bundling import packed, table_of, views
from leafwatch_converter.methods.learners.classifiers import classifier
from leafwatch_converter.methods.learners.fusion import fuse_and_halve
from leafwatch_converter.methods.learners.selection import choose
from leafwatch_converter.methods.networks.fitting import OnBytes, as_batch, descend, turned
from leafwatch_converter.methods.networks.frcnnet import STRIDE, FrCNnet

Classifier = Literal[
    "linear-discriminant",
    "linear-svm",
    "quadratic-svm",
    "cubic-svm",
    "fine-knn",
    "medium-knn",
    "cubic-knn",
    "weighted-knn",
    "subspace-discriminant",
    "subspace-knn",
]

_BATCH = 12
_LESION_WEIGHT = 1.5
_SHARE_ON_LESIONS = 0.5


class Options(msgspec.Struct, frozen=True):
    classifier: Literal["best", Classifier] = "best"
    side: Annotated[int, msgspec.Meta(ge=32, le=SIDE, multiple_of=2 * STRIDE)] = 128
    steps: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 300


def train(job: Job, options: Options) -> Bundle:
    torch.manual_seed(0)
    network = OnBytes(FrCNnet(), options.side)
    batches = _patches(list(_examples(job, options.side)), options.side // 2)
    optimiser = torch.optim.AdamW(network.parameters(), 0.005)
    descend(network, optimiser, batches, options.steps, torch.tensor([1, _LESION_WEIGHT]))
    content = network.to_tflite()

    segmenter = PictureNetwork(content)
    table = table_of(job, [describe(view, segmenter).features for view in views(job)])
    names = get_args(Classifier) if options.classifier == "best" else [options.classifier]
    choice = choose(
        table,
        {name: classifier(name) for name in names},
        lambda rows: fuse_and_halve(rows, FEATURE_SETS),
    )
    return packed(
        job,
        "frcnnet",
        {"frcnnet": content, "classifier": choice.content},
        Calibrated(temperature=choice.temperature),
        [_masks_note(job, options), choice.note],
        extras=("methods",),
    )


def _examples(job: Job, side: int) -> Iterator[Pixels]:
    """Each enhanced photo with a fourth channel that is 1 on lesions."""
    for photo, view in zip(job.photos, views(job), strict=True):
        pixels, lesions = view.pixels, view.masks.at_size(SIDE, SIDE) == LESION
        if photo.mask:  # drawn on the whole photo, which a view may have cropped
            whole = Photo(photo.path)
            pixels = whole.crop(whole.box, SIDE)
            lesions = read_mask(photo.mask, (whole.width, whole.height)) == LESION
        elif photo.label == job.healthy:
            lesions[:] = False
        cover = cv2.resize(lesions * np.uint8(255), (side, side), interpolation=cv2.INTER_AREA)
        yield np.dstack([resize(enhance(pixels)["enhanced"], side, side), cover > 127])


def _patches(examples: list[Pixels], size: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Endless batches of turned and flipped patches. Lesions are rare, so many are sought out."""
    rng = np.random.default_rng(0)
    spotted = [example for example in examples if example[..., 3].any()]

    def patch() -> Pixels:
        if spotted and rng.random() < _SHARE_ON_LESIONS:
            example = spotted[rng.integers(len(spotted))]
            corner = rng.choice(np.argwhere(example[..., 3])) - rng.integers(size, size=2)
        else:
            example = examples[rng.integers(len(examples))]
            corner = rng.integers(len(example) - size + 1, size=2)
        top, left = np.clip(corner, 0, len(example) - size)
        return turned(example[top : top + size, left : left + size], rng)

    while True:
        batch = as_batch([patch() for _ in range(_BATCH)])
        yield batch[..., :3], batch[..., 3].long()


def _masks_note(job: Job, options: Options) -> str:
    given = sum(photo.mask is not None for photo in job.photos)
    sources = [f"{given} masks from the folder"] if given else []
    if missing := len(job.photos) - given:
        sources.append(f"{missing} model-labelled masks from the model {job.base.manifest.name}")
    return f"FrCNnet was trained at {options.side} pixels on {' and '.join(sources)}."
