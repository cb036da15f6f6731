"""The `profile` section of format version 2."""

import numpy as np

from fastelm._columns.encoder import Encoder
from fastelm._columns.histograms import Histograms
from fastelm._columns.profile import Profile
from fastelm._columns.typical import Typical, compact_columns
from fastelm._columns.wide import WideEncoder
from .container import Document
from .fields import Fields, expect

_MOST_TYPICAL_ROWS = 4_096


def write_profile(profile: Profile) -> Document:
    """The categories' level shares are laid end to end, in the order of the inputs."""
    shares = [profile.level_shares[input] for input in profile.encoder.categories]
    histograms, typical = profile.histograms, profile.typical
    assert histograms is not None and typical is not None
    return {
        "n_rows": profile.n_rows,
        "limits": profile.limits,
        "rates": profile.rates,
        "level_shares": np.concatenate([np.empty(0), *shares]),
        "bin_edges": histograms.edges,
        "bin_shares": histograms.shares,
        "binned_rows": histograms.n_rows,
        "usual_rows": typical.usual,
        "balanced_rows": typical.balanced,
    }


def read_profile(fields: Fields, base: Encoder) -> Profile:
    sizes = [len(coding.levels) for coding in base.categories.values()]
    fields.sizes.update({"3": 3, "4": 4, "profiled": base.width, "profiled_levels": sum(sizes)})
    fields.sizes.update({"9": 9, "11": 11})
    shares = fields.array("level_shares", "profiled_levels", low=0, high=1)
    return Profile(
        encoder=base,
        limits=fields.array("limits", "4 profiled"),
        rates=fields.array("rates", "3 profiled", low=0, high=1),
        n_rows=fields.number("n_rows", 1, 1e18),
        level_shares=dict(zip(base.categories, np.split(shares, np.cumsum(sizes)), strict=False)),
        histograms=Histograms(
            fields.array("bin_edges", "9 profiled"),
            fields.array("bin_shares", "11 profiled", low=0, high=1),
            fields.number("binned_rows", 1, 1e18),
        ),
        typical=Typical(
            *(_read_rows(fields, key, base) for key in ("usual_rows", "balanced_rows"))
        ),
    )


def _read_rows(fields: Fields, key: str, base: Encoder) -> np.ndarray:
    """Some columns are positions, which must be whole and within their bounds."""
    if isinstance(base, WideEncoder):
        rows = fields.array(key, f"{key} 3", gaps=True)
        bounds = {0: (0, _MOST_TYPICAL_ROWS), 1: (0, base.n_features)}
    else:
        inputs = compact_columns(base)[1]
        fields.sizes["compact"] = len(inputs)
        rows = fields.array(key, f"{key} compact", gaps=True)
        expect(0 < len(rows) <= _MOST_TYPICAL_ROWS, f"profile.{key} has too few or too many rows")
        categories = base.categories.items()
        bounds = {int(inputs.searchsorted(at)): (-1, len(own.levels)) for at, own in categories}
    for column, (low, stop) in bounds.items():
        values = rows[:, column]
        is_sound = (values == np.floor(values)) & (low <= values) & (values < stop)
        expect(is_sound.all(), f"profile.{key} holds positions that are out of range")
    return rows
