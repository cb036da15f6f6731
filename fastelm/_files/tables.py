"""Arrow tables as plain numbers."""

import numpy as np
import pyarrow as pa


def to_array(table: pa.Table | pa.RecordBatch, file_name: str) -> np.ndarray:
    array = np.empty((len(table), table.num_columns))
    for position, name in enumerate(table.schema.names):
        try:
            numbers = table[name].cast(pa.float64(), safe=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            kind = table[name].type
            held = (
                f"text such as {table[name].drop_null()[0].as_py()!r:.40}"
                if kind == pa.string()
                else kind
            )
            raise ValueError(
                f"{file_name}: column {name!r} must hold numbers, not {held}."
            ) from None
        array[:, position] = numbers.to_numpy(zero_copy_only=False)
    return array
