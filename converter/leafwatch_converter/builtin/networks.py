"""The two shipped networks: `open`, from openly licensed photos alone, and `orchard`, from all."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from leafwatch.bundle import find_bundle
from leafwatch.pipeline.masks import LESION
from leafwatch.pipeline.network import Network
from leafwatch_converter.builtin.sets import PublicSets
from leafwatch_converter.network import leafnet
from leafwatch_converter.network.calibrating import centre_lesions, refit_crowding
from leafwatch_converter.network.examples import Corpus, Example
from leafwatch_converter.network.export import export
from leafwatch_converter.network.fitting import fit
from leafwatch_converter.network.leafnet import INPUT
from leafwatch_converter.network.polishing import polish
from leafwatch_converter.network.scenes import Scenes

_POLISHING_STEPS = 4000
_DRAWN = "lesions-coffee", "lesions-field"


@dataclass(frozen=True)
class Recipe:
    shares: dict[str, float]
    """How often each set is drawn from."""
    steps: int
    rate: float


RECIPES = {
    "open": Recipe(
        {
            "lesions-coffee": 0.24,
            "lesions-field": 0.29,
            "guava": 0.22,
            "pomegranate-leaf": 0.05,
            "pomegranate-fruit": 0.2,
        },
        steps=4000,
        rate=0.6,
    ),
    "orchard": Recipe(
        {
            "apple": 0.5,
            "mango": 0.2,
            "guava": 0.09,
            "lesions-coffee": 0.08,
            "lesions-field": 0.08,
            "pomegranate-leaf": 0.01,
            "pomegranate-fruit": 0.01,
        },
        steps=10500,
        rate=0.8,
    ),
}


def sets_for(name: str, data: Path, cache: Path) -> PublicSets:
    return PublicSets(data, cache, open_only=name == "open")


def build_network(name: str, data: Path, cache: Path) -> bytes:
    """The int8 file. Each stage is kept in `cache`, and an interrupted one carries on."""
    recipe, weights, quantized = RECIPES[name], cache / f"{name}.pt", cache / f"{name}.tflite"
    if quantized.exists():
        return quantized.read_bytes()
    sets = sets_for(name, data, cache)
    corpus = sets.corpus("train", recipe.shares)
    if name != "open":
        corpus = _with_lesions(corpus, Network(find_bundle("any").part("network"), INPUT))
    if not weights.exists():
        torch.manual_seed(0)
        network = leafnet.pretrained()
        fit(
            network,
            corpus,
            steps=recipe.steps,
            rate=recipe.rate,
            fresh_decoder=True,
            checkpoint=cache / f"{name}.ckpt",
            report=lambda step, losses: print(
                name, step, {k: round(v, 3) for k, v in losses.items()}, flush=True
            ),
        )
        torch.save(network.state_dict(), weights)
    network, scenes = _load(weights), Scenes(corpus, seed=1)
    drawn = {
        split: [list(sets.examples(name, split)) for name in _DRAWN] for split in ("train", "val")
    }
    polish(network, drawn["train"], scenes, _POLISHING_STEPS)
    centre_lesions(network, drawn["val"])
    pictures = scenes.for_calibration()
    pictures += [scenes.branch().canvas.pixels for _ in range(8)]
    refit_crowding(network, Network(export(network, pictures), INPUT), scenes)
    quantized.write_bytes(export(network, pictures))
    return quantized.read_bytes()


def _load(weights: Path) -> leafnet.LeafNet:
    network = leafnet.LeafNet()
    network.load_state_dict(torch.load(weights))
    return network


def _with_lesions(corpus: Corpus, teacher: Network) -> Corpus:
    """Model-labelled lesion masks for diseased photos on which people drew none."""

    def labelled(example: Example) -> Example:
        if not example.spotted:
            return example
        height, width = example.pixels.shape[:2]
        lesions = teacher.look(example.pixels).masks.at_size(width, height) == LESION
        return (
            replace(example, lesions=lesions.astype(np.uint8) * 255) if lesions.any() else example
        )

    return replace(
        corpus, groups=[[labelled(example) for example in group] for group in corpus.groups]
    )
