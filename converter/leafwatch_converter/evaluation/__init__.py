"""Measure a bundle on labelled photos, through the node's own pipeline."""

from collections.abc import Sequence

from leafwatch.bundle import Bundle
from leafwatch_converter.evaluation.outcomes import judge_all
from leafwatch_converter.evaluation.report import Report, summarise
from leafwatch_converter.folders import LabelledPhoto

__all__ = ["Report", "evaluate"]


def evaluate(photos: Sequence[LabelledPhoto], bundle: Bundle) -> Report:
    return summarise(judge_all(photos, bundle), bundle)
