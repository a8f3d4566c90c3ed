"""Last fits on a trained network: where lesions begin, and how many leaves are in view."""

import cv2
import numpy as np
import torch
from sklearn.linear_model import RidgeCV

from leafwatch.photos import resize
from leafwatch.pipeline.network import Network
from leafwatch_converter.network.examples import Example
from leafwatch_converter.network.leafnet import CONTEXT, SIDE, LeafNet, normalise
from leafwatch_converter.network.scenes import Scenes

_EACH_KIND = 700


@torch.no_grad()
def centre_lesions(network: LeafNet, drawn_sets: list[list[Example]]) -> None:
    """Shift the lesion logit to where it overlaps best with masks that people drew."""
    shifts = np.linspace(-1.5, 1.5, 13, dtype=np.float32)
    overlaps = []
    for examples in drawn_sets:
        both, either = np.zeros((2, len(shifts)))
        for example in examples:
            assert example.lesions is not None
            picture = torch.from_numpy(resize(example.pixels, SIDE, SIDE)[None])
            logits = network(normalise(picture)).masks[0, 1].numpy()
            found = cv2.resize(logits, example.lesions.shape[::-1]) > -shifts[:, None, None]
            both += (found & (example.lesions > 0)).sum(axis=(1, 2))
            either += (found | (example.lesions > 0)).sum(axis=(1, 2))
        overlaps.append(both / either)
    best = int(np.mean(overlaps, axis=0).argmax())
    print(f"lesion logit shifted by {shifts[best]}; validation IoU {np.array(overlaps)[:, best]}")
    network.get_parameter("at_4.4.bias")[1] += float(shifts[best])


@torch.no_grad()
def refit_crowding(network: LeafNet, in_int8: Network, scenes: Scenes) -> None:
    """Wide views are rare in training, which leaves their count of leaves too low."""
    kinds = scenes.crowd, scenes.branch, scenes.leaf, scenes.draw
    drawn = [draw() for draw in kinds for _ in range(_EACH_KIND)]
    context = [in_int8.look(scene.canvas.pixels).features[:CONTEXT] for scene in drawn]
    line = RidgeCV(np.logspace(-2, 3, 11)).fit(context, [s.crowding for s in drawn])
    network.crowding.weight[0] = torch.from_numpy(line.coef_)
    network.crowding.bias[0] = float(line.intercept_)
