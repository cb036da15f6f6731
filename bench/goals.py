"""How often each kind of operating goal holds on new rows, and how often its interval covers them.

A second table asks for each goal with a confidence, and gives MAPIE's risk control the same
out-of-fold scores.

python -m bench.goals [--seeds N] [--rare-rows N] [--method NAME] [--prevalences P ...]
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from mapie.risk_control import BinaryClassificationController
from scipy.special import expit, logit

import fastelm
from bench.output import print_machine, print_row, print_table
from bench.suite.methods import add_method_option, fit_ours
from fastelm._api.inspection import fitted_parts

# Far more than a fit has, so that their own sampling error hardly counts.
NEW_RARE_ROWS, NEW_COMMON_ROWS, NEW_ROWS_A_PREVALENCE = 50_000, 600_000, 4_000
SLACK = 0.1  # of a goal's value, by which it may be missed and still nearly hold
FLOORS = "recall", "precision"


def shifted(is_rare: np.ndarray, shift: float, rng: np.random.Generator) -> np.ndarray:
    X = rng.standard_normal((len(is_rare), 10), np.float32)
    X[is_rare, :4] += shift
    return X


def clustered(is_rare: np.ndarray, shift: float, rng: np.random.Generator) -> np.ndarray:
    """A rare row is shifted, or in a tight cluster, or widely spread."""
    X = rng.standard_normal((len(is_rare), 10), np.float32)
    kind = np.where(is_rare, rng.integers(0, 3, len(X)), -1)
    X[kind == 0, :3] += 1.6 * shift
    X[kind == 1, 3:5] = 0.3 * X[kind == 1, 3:5] + [2 * shift, -1.5 * shift]
    X[kind == 2, 5:8] *= 2.2 * shift
    return X


def discrete(is_rare: np.ndarray, shift: float, rng: np.random.Generator) -> pd.DataFrame:
    """Four categories of six levels, so that most rows equal many others."""
    levels = (shifted(is_rare, shift, rng)[:, :4] + 2.5).clip(0, 5).astype(np.int8)
    return pd.DataFrame(
        {f"c{j}": pd.Categorical.from_codes(levels[:, j], [*"abcdef"]) for j in range(4)}
    )


TASKS: tuple[Callable[..., Any], ...] = shifted, clustered, discrete


CONFIDENCE, PEER_THRESHOLDS = 0.9, 100
# MAPIE's name for each goal, and its ways to test many thresholds. The first is its default.
RISKS = dict(
    recall="recall",
    precision="precision",
    false_positive_rate="fpr",
    flag_rate="predicted_positive_fraction",
)
PEER_METHODS = "bonferroni_holm", "fixed_sequence"


class Outcome(NamedTuple):
    achieved: float
    holds: bool
    nearly_holds: bool
    warned: bool
    covered: dict[str, bool]  # by rate


def goals(prevalence: float) -> list[tuple[str, Any]]:
    return [
        ("recall", 0.9),
        ("precision", 0.8),
        ("false_positive_rate", prevalence / 2),
        ("flag_rate", prevalence / 2),
        ("costs", [[0, 1], [5, 0]]),
    ]


def rates_at(rare: np.ndarray, common: np.ndarray, cut: Any, prevalence: float) -> dict[str, Any]:
    """From the sorted scores of new rows. `costs` is the mean cost of a row."""
    recall, rate = (1 - np.searchsorted(own, cut, "right") / len(own) for own in (rare, common))
    hits, false_alarms = recall * prevalence, rate * (1 - prevalence)
    return dict(
        recall=recall,
        precision=hits / np.maximum(hits + false_alarms, 1e-300),
        false_positive_rate=rate,
        flag_rate=hits + false_alarms,
        costs=false_alarms + 5 * (prevalence - hits),
    )


def our_cut(model: fastelm.Model, probe: Any, **point: Any) -> tuple[float, fastelm.Model]:
    """On the scale of the unmoved model's scores."""
    moved = model.at_operating_point(**point)
    return (model.decision_function(probe) - moved.decision_function(probe))[0], moved


def peer_cut(model: fastelm.Model, goal: str, wanted: float, method: str) -> float | None:
    """Its default thresholds, 0 to 0.99, would be too coarse for a rare class. So they are spread
    over the rare rows' scores, and start from the safe end."""
    scores, codes, _ = fitted_parts(model)[0].head.held_out
    scores = scores[:, 0] + model.intercept
    cuts = np.unique(np.quantile(scores[codes == 1], np.linspace(0, 1, PEER_THRESHOLDS)))
    cuts = cuts if goal == "recall" else cuts[::-1]
    controller = BinaryClassificationController(
        lambda own: expit(np.column_stack([-own, own])),
        RISKS[goal],
        wanted,
        CONFIDENCE,
        best_predict_param_choice="precision" if goal == "recall" else "recall",
        list_predict_params=expit(cuts - 1e-7),
        fwer_method=method,
    )
    valid = controller.calibrate(scores, codes).valid_predict_params
    return logit(valid.max() if goal == "recall" else valid.min()) if len(valid) else None


