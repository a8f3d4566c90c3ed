"""Train `kmeans-svm`: learn the healthy colour, then linear SVMs on the lesions' statistics."""

from dataclasses import replace

import msgspec
import numpy as np

from leafwatch.bundle import Bundle
from leafwatch.methods.kmeans_svm import Count, Settings, clusters_of, describe, leaf_colours
from leafwatch.methods.voting import Strategy, class_scores
from leafwatch_converter.job import Job
from leafwatch_converter.methods.bundling import packed, table_of, views
from leafwatch_converter.methods.learners.machines import linear_machines
from leafwatch_converter.methods.learners.selection import choose

_PENALTIES = (0.1, 1, 10)
_HEALTHY_WITHIN_REACH = 95
"""Percent of the healthy training leaves in which no cluster counts as a lesion."""


class Options(msgspec.Struct, frozen=True):
    clusters: Count = "3"
    strategy: Strategy = "one-vs-all"


def train(job: Job, options: Options) -> Bundle:
    settings = _with_healthy_colour(job, options)
    table = table_of(job, [describe(view, settings).features for view in views(job)])
    choice = choose(
        table,
        {f"linear SVMs with C = {c}": linear_machines(options.strategy, c) for c in _PENALTIES},
        to_scores=lambda margins: class_scores(margins, options.strategy),
    )
    return packed(
        job,
        "kmeans-svm",
        {"classifier": choice.content},
        msgspec.structs.replace(settings, temperature=choice.temperature),
        [f"Clusters: {options.clusters}. Strategy: {options.strategy}.", choice.note],
        extras=("methods",),
    )


def _with_healthy_colour(job: Job, options: Options) -> Settings:
    healthy = replace(job, photos=[photo for photo in job.photos if photo.label == job.healthy])
    leaves = [clusters_of(leaf_colours(view)[2], options.clusters) for view in views(healthy)]
    colour = np.median([centres[members].mean(axis=0) for centres, members in leaves], axis=0)
    furthest = [np.linalg.norm(centres - colour, axis=1).max() for centres, _ in leaves]
    return Settings(
        clusters=options.clusters,
        strategy=options.strategy,
        healthy_a=float(colour[0]),
        healthy_b=float(colour[1]),
        reach=float(np.percentile(furthest, _HEALTHY_WITHIN_REACH)),
    )
