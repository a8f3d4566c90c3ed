"""Ever gentler ways to shrink a float file, for when plain int8 loses too much."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leafwatch.arrays import Floats
from leafwatch.pipeline.tflite import Graph
from leafwatch_converter.tflite.draft import Draft
from leafwatch_converter.tflite.equalising import correct_biases, equalise
from leafwatch_converter.tflite.quantizing import quantize, to_float16
from leafwatch_converter.tflite.ranges import Ranges, observe, trimmed
from leafwatch_converter.tflite.rewriting import tidy

_STAGES = 16
_PROBES = 12


@dataclass(frozen=True)
class Candidate:
    method: str
    content: bytes


def int8_candidates(float_model: bytes, inputs: Sequence[Floats]) -> Iterator[Candidate]:
    """The most wholly int8 first. `inputs` are the calibration views, each a batch of one."""
    plain = tidy(float_model)
    ranges = trimmed(plain, seen := observe(plain, inputs))
    yield Candidate("plain int8", quantize(plain, seen))

    even = equalise(plain, ranges)
    ranges = trimmed(even, observe(even, inputs))
    yield Candidate("int8 with evened ranges", quantize(correct_biases(even, ranges), ranges))

    stages = _by_sensitivity(even, ranges, inputs[:: max(1, len(inputs) // _PROBES)])
    results = [operator.outputs[0] for operator in Draft(even).operators]
    for count in (count for count in (1, 2, 4, 8) if count < len(stages)):
        in_float = {tensor for stage in stages[:count] for tensor in stage}
        kept = len(in_float.intersection(results))
        yield Candidate(
            f"int8 with evened ranges, {kept} of {len(results)} operators in float",
            quantize(correct_biases(even, ranges, in_float), ranges, in_float),
        )


def float_candidate(float_model: bytes, precision: str) -> Candidate:
    content = tidy(float_model)
    return Candidate(precision, to_float16(content) if precision == "float16" else content)


def _by_sensitivity(float_model: bytes, ranges: Ranges, probes: Sequence[Floats]) -> list[set[int]]:
    """The graph in stages, first the one whose int8 form alone moves the output most."""
    draft = Draft(float_model)
    results = [operator.outputs[0] for operator in draft.operators]
    stages = [set(part.tolist()) for part in np.array_split(results, min(_STAGES, len(results)))]
    stages[0].update(draft.inputs)

    def outputs(content: bytes) -> Floats:
        graph = Graph(content)
        return np.array([graph.run(values[0])[0] for values in probes])

    def harm(stage: set[int]) -> float:
        others = {*results, *draft.inputs} - stage
        return float(np.square(outputs(quantize(float_model, ranges, others)) - exact).sum())

    exact = outputs(float_model)
    return sorted(stages, key=harm, reverse=True)
