"""Alerts by expected cost: a row gets one if its risk times its miss cost is above their cost.

Either cost may be a column. The threshold then differs by row, so `Priced` reads those columns
beside the scores.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.parameters import COSTS
from fastelm._columns.encoders import Encoder
from fastelm._columns.profile import Watch
from fastelm._data.arrays import Raw
from fastelm._data.numbers import is_ambiguous
from fastelm._data.tables import Records, as_table, column_numbers, list_names, lone_record
from .predictor import Predictor

LARGEST_COST = 1e100
SUREST = 1e-12  # no threshold asks for a probability nearer than this to 0 or 1


class Money(NamedTuple):
    """Each is a number, or the name of a column."""

    miss_cost: float | str  # of a positive row that gets no alert
    alert_cost: float | str  # of any alert, right or wrong

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(own for own in self if isinstance(own, str)))

    def __str__(self) -> str:
        miss, alert = (f"column {own!r}" if isinstance(own, str) else f"{own:g}" for own in self)
        return f"least expected cost, where a miss costs {miss} and an alert {alert}"

    def read(self, raw: Raw, encoder: Encoder) -> np.ndarray:
        """(rows, 2). `encoder` is the model's base, which knows how its own columns are written."""
        costs = np.empty((raw.shape[0], 2))
        for own, parameter, given in zip(costs.T, COSTS, self, strict=True):
            own[:] = (
                _read_column(raw, encoder, given, parameter) if isinstance(given, str) else given
            )
            least = -LARGEST_COST if parameter == "miss_cost" else 0
            for value in own[~((own >= least) & (own <= LARGEST_COST))][:1]:
                problem = "a missing value" if np.isnan(value) else f"the value {value:g}"
                raise ParameterError(
                    f"Column {given!r} has {problem}, but it is the {named(parameter)}, which "
                    f"must be a number from {least:g} to {LARGEST_COST:g} in every row."
                )
        return costs.clip(0)  # a refund has nothing at risk


def _read_column(raw: Raw, encoder: Encoder, name: str, parameter: str) -> np.ndarray:
    def lacking(columns: str) -> ParameterError:
        problem = f"has no column {name!r}, which is the model's {named(parameter)}"
        return ParameterError(f"X {problem}. Its columns are {columns}.")

    if not encoder.names:  # such a model goes by position
        if not name.isdecimal() or int(name) >= encoder.n_features:
            raise lacking(f"'0' to '{encoder.n_features - 1}'")
        return column_numbers(raw, encoder.n_features, int(name))
    table = as_table(raw)
    if name not in (names := table.names if table else encoder.names):
        raise lacking(list_names(names))
    if table is None:
        return encoder.values(raw)[:, names.index(name)].astype(float)
    column, is_input = table.column(name), name in (own.name for own in encoder.inputs)
    if not is_input and column.kind() == "category":
        for text in filter(is_ambiguous, column.levels[1]):  # the model never learnt its notation
            problem = f"holds {text!r}, which may be in thousands or not. Convert it to numbers"
            raise ParameterError(f"Column {name!r}, the {named(parameter)}, {problem}.")
    return encoder.amounts(table, name)


def break_even(costs: np.ndarray) -> np.ndarray:
    """The log odds above which an alert pays, for each row of `Money.read`.

    A miss that costs nothing is never worth an alert.
    """
    miss, alert = costs.T
    chance = np.where(miss > 0, alert / np.maximum(miss, 1 / LARGEST_COST), 1)
    chance = chance.clip(SUREST, 1 - SUREST)
    return np.log(chance / (1 - chance))


@dataclass(frozen=True)
class Priced(Predictor):
    """Its one score is followed by the row's two costs."""

    money: Money

    @property
    def n_outputs(self) -> int:
        return 3

    def scores(
        self, raw: Raw, rows: np.ndarray | None = None, watch: Watch | None = None
    ) -> np.ndarray:
        scores = super().scores(raw, rows, watch)
        raw = Records(raw) if lone_record(raw) else raw
        costs = self.money.read(raw, self.encoding.encoder.base)
        return np.hstack([scores, costs if rows is None else costs[rows]])
