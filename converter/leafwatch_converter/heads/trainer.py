"""The default way to train: a small linear head on the base's network."""

import numpy as np

from leafwatch.arrays import Floats
from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import LinearHead
from leafwatch.errors import LeafwatchError
from leafwatch.pipeline.network import decode_matrix, encode_matrix
from leafwatch_converter.heads.examples import Examples
from leafwatch_converter.heads.gate import strangers
from leafwatch_converter.heads.linear import fit_linear, fit_temperature, logits_of
from leafwatch_converter.heads.views import features_of
from leafwatch_converter.job import Job
from leafwatch_converter.splits import fold_numbers

_PENALTIES = (0.3, 0.03, 0.003)
_CORRECTION_PENALTY = 0.05
_FOLDS = 4


def train_head(job: Job) -> Bundle:
    if job.options:
        raise LeafwatchError(
            f"the default method takes no options, and was given {', '.join(job.options)}"
        )
    views = features_of(job, job.photos, varied=True)
    counts = [len(rows) for rows in views]
    own = Examples(np.vstack(views), np.repeat([job.index(photo) for photo in job.photos], counts))
    if job.continues:
        kept = Examples.read(job.base)
        matrix = _corrected(
            job, own, np.repeat(np.reciprocal(counts, dtype=np.float32), counts), kept.subject
        )
    else:
        kept = strangers(job.base, own.features)
        as_taken = np.concatenate([np.arange(count) == 0 for count in counts])
        matrix = _from_scratch(
            own, len(job.labels), np.repeat(fold_numbers(job.photos, _FOLDS), counts), as_taken
        )
    parts = {
        role: None
        for role in job.base.parts
        if role not in ("network", "gate", "focus", "known_picture", "segmenter")
    }
    return job.base.changed(
        {**parts, "head": encode_matrix(matrix), "examples": (own + kept).to_bytes()},
        classifier=LinearHead(),
        extras=(),
    )


def _from_scratch(own: Examples, count: int, folds: np.ndarray, as_taken: np.ndarray) -> Floats:
    """Choose the penalty and the temperature by cross-validation, then fit on everything."""

    def validated(penalty: float) -> tuple[float, float, float]:
        logits = np.zeros((len(folds), count), np.float32)
        for fold in np.unique(folds):
            rest = own.where(folds != fold)
            matrix = fit_linear(rest.features, rest.kinds, count, penalty=penalty)
            logits[folds == fold] = logits_of(matrix, own.features[folds == fold])
        temperature, loss = fit_temperature(logits[as_taken], own.kinds[as_taken])
        return loss, penalty, temperature

    _, penalty, temperature = min(map(validated, _PENALTIES))
    return fit_linear(own.features, own.kinds, count, penalty=penalty) / np.float32(temperature)


def _corrected(job: Job, own: Examples, weights: Floats, replayed: Examples) -> Floats:
    """Move the base's head, which keeps its calibration; a new class starts out unlikely."""
    old = decode_matrix(job.base.part("head"), own.features.shape[1])
    start = np.vstack([old, *[old.mean(axis=0)] * (len(job.labels) - len(old))])
    both = own + replayed
    weights = np.append(3 * weights, np.ones(len(replayed.kinds), np.float32))
    return fit_linear(
        both.features,
        both.kinds,
        len(start),
        penalty=_CORRECTION_PENALTY,
        start=start,
        weights=weights,
    )
