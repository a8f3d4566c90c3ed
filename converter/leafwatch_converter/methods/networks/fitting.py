"""Fit a picture network by gradient descent, and export it as a node will call it."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from tqdm import tqdm

from leafwatch.arrays import Pixels
from leafwatch.errors import LeafwatchError
from leafwatch_converter.heads.linear import Indices
from leafwatch_converter.tflite.lowering import to_tflite

_BATCH = 16
_WARM_UP = 0.15
_LONGEST_GRADIENT = 2.0


class OnBytes(nn.Module):
    """A network fed with square pictures as they are stored: channels last, from 0 to 255."""

    def __init__(
        self,
        layers: nn.Module,
        side: int,
        mean: Sequence[float] = IMAGENET_DEFAULT_MEAN,
        deviation: Sequence[float] = IMAGENET_DEFAULT_STD,
    ) -> None:
        super().__init__()
        self.layers, self.side = layers, side
        self.mean, self.deviation = (nn.Buffer(255 * torch.tensor(v)) for v in (mean, deviation))

    def forward(self, pictures: Tensor) -> Tensor:
        outputs: Tensor = self.layers(((pictures - self.mean) / self.deviation).permute(0, 3, 1, 2))
        return outputs.movedim(1, -1)

    def to_tflite(self) -> bytes:
        return to_tflite(self, torch.zeros(1, self.side, self.side, 3))


def as_batch(pictures: Sequence[Pixels]) -> Tensor:
    return torch.from_numpy(np.stack(pictures).astype(np.float32))


def turned(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Perhaps mirrored, and turned by some quarters."""
    return np.ascontiguousarray(np.rot90(pixels[:: rng.choice([-1, 1])], int(rng.integers(4))))


def fit_classes(
    network: OnBytes,
    optimiser: torch.optim.Optimizer,
    pictures: Pixels,
    classes: Indices,
    varied: Callable[[Pixels, np.random.Generator], Pixels],
    epochs: int,
) -> None:
    """Train on variations of the pictures, with every class counting the same."""

    def batches() -> Iterator[tuple[Tensor, Tensor]]:
        rng = np.random.default_rng(0)
        while True:
            for rows in np.array_split(rng.permutation(len(classes)), per_epoch):
                batch = as_batch([varied(pictures[row], rng) for row in rows])
                yield batch, torch.from_numpy(classes[rows])

    per_epoch = math.ceil(len(classes) / _BATCH)
    weights = 1 / torch.from_numpy(np.bincount(classes))
    descend(network, optimiser, batches(), epochs * per_epoch, weights)


def descend(
    network: OnBytes,
    optimiser: torch.optim.Optimizer,
    batches: Iterator[tuple[Tensor, Tensor]],
    steps: int,
    class_weights: Tensor,
) -> None:
    """Minimise cross-entropy, of pictures or of pixels, at a rate that rises and then decays."""
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min(
            (step + 1) / (_WARM_UP * steps), (1 + math.cos(math.pi * step / steps)) / 2
        ),
    )
    network.train()
    for pictures, wanted in tqdm(islice(batches, steps), "training", steps, False, disable=None):
        scores = network(pictures).flatten(0, -2)
        loss = nn.functional.cross_entropy(scores, wanted.flatten(), class_weights)
        if not loss.isfinite():
            raise LeafwatchError("training diverged: the network's scores are not numbers")
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), _LONGEST_GRADIENT)
        optimiser.step()
        schedule.step()
    network.eval()
