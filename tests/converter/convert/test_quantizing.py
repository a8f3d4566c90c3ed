"""The rewrites keep a file's function, and the rescues bring int8 closer to it."""

import numpy as np
import pytest
import torch
from torch import nn

from leafwatch.pipeline.tflite import Graph
from leafwatch_converter.tflite.draft import Draft
from leafwatch_converter.tflite.equalising import equalise
from leafwatch_converter.tflite.lowering import to_tflite
from leafwatch_converter.tflite.quantizing import quantize, to_float16, to_int8
from leafwatch_converter.tflite.ranges import observe
from leafwatch_converter.tflite.rewriting import tidy
from leafwatch_converter.tflite.xnnpack import off_xnnpack
from leafwatch_converter.verification.rescue import int8_candidates

INPUTS = np.random.default_rng(0).normal(size=(24, 1, 16, 16, 3)).astype(np.float32)


class Uneven(nn.Module):
    """Every pattern that equalising follows, with channels a hundredfold apart."""

    def __init__(self):
        super().__init__()
        self.stem, self.spread = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.gate, self.mix, self.wide, self.last = (nn.Conv2d(8, 8, 1) for _ in range(4))
        with torch.no_grad():
            loudness = torch.logspace(0, 2, 8)[:, None, None, None]
            self.stem.weight *= loudness
            self.spread.weight /= loudness

    def forward(self, pictures):
        values = self.stem(pictures.permute(0, 3, 1, 2)).relu()
        values = nn.functional.hardswish(self.spread(nn.functional.max_pool2d(values, 3, 2, 1)))
        values = self.mix(values * self.gate(values.mean((2, 3), keepdim=True)).sigmoid())
        return (values + self.last(nn.functional.relu6(self.wide(values)))).permute(0, 2, 3, 1)


@pytest.fixture(scope="module")
def uneven():
    torch.manual_seed(0)
    return to_tflite(Uneven(), torch.from_numpy(INPUTS[0]))


def error(content, original):
    graphs = Graph(content), Graph(original)
    found, exact = (np.array([graph.run(row[0])[0] for row in INPUTS]) for graph in graphs)
    return (found - exact).std() / exact.std()


def test_tidying_and_equalising_keep_the_function(uneven):
    tidied = tidy(uneven)
    assert error(equalise(tidied, observe(tidied, INPUTS)), uneven) < 1e-5


def test_float16_weights_are_widened_again(uneven):
    draft = Draft(widened := tidy(to_float16(uneven)))
    assert "DEQUANTIZE" not in map(draft.kind, draft.operators)
    assert 0 < error(widened, uneven) < 1e-2


def test_tidying_puts_every_operator_on_xnnpack(uneven):
    untidied = Draft(uneven).finish()
    assert "PADV2" in off_xnnpack(quantize(untidied, observe(untidied, INPUTS)))
    assert off_xnnpack(to_int8(uneven, INPUTS)) == {}


def test_the_rescues_come_ever_closer(uneven):
    plain, even, *_, mostly_float = (c.content for c in int8_candidates(uneven, INPUTS))
    assert error(even, uneven) < error(plain, uneven) / 3
    assert error(mostly_float, uneven) < error(even, uneven) / 1.5
    draft = Draft(even)
    assert {draft.type(operator.outputs[0]) for operator in draft.operators} == {"int8"}
