"""Typical rows other than a model's own: the caller's, or a guess from the model's scaling."""

import numpy as np

from fastelm._columns.encoding import Encoding
from fastelm._columns.typical import Typical, compact, compact_columns
from fastelm._columns.wide import WideEncoder
from fastelm._data.features import Features
from fastelm._rows.sample import resample
from .walks import N_WALKS, herd

_GUESSED_ROWS = N_WALKS // 2
_CHOICES = 4  # for each row that is kept. Many more would favour outlying rows.


def given_typical(encoding: Encoding, features: Features) -> Typical:
    """As many of these rows as there are starts of walks."""
    base = encoding.encoder.base
    if isinstance(base, WideEncoder):
        raise ValueError("Wide sparse input is explained against zeros, and takes no background.")
    if features.n_rows == 0:
        raise ValueError("background has no rows.")
    size = min(features.n_rows, _CHOICES * N_WALKS // 2)
    drawn = np.sort(np.random.default_rng(0).choice(features.n_rows, size, replace=False))
    encoded, matches = base.read(features.take(drawn))
    Z = encoding.scaler.scale(encoding.encoder.extend(encoded, matches))
    rows = compact(base, encoded, matches)[herd(Z, min(size, N_WALKS // 2), _CHOICES)]
    return Typical(rows, rows)


def guessed_typical(encoding: Encoding) -> Typical:
    """For a model without a profile: unrelated columns, as spread as its scaling says."""
    base, rng = encoding.encoder.base, np.random.default_rng(0)
    if isinstance(base, WideEncoder):
        rows = np.arange(len(base.known)) % _GUESSED_ROWS
        entries = np.column_stack([rows, base.known, base.scales])
        return Typical(entries[:0], entries)
    columns, inputs = compact_columns(base)
    knots = encoding.scaler.knots()[:, columns]
    levels = (np.arange(_GUESSED_ROWS) + 0.5) / _GUESSED_ROWS
    steps, part = np.divmod(levels * (len(knots) - 1), 1)
    low, high = knots[steps.astype(int)], knots[steps.astype(int) + 1]
    values = np.nan_to_num(low + (high / 2 - low / 2) * 2 * part[:, None])
    for input, shares in encoding.profile.level_shares.items():
        shares = np.append(shares, max(0, 1 - shares.sum()) * base.categories[input].is_scored)
        positions = resample(shares, _GUESSED_ROWS)
        values[:, inputs.searchsorted(input)] = np.where(positions < len(shares) - 1, positions, -1)
    values = rng.permuted(values, axis=0)
    return Typical(values, values)
