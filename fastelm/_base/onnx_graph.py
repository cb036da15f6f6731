"""Build an ONNX graph by calling operators, whose arguments are earlier results or arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastelm._base.errors import import_extra

Value = str  # the name of an input or of a result
# These are old enough for runtimes from 2022 on.
_OPSETS, _IR_VERSION = {"": 17, "ai.onnx.ml": 2}, 8
_MOST_BYTES = 2**31 - 2**24  # of constants, since a Protocol Buffers message ends at 2 GiB


def refusal(subject: str, problem: str) -> ValueError:
    return ValueError(f"{subject} can't be exported to ONNX: {problem}.")


def check_text(subject: str, text: str) -> None:
    if "\0" in text or any("\ud800" <= character <= "\udfff" for character in text):
        raise refusal(subject, f"{text[:40]!r} holds a NUL or is not valid Unicode")


class Graph:
    def __init__(self, reserved: Sequence[str]) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._reserved, self._prefix, self._n_bytes = reserved, "_", 0
        self.extra_inputs: Sequence[str] = ()  # columns of numbers, which follow the model's own
        self._inputs: list[Any] = []
        self._types: dict[str, type] = {}
        self._outputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def inputs(self, types: dict[str, type], n_columns: int | str) -> None:
        """Declare them all, before any operator. An input's value is its name.

        Each label's model declares them again.
        """
        if self._types:
            for name in (name for name in types if types[name] != self._types[name]):
                raise refusal(f"Column {name!r}", "the labels' models read it as different types")
            return
        self._types = types | {name: np.float64 for name in self.extra_inputs if name not in types}
        for name, dtype in self._types.items():
            check_text(f"Column {name!r}", name)
            if not name or name in self._reserved:
                problem = "is that of an output" if name else "is empty"
                raise refusal(f"Column {name!r}", f"its name {problem}. Rename it and fit again")
            self._inputs.append(
                self._describe(name, dtype, ["rows", n_columns if name in types else 1])
            )
        while any(name.startswith(self._prefix) for name in self._types):
            self._prefix += "_"

    def output(self, name: str, value: Value, dtype: Any, *shape: int) -> None:
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._describe(name, dtype, ["rows", *shape]))

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> Value:
        """Python's floats become doubles, and its integers int64."""
        names = [own if isinstance(own, str) else self.constant(own) for own in arguments]
        result = f"{self._prefix}{operator}{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def constant(self, values: Any) -> Value:
        array, name = np.asarray(values), f"{self._prefix}constant{len(self._constants)}"
        self._n_bytes += array.nbytes
        if self._n_bytes > _MOST_BYTES:
            raise refusal("This model", "its graph would be over the format's limit of 2 GiB")
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def cast(self, value: Value, dtype: type) -> Value:
        return self("Cast", value, to=self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, value: Value, start: int, stop: int) -> Value:
        """A slice of the second axis."""
        return self("Slice", value, [start], [stop], [1])

    def positions(self, known: np.ndarray, values: Value) -> Value:
        """Each whole number's position among the known ones, or -1."""
        table = dict(keys_int64s=known.tolist(), values_int64s=range(len(known)))
        return self("LabelEncoder", values, domain="ai.onnx.ml", default_int64=-1, **table)

    def search(self, edges: np.ndarray, values: Value) -> Value:
        """How many of the sorted edges are at or below each value. NaN counts one more than all."""
        n_steps, counts = (len(edges) + 1).bit_length(), self.constant(0)
        # A binary search. No number passes the edges that pad the list, and NaN passes them all.
        padded = self.constant(np.append(edges, np.full(2**n_steps - len(edges), np.inf)))
        for step in 2 ** np.arange(n_steps)[::-1]:
            edge = self("Gather", padded, self("Add", counts, step - 1))
            counts = self("Where", self("Less", values, edge), counts, self("Add", counts, step))
        return self("Min", counts, len(edges) + 1)

    def serialise(self, description: str | None) -> bytes:
        helper = self._onnx.helper
        parts = self._inputs, self._outputs, self._constants
        model = helper.make_model(
            helper.make_graph(self._nodes, "fastelm", *parts),
            opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="fastelm",
            doc_string=description or "",
        )
        return bytes(model.SerializeToString())

    def _describe(self, name: str, dtype: Any, shape: list[Any]) -> Any:
        helper = self._onnx.helper
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )
