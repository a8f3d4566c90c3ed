"""Fit heads and gates on the shipped networks, measure them, and pack the built-in bundles."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from leafwatch import drawn
from leafwatch.arrays import Floats
from leafwatch.batch import run_all
from leafwatch.bundle import Bundle
from leafwatch.bundle.known_answer import with_known_answer
from leafwatch.bundle.manifest import Card, Manifest
from leafwatch.pipeline.network import Network, decode_matrix, encode_matrix
from leafwatch_converter.builtin import catalogue
from leafwatch_converter.builtin.catalogue import CATALOGUE
from leafwatch_converter.builtin.features import Table, feature_table
from leafwatch_converter.builtin.networks import RECIPES, build_network, sets_for
from leafwatch_converter.builtin.sets import SPECIES, UNSPOTTED, PublicSets
from leafwatch_converter.evaluation import evaluate
from leafwatch_converter.folders import read_folder
from leafwatch_converter.heads.examples import NO_PLANT, OTHER_PLANT, Examples
from leafwatch_converter.heads.focus import fit_focus
from leafwatch_converter.heads.gate import fit_gate, least_likeness
from leafwatch_converter.heads.linear import fit_linear, fit_temperature, logits_of
from leafwatch_converter.network.examples import UNKNOWN
from leafwatch_converter.network.leafnet import INPUT
from leafwatch_converter.network.scenes import Scenes
from leafwatch_converter.weather import vary

_FRUIT = SPECIES.index("pomegranate-fruit") + 1
_SCENES = {"open": 4000, "orchard": 7000}
_BORROWED_WEIGHT = 0.3


def build_bundles(network_name: str, data: Path, cache: Path) -> Iterator[Bundle]:
    """Every catalogued model that stands on this network, without its measured figures."""
    content = build_network(network_name, data, cache)
    network, sets = Network(content, INPUT), sets_for(network_name, data, cache)
    corpus = sets.corpus("train", RECIPES[network_name].shares)
    table = feature_table(network, corpus, _SCENES[network_name], cache / f"{network_name}.npy")
    focus = fit_focus(network, Scenes(corpus, seed=3).sharp(3000))
    for name, entry in CATALOGUE.items():
        if entry.network == network_name:
            yield pack(name, {"network": content, "focus": focus}, table, sets)


def pack(name: str, parts: dict[str, bytes], table: Table, sets: PublicSets) -> Bundle:
    entry = CATALOGUE[name]
    is_fruit = name == "pomegranate-fruit"
    plants = (table["species"] > 0) & ((table["species"] == _FRUIT) == is_fruit)
    labels: tuple[str, ...]
    if name == "demo":
        labels, own_rows = drawn.LABELS, np.zeros(len(table), bool)
        own = _drawn_examples(Network(parts["network"], INPUT))
    elif name == "any":
        labels, own_rows = ("diseased", "healthy"), plants
        known = table[plants & (table["diseased"] != UNKNOWN)]
        own = Examples.of(known["features"], (known["diseased"] < 0.5).astype(np.int64))
    else:
        labels, own_rows = tuple(sets.labels(name)), table["species"] == SPECIES.index(name) + 1
        known = table[own_rows & (table["label"] != UNKNOWN)]
        own = Examples.of(known["features"], known["label"])
    head = fit_linear(own.features, own.kinds, len(labels), penalty=entry.penalty)
    if name == "mango":
        unnamed = table[
            plants & (table["diseased"] != UNKNOWN) & ~(own_rows & (table["label"] != UNKNOWN))
        ]
        head = _with_borrowed_health(head, own, unnamed, labels.index("healthy"), entry.penalty)
    others = Examples.of(
        table["features"][~own_rows], np.where(plants[~own_rows], OTHER_PLANT, NO_PLANT)
    )
    gate = fit_gate(own + others, penalty=0.01)
    manifest = Manifest(
        name=name,
        crop=name,
        subject="fruit" if is_fruit else "leaf",
        labels=labels,
        healthy="healthy",
        unmeasured=tuple(sorted(UNSPOTTED.intersection(labels))),
        close_up_only=tuple(label for label in labels if label == "cutting_weevil"),
        input=INPUT,
        thresholds=msgspec.structs.replace(
            entry.thresholds, likeness=least_likeness(gate, own.features)
        ),
        card=Card(
            summary=entry.summary,
            terms=catalogue.TERMS[entry.network],
            credits=catalogue.CREDITS[entry.network],
            blind_spots=(*entry.blind_spots, *catalogue.BLIND_SPOTS),
            notes=(
                "Masks that people did not draw were model-labelled; no figure rests on those.",
            ),
        ),
    )
    fitted = {
        "gate": gate.to_bytes(),
        "head": encode_matrix(head),
        "examples": (own + others).to_bytes(),
    }
    bundle = Bundle.pack(manifest, parts | fitted)
    return with_known_answer(_calibrated(bundle, sets) if name in SPECIES else bundle)


def with_figures(bundle: Bundle, data: Path) -> Bundle:
    measured: dict[str, str] = {}
    for folder in CATALOGUE[bundle.manifest.name].measured_on:
        measured |= evaluate(read_folder(data / folder), bundle).figures(folder)
    return bundle.changed(card=msgspec.structs.replace(bundle.manifest.card, measured=measured))


def _with_borrowed_health(
    head: Floats, own: Examples, unnamed: Table, healthy: int, penalty: float
) -> Floats:
    """Refit with other crops' leaves, which show on the tree what health and damage look like."""
    logits = logits_of(head, unnamed["features"])
    logits[:, healthy] = -np.inf
    both = own + Examples.of(
        unnamed["features"], np.where(unnamed["diseased"] < 0.5, healthy, logits.argmax(axis=1))
    )
    weights = np.repeat(np.array([1, _BORROWED_WEIGHT], np.float32), [len(own.kinds), len(unnamed)])
    return fit_linear(both.features, both.kinds, len(head), penalty=penalty, weights=weights)


def _calibrated(bundle: Bundle, sets: PublicSets) -> Bundle:
    photos = sets.photos(bundle.manifest.name, "val")
    features = np.stack(
        list(run_all(bundle, lambda model, photo: model.leaf_view(photo).features, photos))
    )
    classes = np.array([bundle.manifest.labels.index(photo.parent.name) for photo in photos])
    head = decode_matrix(bundle.part("head"), features.shape[1])
    temperature, _ = fit_temperature(logits_of(head, features), classes)
    temperature = max(temperature, CATALOGUE[bundle.manifest.name].least_temperature)
    return bundle.changed({"head": encode_matrix(head / np.float32(temperature))})


def _drawn_examples(network: Network) -> Examples:
    rng = np.random.default_rng(0)
    features, kinds = [], []
    for seed in range(10_000, 10_240):  # the demo and the tests draw from low seeds
        kind = seed % len(drawn.LABELS)
        pixels = drawn.draw_leaf(
            seed, drawn.LABELS[kind], rng.uniform(0.1, 1), side=int(rng.choice([256, 320, 512]))
        ).pixels
        features += [
            network.look(view).features for view in (pixels, vary(pixels, rng), vary(pixels, rng))
        ]
        kinds += [kind] * 3
    return Examples(np.stack(features), np.array(kinds))
