import numpy as np
import torch
from scipy.special import expit

from leafwatch.bundle import find_bundle
from leafwatch.drawn import draw_leaf
from leafwatch.pipeline.network import Network
from leafwatch_converter.network.canvas import LEAF, LESION
from leafwatch_converter.network.examples import Corpus, Example
from leafwatch_converter.network.leafnet import INPUT, normalise
from leafwatch_converter.network.norms import unfold
from leafwatch_converter.network.restore import restore
from leafwatch_converter.network.scenes import Scenes

PIXELS = draw_leaf(1, "blight", side=256).pixels
BATCH = normalise(torch.from_numpy(PIXELS[None]))


def test_a_restored_network_says_what_its_int8_file_says():
    content = find_bundle("any").part("network")
    view = Network(content, INPUT).look(PIXELS)
    with torch.no_grad():
        outputs = restore(content)(BATCH)
    features = torch.cat([outputs.context, outputs.spots], dim=1)[0].numpy()
    assert np.corrcoef(features, view.features)[0, 1] > 0.98
    # As probabilities: int8 clips the logits that are far below zero.
    for restored, stored in zip(
        outputs.masks[0], (view.masks.leaf, view.masks.lesion), strict=True
    ):
        assert np.corrcoef(restored.sigmoid().ravel(), expit(stored).ravel())[0, 1] > 0.98


def test_batch_norm_goes_in_and_comes_out_without_changing_the_network():
    network = restore(find_bundle("any").part("network"))
    with torch.no_grad():
        before = network(BATCH)
        fold = unfold(network, fresh=())
        during = network.eval()(BATCH)
        fold()
        after = network(BATCH)
    for outputs in (during, after):
        assert torch.allclose(outputs.context, before.context, atol=0.01)
        assert torch.allclose(outputs.masks, before.masks, atol=0.01)


def test_masks_follow_the_leaf_through_every_kind_of_scene():
    pixels = np.full((200, 300, 3), (0, 0, 220), np.uint8)
    pixels[40:160, 50:250] = 0, 200, 0
    pixels[70:130, 90:170] = 220, 0, 0
    leaf, lesions = (
        (inside * 255).astype(np.uint8) for inside in (pixels[..., 2] == 0, pixels[..., 0] > 0)
    )
    example = Example(pixels, 1, 0, 1, leaf, lesions, cut_out=True, lesions_exact=True)
    scenes = Scenes(Corpus([[example]], [1], [0, 1], [], []), seed=0)
    for _ in range(30):
        canvas = scenes.leaf().canvas
        strongest = canvas.pixels.argmax(axis=2)
        lesion = canvas.targets[..., LESION] > 127
        assert (strongest[lesion] != 0).sum() <= 0.1 * lesion.sum()
        assert (strongest[(canvas.targets[..., LEAF] > 127) & ~lesion] == 1).mean() > 0.9
