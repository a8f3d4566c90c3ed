"""Work out what a model is for, and give it its place in a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from leafwatch.arrays import Floats
from leafwatch.bundle import Bundle
from leafwatch.bundle.manifest import (
    FeatureHead,
    Method,
    PictureClassifier,
    Preprocessing,
    Segmenter,
)
from leafwatch.errors import LeafwatchError
from leafwatch.pipeline.masks import Masks
from leafwatch.pipeline.model import Model
from leafwatch.pipeline.readers import as_channels, masks_from, probabilities_from
from leafwatch.pipeline.tflite import fit, normalise
from leafwatch_converter.folders import LabelledPhoto, find_healthy, labels_of
from leafwatch_converter.importing.labels import checked_labels, mask_channels, stated_labels
from leafwatch_converter.importing.options import Normalisation, Options
from leafwatch_converter.importing.source import Source, explained
from leafwatch_converter.verification.comparison import (
    Answers,
    Comparison,
    compare_classes,
    compare_masks,
)
from leafwatch_converter.verification.samples import Sample

FROM_FOLDERS = "the photo folders, in alphabetical order,"


@dataclass(frozen=True)
class Role:
    """A source model as a classifier, a head or a segmenter."""

    source: Source
    base: Bundle
    kind: PictureClassifier | FeatureHead | Segmenter
    labels: tuple[str, ...]
    healthy: str
    label_origin: str = ""

    def bundle(self, content: bytes) -> Bundle:
        """The base with the model's TFLite file in this role."""
        if isinstance(self.kind, Segmenter):
            return self.base.changed({"segmenter": content}, segmenter=self.kind, unmeasured=())
        part = "head" if isinstance(self.kind, FeatureHead) else "classifier"
        return self.base.changed(
            {"head": None, "classifier": None, part: content},
            classifier=self.kind,
            labels=self.labels,
            healthy=self.healthy,
            unmeasured=(),
            close_up_only=(),
        )

    def fed(self, normalisation: Normalisation, samples: Sequence[Sample]) -> "Role":
        """With that normalisation, and knowing whether the outputs are probabilities."""
        assert not isinstance(self.kind, FeatureHead)
        mean, deviation = normalisation
        kind = replace(self.kind, input=replace(self.kind.input, mean=mean, deviation=deviation))
        outputs = (self.source.run(_picture(sample, kind.input)) for sample in samples)
        shares = all(0 <= output.min() <= output.max() <= 1 + 1e-4 for output in outputs)
        kind = replace(kind, output="probabilities" if shares else "logits")
        return Role(self.source, self.base, kind, self.labels, self.healthy, self.label_origin)

    def input(self, sample: Sample) -> Floats:
        """What the source gets."""
        if isinstance(self.kind, FeatureHead):
            return sample.view.features
        return _picture(sample, self.kind.input)

    def source_answers(self, samples: Sequence[Sample]) -> Answers:
        def answer(sample: Sample) -> NDArray[Any]:
            output = self.source.run(self.input(sample))
            if not np.isfinite(output).all():
                raise LeafwatchError("the source model gives scores that are not numbers")
            if isinstance(self.kind, Segmenter):
                return _marks(masks_from(output, self.kind, sample.view.masks))
            return (
                output
                if isinstance(self.kind, FeatureHead)
                else probabilities_from(output, self.kind)
            )

        return list(map(answer, samples))

    def node_answers(self, content: bytes, samples: Sequence[Sample]) -> Answers:
        """Those of the TFLite file, through the code that a node runs."""
        readings = map(Model(self.bundle(content)).judge.read, (sample.view for sample in samples))
        if isinstance(self.kind, Segmenter):
            return [_marks(reading.masks) for reading in readings]
        if isinstance(self.kind, FeatureHead):  # held to `predict`, which names one class
            return [np.eye(len(self.labels))[r.probabilities.argmax()] for r in readings]
        return [reading.probabilities for reading in readings]

    def compare(self, source: Answers, found: Answers, samples: Sequence[Sample]) -> Comparison:
        if isinstance(self.kind, Segmenter):
            return compare_masks(source, found, samples)
        return compare_classes(source, found, samples, self.labels)


def find_role(
    source: Source, base: Bundle, photos: Sequence[LabelledPhoto], options: Options
) -> Role:
    """From the shape of the model's output. Its normalisation is still to be settled."""
    output = _trial_run(source, base)
    named = stated_labels(options.labels, source.labels)
    kind: PictureClassifier | FeatureHead = FeatureHead()
    if layout := source.layout:
        crop = source.centre_crop if options.centre_crop is None else options.centre_crop
        whole = Preprocessing(width=layout.width, height=layout.height, channels=options.channels)
        if output.squeeze().ndim > 1:
            if options.centre_crop:
                raise LeafwatchError("a segmenter must see the whole picture: drop --centre-crop")
            lesion, leaf = mask_channels(named, _channel_count(output, whole))
            segmenter = Segmenter(input=whole, lesion_channel=lesion, leaf_channel=leaf)
            return Role(source, base, segmenter, base.manifest.labels, base.manifest.healthy)
        kind = PictureClassifier(replace(whole, crop=min(1, crop) if crop else None))
    if isinstance(base.manifest.classifier, Method):
        raise LeafwatchError("--from names a published method, which a classifier cannot join")
    count = max(2, output.size)
    if named is None and not labels_of(photos):
        raise LeafwatchError(
            f"the model does not name its {count} classes: give --labels a file with one a line"
        )
    names, origin = named or (labels_of(photos), FROM_FOLDERS)
    labels = checked_labels(names, origin, count, "classes")
    return Role(source, base, kind, labels, find_healthy(labels, options.healthy), origin)


def _trial_run(source: Source, base: Bundle) -> Floats:
    if layout := source.layout:
        shape: tuple[int, ...] = layout.height, layout.width, 3
        problem = (
            f"the model does not run on an input of shape {layout.shape}: "
            "it must take a colour picture, whose size --size sets"
        )
    else:
        shape, problem = (Model(base).network.feature_count,), "the model does not run"
    with explained(problem):
        output = source.run(np.zeros(shape, np.float32))
    if output.dtype.kind != "f":
        raise LeafwatchError(
            f"the model gives {output.dtype} values: export it with its scores, before any argmax"
        )
    return output


def _channel_count(output: Floats, picture: Preprocessing) -> int:
    if output.ndim <= 3:
        count, height, width = as_channels(output).shape
        if abs(np.log(width * picture.height / (height * picture.width))) < 0.2:
            return int(count)
    raise LeafwatchError(
        f"the model's output has the shape {output.shape}, "
        "which is neither class scores nor a mask of the picture"
    )


def _picture(sample: Sample, preprocessing: Preprocessing) -> Floats:
    return normalise(fit(sample.view.pixels, preprocessing), preprocessing)


def _marks(masks: Masks) -> NDArray[Any]:
    return masks.at_size(*masks.leaf.shape[::-1])
