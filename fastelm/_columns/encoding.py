"""The two steps from raw rows to the matrix Z that networks read: encode, then scale."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastelm._data.features import Raw
from .drift import Watch
from .encoder import Encoder, Origins
from .profile import Profile
from .scaling import Scaler


@dataclass(frozen=True)
class Encoding:
    encoder: Encoder
    scaler: Scaler
    profile: Profile

    def with_base(self, base: Encoder) -> Self:
        """`base` must make the same columns as the one that it replaces."""
        profile = replace(self.profile, encoder=base)
        return replace(self, encoder=self.encoder.with_base(base), profile=profile)

    def origins(self) -> Origins:
        """The inputs behind each column of Z. The last, a constant, has none."""
        of_encoded = self.encoder.origins()
        return [*(of_encoded[column] for column in self.scaler.encoded_columns()), ()]

    def encode(
        self, raw: Raw, rows: np.ndarray | None = None, watch: Watch | None = None
    ) -> np.ndarray:
        """The unscaled columns of a block, or of these rows of it. `watch` sees every row."""
        encoded, matches = self.encoder.read(raw)
        if watch is not None:
            encoded = np.ascontiguousarray(encoded, np.float64)
            watch.add(encoded, matches)
        return encoded if rows is None else encoded[rows]

    def transform(self, raw: Raw) -> np.ndarray:
        """Z for a block."""
        return self.scaler.scale(self.encoder.encode(raw))
