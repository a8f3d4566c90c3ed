"""From a model trained elsewhere to a verified bundle, or a refusal that says why."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from tqdm import tqdm

from leafwatch.bundle import Bundle, find_bundle
from leafwatch.bundle.known_answer import check_known_answer, with_known_answer
from leafwatch.bundle.manifest import Card, FeatureHead, PictureClassifier, Segmenter, Thresholds
from leafwatch.drawn import draw_leaf
from leafwatch.errors import LeafwatchError
from leafwatch.photos import Photo, encode_jpeg
from leafwatch.pipeline.model import Model
from leafwatch_converter.folders import read_folder
from leafwatch_converter.heads.gate import adapt_gate
from leafwatch_converter.importing.formats import open_model
from leafwatch_converter.importing.normalising import settle_normalisation
from leafwatch_converter.importing.notes import notes_on
from leafwatch_converter.importing.options import Options
from leafwatch_converter.importing.roles import Role, find_role
from leafwatch_converter.importing.source import explained
from leafwatch_converter.tflite.draft import Draft
from leafwatch_converter.tflite.silence import silence
from leafwatch_converter.tflite.xnnpack import off_xnnpack
from leafwatch_converter.verification.comparison import Answers
from leafwatch_converter.verification.footprint import measure_footprint
from leafwatch_converter.verification.report import Attempt, Report
from leafwatch_converter.verification.rescue import Candidate, float_candidate, int8_candidates
from leafwatch_converter.verification.samples import Samples, divide, look_at

_STEPS = 6
_KNOWN_DRAWINGS = 8
_DIAGNOSED = 40


def convert(model: Any, photos: str | Path, out: str | Path, **settings: Any) -> Report:
    """Write `model` to the bundle `out`, calibrated and verified on the folder `photos`.

    `model` is a file, a timm name, a torch module or exported program, or a fitted scikit-learn
    estimator; `settings` are the fields of `Options`. On a `LeafwatchError`, nothing is written.
    """
    options, out = Options(**settings), Path(out)
    _check_destination(out, model, options.weights, options.labels)
    with _progress() as step, silence():
        step("reading the model")
        base, listed = find_bundle(options.base), read_folder(Path(photos))
        role = find_role(open_model(model, options), base, listed, options)
        split = divide(listed)
        step("translating to TFLite")
        content = role.source.lower()
        step("looking at the photos")
        samples = look_at(split, role.bundle(content), whole=isinstance(role.kind, Segmenter))
        step("running the source model")
        role, notes = settle_normalisation(role, samples.calibration, options)
        expected = role.source_answers(samples.verification)
        step("quantizing and verifying")
        attempts, content = _first_within_limits(role, content, samples, expected, options)
        step("packing")
        bundle = _finished(role, content, samples, out.stem, options)
        node = Model(bundle)
        statuses = [node.diagnose(photo.path).status for photo in split[1][:_DIAGNOSED]]
        notes += notes_on(role, listed, expected, attempts[-1].comparison, statuses)
        report = Report(
            manifest=bundle.manifest,
            kind=role.kind,
            attempts=attempts,
            photos=(len(split[0]), len(split[1])),
            views=len(samples.verification),
            off_xnnpack=off_xnnpack(content),
            model_bytes=len(content),
            footprint=measure_footprint(bundle, split[1][0].path),
            notes=notes,
        )
        bundle = with_known_answer(bundle.changed(card=_card(role, report)))
        check_known_answer(bundle)
    bundle.write(out)
    return replace(report, manifest=bundle.manifest)


def _check_destination(out: Path, *inputs: Any) -> None:
    if out.is_dir():
        raise LeafwatchError(f"{out} is a folder: --out names the file to write")
    if any(
        isinstance(file, str | Path) and Path(file).resolve() == out.resolve() for file in inputs
    ):
        raise LeafwatchError(f"--out would overwrite the input {out}: choose another name")


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """A bar on a terminal, through a handle of its own that `silence` leaves open."""
    shape = "{bar:18} {n}/{total} {elapsed} {desc}"
    with (
        open(os.dup(2), "w") as terminal,
        tqdm(total=_STEPS, file=terminal, bar_format=shape, leave=False, disable=None) as bar,
    ):

        def step(name: str) -> None:
            bar.n += 1
            bar.set_description_str(name)

        yield step


def _first_within_limits(
    role: Role, content: bytes, samples: Samples, expected: Answers, options: Options
) -> tuple[list[Attempt], bytes]:
    def attempt(candidate: Candidate) -> Attempt:
        found = role.node_answers(candidate.content, samples.verification)
        comparison = role.compare(expected, found, samples.verification)
        faults = comparison.faults(options.min_agreement, options.max_drop)
        return Attempt(candidate.method, comparison, faults)

    attempts: list[Attempt] = []
    for candidate in _candidates(role, content, samples, options.precision):
        attempts.append(attempt(candidate))
        if not attempts[-1].faults:
            return attempts, candidate.content
    tried = "".join(f"\n  {each.method}: {', '.join(each.faults)}" for each in attempts)
    if attempts[-1].method == "float16" and not attempt(float_candidate(content, "float32")).faults:
        advice = "--precision float32 keeps within them"
    else:
        advice = "The TFLite file does not compute what the source does: try another export format"
    raise LeafwatchError(
        f"no bundle was written, as nothing kept within the limits (agreement of "
        f"{options.min_agreement:g}%, a drop of {options.max_drop:g} points):{tried}\n{advice}"
    )


def _candidates(
    role: Role, content: bytes, samples: Samples, precision: str
) -> Iterator[Candidate]:
    if isinstance(role.kind, FeatureHead) or role.source.quantized:
        yield Candidate("quantized as given" if role.source.quantized else "float32", content)
        return
    if precision == "int8":
        draft = Draft(content)
        channels_last = draft.shape(draft.inputs[0])[3] == 3
        pictures = [role.input(sample)[None] for sample in samples.ranges]
        inputs = pictures if channels_last else [p.transpose(0, 3, 1, 2) for p in pictures]
        with explained("the model cannot be quantized to int8: try --precision float16"):
            yield from int8_candidates(content, inputs)
    yield float_candidate(content, "float32" if precision == "float32" else "float16")


def _finished(role: Role, content: bytes, samples: Samples, name: str, options: Options) -> Bundle:
    base = role.base.manifest
    bundle = role.bundle(content).changed(name=name, subject=options.subject or base.subject)
    if isinstance(role.kind, Segmenter):  # the base's classes stay, and so does their gate
        return bundle.changed(crop=options.crop or base.crop)
    spotted = base.thresholds.spotted_percent
    bundle = bundle.changed(
        crop=options.crop or name, thresholds=Thresholds(spotted_percent=spotted)
    )
    features = np.array([sample.view.features for sample in samples.calibration])
    bundle = adapt_gate(bundle, features).changed({"examples": None})
    if isinstance(role.kind, PictureClassifier):
        bundle = bundle.changed({"known_picture": _clearest_drawing(Model(bundle))})
    return bundle


def _clearest_drawing(model: Model) -> bytes:
    """Near a tie between classes, another runtime's rounding would fail the known-answer test."""
    drawings = (
        encode_jpeg(draw_leaf(seed, "leaf_spot", seed / _KNOWN_DRAWINGS, side=256).pixels)
        for seed in range(_KNOWN_DRAWINGS)
    )

    def confidence(jpeg: bytes) -> float:
        view = model.network.look(Photo(jpeg).pixels())
        return float(model.judge.read(view).probabilities.max())

    return max(drawings, key=confidence)


def _card(role: Role, report: Report) -> Card:
    base = role.base.manifest
    keeps_classes = isinstance(role.kind, Segmenter)
    return msgspec.structs.replace(
        base.card,
        summary=f"An imported {report.role} ({report.method}), with the model {base.name}.",
        measured=report.figures(),
        blind_spots=base.card.blind_spots if keeps_classes else (),
        notes=(*report.notes, f"The imported {report.role} keeps its own terms of use."),
    )