def try_promises(
    model: fastelm.Model, probe: Any, new: list[np.ndarray], prevalence: float
) -> Iterator[list[list[float]]]:
    """For each goal and each method: whether it is refused, whether it holds, and its yield.

    That is the share that isn't flagged under a goal for recall, and otherwise the recall.
    """
    for goal, wanted in goals(prevalence)[:-1]:
        cuts: list[float | None] = [None]
        with suppress(ValueError):
            cuts = [our_cut(model, probe, **{goal: wanted}, confidence=CONFIDENCE)[0]]
        cuts += [peer_cut(model, goal, wanted, method) for method in PEER_METHODS]
        each = [None if cut is None else rates_at(*new, cut, prevalence) for cut in cuts]
        yield [
            [True, np.nan, 0]
            if rates is None
            else [
                False,
                rates[goal] >= wanted if goal in FLOORS else rates[goal] <= wanted,
                1 - rates["flag_rate"] if goal == "recall" else rates["recall"],
            ]
            for rates in each
        ]


def try_goals(
    model: fastelm.Model, probe: Any, new: list[np.ndarray], prevalence: float
) -> Iterator[Outcome | None]:
    """None for a goal that is refused. `new` has the sorted scores of rare and common rows."""
    rare, common = new
    for goal, wanted in goals(prevalence):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                cut, moved = our_cut(model, probe, **{goal: wanted})
            except ValueError:
                yield None
                continue
        rates = rates_at(rare, common, cut, prevalence)
        if goal == "costs":  # as a multiple of the best cut's
            rates[goal], wanted = (
                rates[goal] / rates_at(rare, common, rare, prevalence)[goal].min(),
                1,
            )
        excess = (rates[goal] / wanted - 1) * (-1 if goal in FLOORS else 1)
        intervals = moved.report.intervals or {}
        covered = {rate: low <= rates[rate] <= high for rate, (low, high) in intervals.items()}
        yield Outcome(rates[goal], excess <= 0, excess <= SLACK, bool(caught), covered)


def print_prevalence(prevalence: float, arguments: argparse.Namespace) -> list[list[str]]:
    """Returns its rows of the second table."""
    promises = []
    shift = 0.75 - np.log10(prevalence) / 4  # keeps a precision of 0.8 within reach
    n_rows, outcomes = round(arguments.rare_rows / prevalence), defaultdict(list)
    for number, task in enumerate(TASKS):
        rng = np.random.default_rng([number, 2**31])
        n_common = max(NEW_COMMON_ROWS, round(NEW_ROWS_A_PREVALENCE / prevalence))
        sizes = {True: NEW_RARE_ROWS, False: n_common}
        new = [task(np.full(size, is_rare), shift, rng) for is_rare, size in sizes.items()]
        for seed in range(arguments.seeds):
            rng = np.random.default_rng([number, seed])
            y = rng.random(n_rows) < prevalence
            X = task(y, shift, rng)
            model = fit_ours(arguments.method, X, y, seed, n_jobs=-1)
            scored = new[0][:1], [np.sort(model.decision_function(own, n_jobs=-1)) for own in new]
            promises.append(list(try_promises(model, *scored, prevalence)))
            for place, outcome in enumerate(try_goals(model, *scored, prevalence)):
                outcomes[place].append(outcome)
    for place, (goal, wanted) in enumerate(goals(prevalence)):
        print_row(f"{prevalence:.1%}", *summary(goal, wanted, outcomes[place]))
    return [
        [
            f"{prevalence:.1%}",
            f"`{goal}={wanted}`",
            *("{1:.0%} / {0:.0%} / {2:.1%}".format(*own) for own in means),
        ]
        for (goal, wanted), means in zip(
            goals(prevalence), np.nanmean(promises, axis=0), strict=False
        )
    ]


def summary(goal: str, wanted: Any, tried: list[Outcome | None]) -> list[str]:
    outcomes, is_rate = [outcome for outcome in tried if outcome], goal != "costs"

    def share(flags: list[bool]) -> str:
        return f"{np.mean(flags):.0%}" if flags else "-"

    spread = np.quantile([each.achieved for each in outcomes] or [np.nan], [0.05, 0.5, 0.95])
    return [
        f"`{goal}={wanted}`",
        "{1:.3g} ({0:.3g} to {2:.3g})".format(*spread) + ("" if is_rate else " × the least"),
        share([each.holds for each in outcomes if is_rate]),
        share([each.nearly_holds for each in outcomes]),
        share([not each or each.warned for each in tried]),
        share([each.covered[goal] for each in outcomes if is_rate]),
        share([covered for each in outcomes for covered in each.covered.values()]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, default=40, help="for each of the three tasks")
    add("--rare-rows", type=int, default=300, help="in a fit, on average")
    add_method_option(parser)
    add("--prevalences", nargs="+", type=float, default=[0.1, 0.01, 0.001])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print_machine("mapie")
    header = ["Prevalence", "Goal", "New rows: median (5% to 95%)", "Holds", f"Within {SLACK:.0%}"]
    header += ["Warned or refused", "Its interval covers", "All intervals"]
    print_table(f"{len(TASKS) * arguments.seeds} fits at each prevalence", header)
    rows = [row for own in arguments.prevalences for row in print_prevalence(own, arguments)]
    title = f"With confidence={CONFIDENCE}: holds unless refused / refused / yield"
    print_table(
        title, ["Prevalence", "Goal", "fastelm", *(f"MAPIE, {own}" for own in PEER_METHODS)], rows
    )


if __name__ == "__main__":
    main()
