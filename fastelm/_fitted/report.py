"""What happened during a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastelm._base.records import percent, text_table, to_json

_PRINTED_FOLDS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The record of a fit. Arrays have an entry for each network drawn, kept or not.

    Its scores chose the model, so they flatter it: `fastelm.evaluate` gives held-out ones. A
    regressor's are R², and it has no classes.
    """

    __module__ = "fastelm"

    method: str
    combine: str
    seed: int
    dtype: str
    classes: tuple[Any, ...]
    class_counts: np.ndarray
    rows_used: int
    n_hidden: int
    fold_scores: np.ndarray
    selection_scores: np.ndarray
    alphas: np.ndarray
    shares: np.ndarray
    best: int
    timings: dict[str, float]
    warnings: tuple[str, ...]
    operating_point: str | None = None
    rows_updated: int = 0
    intervals: dict[str, tuple[float, float]] | None = None  # of each rate at the operating point
    rows_recalibrated: int = 0
    activation: str = "sigmoid"  # of the flat networks

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON can hold them."""
        return dict(to_json(self))

    def __repr__(self) -> str:
        counts = zip(self.classes, self.class_counts, strict=True)
        given = ", ".join(f"{count:,} of {label!r}" for label, count in counts)
        n_networks, n_folds = self.fold_scores.shape
        measure = "G-means" if self.classes else "R²"
        more = " ..." if n_folds > _PRINTED_FOLDS else ""
        rows: list[list[object]] = [["network", "score", "share", "alpha", f"fold {measure}"]]
        for network in range(n_networks):
            folds = (percent(s).rjust(5) for s in self.fold_scores[network, :_PRINTED_FOLDS])
            name = f"{network}{' best' if network == self.best else ''}"
            score, share = percent(self.selection_scores[network]), percent(self.shares[network])
            rows.append([name, score, share, f"{self.alphas[network]:.2g}", " ".join(folds) + more])
        stages = ", ".join(f"{stage} {seconds:.3f}" for stage, seconds in self.timings.items())
        kind = "" if self.activation == "sigmoid" else f"{self.activation} "
        lines = [
            f"Method {self.method}: {n_networks} × {self.n_hidden} {kind}nodes, {n_folds} folds, "
            f"combine={self.combine}, {self.dtype}, seed {self.seed}",
            f"Rows: {given} ({self.rows_used:,} used)"
            if given
            else f"Rows: {self.rows_used:,} used",
            "Selection scores in % (they chose the model; use evaluate for held-out scores):",
            text_table(rows),
            f"Time: {sum(self.timings.values()):.3f} s ({stages})",
        ]
        if self.operating_point:
            lines.append(f"Operating point: {self.operating_point}")
        if self.rows_updated:
            lines.append(f"Updated with {self.rows_updated:,} more rows")
        if self.rows_recalibrated:
            lines.append(f"Recalibrated on {self.rows_recalibrated:,} rows")
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])
