"""Train `sidnet-bgwo`: SidNet, then entropy ranking, grey wolves and the best SVM or k-NN."""

from typing import Annotated, Literal, get_args

import msgspec
import numpy as np
import torch

from leafwatch.arrays import Pixels
from leafwatch.bundle import Bundle
from leafwatch.methods.description import Calibrated
from leafwatch.methods.sidnet_bgwo import features_of, networks_in, prepare
from leafwatch.photos import resize
from leafwatch_converter.job import Job
from leafwatch_converter.methods.bundling import classes_of, packed, table_of, views
from leafwatch_converter.methods.learners.classifiers import classifier
from leafwatch_converter.methods.learners.ranking import rank_and_fuse
from leafwatch_converter.methods.learners.selection import choose
from leafwatch_converter.methods.learners.table import Reduction, Table
from leafwatch_converter.methods.learners.wolves import select_features
from leafwatch_converter.methods.networks.fitting import OnBytes, fit_classes
from leafwatch_converter.methods.networks.sidnet import SidNet
from leafwatch_converter.methods.networks.weights import feature_network

Classifier = Literal[
    "linear-svm",
    "quadratic-svm",
    "cubic-svm",
    "fine-gaussian-svm",
    "medium-gaussian-svm",
    "coarse-gaussian-svm",
    "fine-knn",
    "medium-knn",
    "coarse-knn",
    "cosine-knn",
    "cubic-knn",
    "weighted-knn",
]


class Options(msgspec.Struct, frozen=True):
    darknet: str = "timm:resnet18"
    alexnet: str = "timm:mobilenetv2_100"
    classifier: Literal["best", Classifier] = "best"
    folds: Annotated[int, msgspec.Meta(ge=2, le=10)] = 5
    ranked: Annotated[int, msgspec.Meta(ge=1)] = 500
    side: Annotated[int, msgspec.Meta(ge=16, le=227)] = 48
    epochs: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 8


def train(job: Job, options: Options) -> Bundle:
    parts: dict[str, bytes] = {}
    notes = []
    for role, source in (("darknet", options.darknet), ("alexnet", options.alexnet)):
        content, note = feature_network(role, source)
        parts |= {role: content} if content else {}
        notes.append(note)
    pictures = np.stack([prepare(view) for view in views(job)])
    parts["sidnet"] = _train_sidnet(job, pictures, options)
    notes.append(f"SidNet was trained from scratch on these photos, at {options.side} pixels.")

    networks = networks_in(parts)
    found = [features_of(flipped, networks) for each in pictures for flipped in _flips(each)]
    sizes = [len(features) for features in found[0].values()]
    table = table_of(job, [np.concatenate(list(each.values())) for each in found], options.folds)

    def select(rows: Table) -> Reduction:
        ranked = rank_and_fuse(rows.features, sizes, options.ranked)
        kept = select_features(Reduction.standardising(rows, ranked).of(rows))
        return Reduction.standardising(rows, ranked[kept])

    names = get_args(Classifier) if options.classifier == "best" else [options.classifier]
    choice = choose(table, {name: classifier(name) for name in names}, select)
    return packed(
        job,
        "sidnet-bgwo",
        parts | {"classifier": choice.content},
        Calibrated(temperature=choice.temperature),
        [*notes, choice.note],
    )


def _flips(pixels: Pixels) -> list[Pixels]:
    return [np.ascontiguousarray(each) for each in (pixels, pixels[:, ::-1], pixels[::-1])]


def _train_sidnet(job: Job, pictures: Pixels, options: Options) -> bytes:
    """SidNet without its last layer, which only serves to train it."""

    def varied(pixels: Pixels, rng: np.random.Generator) -> Pixels:
        return _flips(resize(pixels, options.side, options.side))[rng.integers(3)]

    torch.manual_seed(0)
    layers = SidNet(len(job.labels))
    network = OnBytes(layers, options.side)
    optimiser = torch.optim.SGD(network.parameters(), 0.02, 0.9, weight_decay=5e-4)
    fit_classes(network, optimiser, pictures, classes_of(job), varied, options.epochs)
    return OnBytes(layers.features, options.side).to_tflite()
