"""A run's results as a JSON file, and several runs merged."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

BASELINE = "LightGBM"  # times are given as ratios to this method's
TASK = ["table", "seed"]


@dataclass
class Run:
    """`results` has an entry for each table, split seed and method."""

    machine: str
    threads: int
    results: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> "Run":
        try:
            return cls(**json.loads(path.read_text()))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a saved run of bench.tables.") from error

    def save(self, path: Path) -> None:
        """Replace the file in one step, so that a run that is killed leaves it whole."""
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(path.name + ".part")
        draft.write_text(json.dumps(asdict(self), indent=1))
        draft.replace(path)

    def methods_done(self, table: str, seed: int) -> set[str]:
        return {r["method"] for r in self.results if (r["table"], r["seed"]) == (table, seed)}


def merge(runs: list[Run]) -> pd.DataFrame:
    """A row for each table, seed and method, from the last run that has it.

    Each row gains `baseline_fit_seconds` and `baseline_predict_seconds`: the times of `BASELINE`
    on that task in the row's own run, since a machine's speed drifts between runs. If that run
    lacks them, `side_by_side` is false and they come from the last run that has them, if any.
    """
    results = pd.DataFrame(
        [{**result, "run": index} for index, run in enumerate(runs) for result in run.results]
    )
    if results.empty:
        return pd.DataFrame(columns=[*TASK, "method"])
    times = {name: f"baseline_{name}" for name in ("fit_seconds", "predict_seconds")}
    baseline = results.loc[results["method"] == BASELINE, [*TASK, "run", *times]]
    baseline = baseline.rename(columns=times)
    results = results.drop_duplicates([*TASK, "method"], keep="last")
    own = results.merge(baseline, how="left", on=[*TASK, "run"])
    latest = baseline.drop(columns="run").drop_duplicates(TASK, keep="last")
    own["side_by_side"] = own["baseline_fit_seconds"].notna()
    return own.fillna(results.merge(latest, how="left", on=TASK))


def split_complete(results: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of the tasks that every method has, whose means compare fairly, and the rest."""
    complete = results.groupby(TASK)["method"].transform("size") == results["method"].nunique()
    return results[complete], results[~complete]
