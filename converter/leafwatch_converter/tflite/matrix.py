"""Write matrix arithmetic straight into a TFLite file."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, NDArray

from leafwatch_converter.tflite.draft import Draft

TINY = 1e-12
"""The least that is divided by."""
_OPTIONS = {
    "ADD": schema.AddOptionsT,
    "SUB": schema.SubOptionsT,
    "MUL": schema.MulOptionsT,
    "DIV": schema.DivOptionsT,
}


class Matrix:
    """A matrix in the file being written; each method appends an operator."""

    def __init__(self, draft: Draft, tensor: int) -> None:
        self.draft, self.tensor, self.shape = draft, tensor, draft.shape(tensor)

    def apply(
        self,
        kind: str,
        *others: int,
        shape: tuple[int, ...] | None = None,
        dtype: str = "float32",
        options: Any = None,
    ) -> "Matrix":
        result = self.draft.tensor(shape or self.shape, dtype)
        operator = self.draft.operator(kind, [self.tensor, *others], [result], options)
        self.draft.operators.append(operator)
        return Matrix(self.draft, result)

    def pair(self, kind: str, other: "Matrix | ArrayLike", dtype: str = "float32") -> "Matrix":
        """An element-wise operator, broadcast as in NumPy."""
        tensor = other.tensor if isinstance(other, Matrix) else self.draft.constant(other)
        shape = np.broadcast_shapes(self.shape, self.draft.shape(tensor))
        options = _OPTIONS[kind]() if kind in _OPTIONS else None
        return self.apply(kind, tensor, shape=shape, dtype=dtype, options=options)

    def linear(self, weights: NDArray[Any], bias: ArrayLike = 0) -> "Matrix":
        """`self @ weights.T + bias`."""
        constants = map(self.draft.constant, (weights, np.broadcast_to(bias, len(weights))))
        options = schema.FullyConnectedOptionsT()
        return self.apply("FULLY_CONNECTED", *constants, shape=(1, len(weights)), options=options)

    def reduce(self, kind: str, axis: int = 1) -> "Matrix":
        """Each row to one number, or along axis 0 each column, and those as a row."""
        axes, count = self.draft.constant([axis], "int32"), self.shape[1 - axis]
        reduced = self.apply(kind, axes, shape=(count,), options=schema.ReducerOptionsT())
        return reduced.reshaped((1, count))

    def shares(self) -> "Matrix":
        return self.pair("DIV", self.reduce("SUM"))

    def unit(self) -> "Matrix":
        length = self.pair("MUL", self).reduce("SUM").apply("SQRT")
        return self.pair("DIV", length.pair("MAXIMUM", TINY))

    def squared_distances(self, points: NDArray[Any]) -> "Matrix":
        # The usual expansion into dot products cancels badly in float32.
        return self.pair("SQUARED_DIFFERENCE", points).reduce("SUM")

    def largest(self, count: int, table: NDArray[Any]) -> tuple["Matrix", "Matrix"]:
        """The largest values, the first of equals first, and the table's rows at their places."""
        draft = self.draft
        values, places = draft.tensor((1, count)), draft.tensor((1, count), "int32")
        inputs = [self.tensor, draft.constant(count, "int32")]
        draft.operators.append(draft.operator("TOPK_V2", inputs, [values, places]))
        shape = count, table.shape[1]
        rows = Matrix(draft, draft.constant(table)).apply(
            "GATHER", places, shape=(1, *shape), options=schema.GatherOptionsT()
        )
        return Matrix(draft, values), rows.reshaped(shape)

    def reshaped(self, shape: tuple[int, int]) -> "Matrix":
        return self.apply("RESHAPE", self.draft.constant(shape, "int32"), shape=shape)
