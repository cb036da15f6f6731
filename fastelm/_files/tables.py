"""Arrow tables as plain numbers."""

import numpy as np
import pyarrow as pa


def to_array(table: pa.Table | pa.RecordBatch, file_name: str) -> np.ndarray:
    array = np.empty((len(table), table.num_columns))
    for position, name in enumerate(table.schema.names):
        try:
            numbers = table[name].cast(pa.float64(), safe=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise ValueError(
                f"{file_name}: column {name!r} must hold numbers, not {table[name].type}."
            ) from None
        array[:, position] = numbers.to_numpy(zero_copy_only=False)
    return array
