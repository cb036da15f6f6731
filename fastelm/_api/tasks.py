"""The three things that y can be, each with its way to be read, counted and learnt."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.fitted import Fitted, FittedLabels, FittedRegressor
from fastelm._rows.classes import Census, take_census
from fastelm._rows.partitions import Partitions, read_classes
from fastelm._rows.target_census import count_labels, count_rows, measure_units, stratify_labels
from fastelm._rows.targets import Targets, has_several_columns, label_type
from fastelm._training.labels import train_labels
from fastelm._training.method import Options
from fastelm._training.regression import train_regressor
from fastelm._training.train import train

_ONE_HOT = (
    "Every row of y has exactly one label, yet each is learnt apart, so a row may get none or "
    "several. If they are classes, pass y.argmax(axis=1)."
)


class Classes:
    def read_y(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        return read_classes(y, n_rows, first_row)

    def count(self, data: Partitions) -> tuple[Partitions, Census]:
        return take_census(data)

    def train(self, data: Partitions, options: Options, pool: Pool) -> Fitted:
        return train(data, options, pool)

    def cautions(self, data: Partitions) -> list[Warning]:
        return []


@dataclass
class Numbers:
    targets: Targets

    def read_y(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        return self.targets.read(y, n_rows, first_row)

    def count(self, data: Partitions) -> tuple[Partitions, Census]:
        return count_rows(data, measure_units(data))

    def train(self, data: Partitions, options: Options, pool: Pool) -> FittedRegressor:
        return train_regressor(data, self.targets, options, pool)

    def cautions(self, data: Partitions) -> list[Warning]:
        return []


@dataclass
class Labels:
    labels: Targets
    dtype: np.dtype

    def read_y(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        return self.labels.read_labels(y, n_rows, first_row)

    def count(self, data: Partitions) -> tuple[Partitions, Census]:
        return stratify_labels(data, count_labels(data, self.labels))

    def train(self, data: Partitions, options: Options, pool: Pool) -> FittedLabels:
        return train_labels(data, self.labels, self.dtype, options, pool)

    def cautions(self, data: Partitions) -> list[Warning]:
        is_one_hot = all(data.survey(lambda info: bool((info.y.sum(axis=1) == 1).all())))
        return [UserWarning(_ONE_HOT)] if is_one_hot else []


Task = Classes | Numbers | Labels


def find_task(name: str | None, y: Any) -> Task:
    if name == "regression":
        return Numbers(Targets.of(y))
    return Labels(Targets.of(y), label_type(y)) if has_several_columns(y) else Classes()
