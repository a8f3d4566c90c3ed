"""A TFLite file opened for reading and editing. Tensors go by their index."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from numpy.typing import ArrayLike, NDArray

Operator = Any
"""The schema's `OperatorT`, with `inputs`, `outputs` and `builtinOptions`."""

ABSENT = -1
"""In place of an optional input."""
NO_ACTIVATION, RELU, RELU6 = 0, 1, 3
_KINDS: dict[int, str] = {
    code: kind for kind, code in vars(schema.BuiltinOperator).items() if kind.isupper()
}
_TYPES: dict[int, str] = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}


class Draft:
    """The main graph of a file, or with no content an empty one."""

    def __init__(self, content: bytes | None = None) -> None:
        if content is None:
            graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
            self._model = schema.ModelT(
                version=3, operatorCodes=[], subgraphs=[graph], buffers=[schema.BufferT()]
            )
        else:
            self._model = flatbuffer_utils.read_model_from_bytearray(content)
        self._graph = self._model.subgraphs[0]
        self.operators: list[Operator] = self._graph.operators
        self.inputs: list[int] = self._graph.inputs
        self.outputs: list[int] = self._graph.outputs

    def kind(self, operator: Operator) -> str:
        """Such as "CONV_2D"; a custom operator is "CUSTOM" and its own name."""
        code = self._model.operatorCodes[operator.opcodeIndex]
        if code.customCode:
            return f"CUSTOM {code.customCode.decode(errors='replace')}"
        return _KINDS[flatbuffer_utils.get_builtin_code_from_operator_code(code)]

    def shape(self, tensor: int) -> tuple[int, ...]:
        return tuple(self._graph.tensors[tensor].shape or ())

    def type(self, tensor: int) -> str:
        """Such as "float32"."""
        return _TYPES[self._graph.tensors[tensor].type]

    def quantization(self, tensor: int) -> tuple[float, int]:
        """Scale and zero point; both 0 for a tensor that is not quantized."""
        given = self._graph.tensors[tensor].quantization
        if given is None or given.scale is None or not len(given.scale):
            return 0, 0
        return float(given.scale[0]), int(given.zeroPoint[0])

    def values(self, tensor: int) -> NDArray[Any] | None:
        """A constant's values; None for a tensor that is computed or absent."""
        data = self._model.buffers[self._graph.tensors[tensor].buffer].data
        if tensor == ABSENT or data is None or not len(data):
            return None
        return np.frombuffer(data, self.type(tensor)).reshape(self.shape(tensor))

    def producer(self, tensor: int) -> Operator | None:
        return next((operator for operator in self.operators if tensor in operator.outputs), None)

    def consumers(self, tensor: int) -> list[Operator]:
        return [operator for operator in self.operators if tensor in operator.inputs]

    def tensor(self, shape: Sequence[int], dtype: str = "float32") -> int:
        """A new tensor, for an input or an operator's result."""
        code = getattr(schema.TensorType, dtype.upper())
        self._graph.tensors.append(schema.TensorT(shape=list(shape), type=code))
        return len(self._graph.tensors) - 1

    def constant(self, values: ArrayLike, dtype: str = "float32") -> int:
        array = np.asarray(values, dtype)
        tensor = self.tensor(array.shape, dtype)
        self._graph.tensors[tensor].buffer = len(self._model.buffers)
        self._model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return tensor

    def operator(
        self, kind: str, inputs: Sequence[int], outputs: Sequence[int], options: Any = None
    ) -> Operator:
        """A new operator, for the caller to place among `operators`."""
        code, codes = getattr(schema.BuiltinOperator, kind), self._model.operatorCodes
        if code not in (known.builtinCode for known in codes):
            codes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        options_name = type(options).__name__.removesuffix("T") if options else "NONE"
        return schema.OperatorT(
            opcodeIndex=[known.builtinCode for known in codes].index(code),
            inputs=list(inputs),
            outputs=list(outputs),
            builtinOptionsType=getattr(schema.BuiltinOptions, options_name),
            builtinOptions=options,
        )

    def finish(self) -> bytes:
        """The file, without what nothing uses. This spends the draft.

        Computed tensors are numbered first, so a change of constants leaves their numbers alone.
        """
        lists = [self.inputs, self.outputs]
        lists += [side for op in self.operators for side in (op.inputs, op.outputs)]
        computed = self.inputs + [tensor for op in self.operators for tensor in op.outputs]
        used = computed + sorted({t for tensors in lists for t in tensors} - {*computed, ABSENT})
        renumbered = {old: new for new, old in enumerate(used)} | {ABSENT: ABSENT}
        for tensors in lists:
            tensors[:] = [renumbered[tensor] for tensor in tensors]
        self._graph.tensors = [self._graph.tensors[old] for old in used]
        for index, tensor in enumerate(self._graph.tensors):
            tensor.name = tensor_name(index)
        needed = {tensor.buffer for graph in self._model.subgraphs for tensor in graph.tensors}
        for index, buffer in enumerate(self._model.buffers):
            if index not in needed:
                buffer.data = None
        self._model.signatureDefs, self._model.metadata = [], []
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self._model))


def tensor_name(tensor: int) -> str:
    """In a finished draft. The quantizer tells tensors apart by name."""
    return f"t{tensor}"


def activation(operator: Operator) -> int:
    """The function that is fused to the operator's result."""
    return int(getattr(operator.builtinOptions, "fusedActivationFunction", NO_ACTIVATION))
