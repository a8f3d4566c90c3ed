"""Last fits on a trained network: where lesions begin, and how many leaves are in view."""

import cv2
import numpy as np
import torch
from sklearn.linear_model import RidgeCV

from leafwatch.arrays import Pixels
from leafwatch.photos import resize
from leafwatch_converter.network.examples import Example
from leafwatch_converter.network.leafnet import SIDE, LeafNet, Outputs, normalise
from leafwatch_converter.network.scenes import Scenes

_CROWDS = 900


@torch.no_grad()
def centre_lesions(network: LeafNet, drawn_sets: list[list[Example]]) -> None:
    """Shift the lesion logit to where it overlaps best with masks that people drew."""
    shifts = np.linspace(-1.5, 1.5, 13, dtype=np.float32)
    overlaps = []
    for examples in drawn_sets:
        both, either = np.zeros((2, len(shifts)))
        for example in examples:
            assert example.lesions is not None
            logits = _run(network, example.pixels).masks[0, 1].numpy()
            found = cv2.resize(logits, example.lesions.shape[::-1]) > -shifts[:, None, None]
            both += (found & (example.lesions > 0)).sum(axis=(1, 2))
            either += (found | (example.lesions > 0)).sum(axis=(1, 2))
        overlaps.append(both / either)
    best = int(np.mean(overlaps, axis=0).argmax())
    print(f"lesion logit shifted by {shifts[best]}; validation IoU {np.array(overlaps)[:, best]}")
    network.get_parameter("at_4.4.bias")[1] += float(shifts[best])


@torch.no_grad()
def refit_crowding(network: LeafNet, scenes: Scenes) -> None:
    """Wide views are rare in training, which leaves their count of leaves at about half."""
    drawn = [draw() for draw in (scenes.crowd, scenes.draw) for _ in range(_CROWDS)]
    context = torch.cat([_run(network, scene.canvas.pixels).context for scene in drawn])
    line = RidgeCV(np.logspace(-2, 3, 11)).fit(context.numpy(), [s.crowding for s in drawn])
    network.crowding.weight[0] = torch.from_numpy(line.coef_)
    network.crowding.bias[0] = float(line.intercept_)


def _run(network: LeafNet, pixels: Pixels) -> Outputs:
    outputs: Outputs = network(normalise(torch.from_numpy(resize(pixels, SIDE, SIDE)[None])))
    return outputs
