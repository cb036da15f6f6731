"""Boosting goes on over all the rows, with rules as its hidden nodes.

Stages learn from a sample that fits in memory. A narrow pattern is too faint there, so each member
then adds rounds of rules. A round is one small ELM:

1. A pass over all the rows draws a fresh sample, mostly of those that are scored badly.
2. Rules start at random, and `kernels.rule_search` refines each on that sample.
3. A second pass sums each rule's gradient and curvature over all the rows. A rule is dropped unless
   its gradient is well beyond chance.
4. The others' output weights are solved together, in one damped Newton step.

Only the sample, the sums and the rules ever leave a partition.
"""

from functools import partial
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk

from fastelm._fitted.networks import padded
from fastelm._rows.census import Census
from fastelm._rows.partitions import Held
from fastelm._training.learner import FitContext
from fastelm._training.objectives import Objective
from fastelm.kernels._vectors import aligned_empty
from fastelm.kernels.constraints import Limits
from fastelm.kernels.rule_search import BIN_BYTES, BINS, WHOLE, Scratch, Tuning, grow_rules
from fastelm.kernels.rules import FEATURE, SLOPE, TOP_BYTE, rule_outputs
from .limits import joint_limits, solve_with_signs, take_limits, usable
from .settings import RuleSettings
from .shards import (
    Draw,
    Drawn,
    History,
    Lesson,
    Sums,
    draw_samples,
    merge_samples,
    merge_sums,
    sum_rules,
)

_MOST_DERIVATIVES = 1 << 21  # of each kind in a member's sample, which many outputs must share
_MOST_SURPLUS = 4.0


class Found(NamedTuple):
    ramps: np.ndarray
    gains: np.ndarray


class RuleMember:
    """One member's choices, and what it has learnt. Its rows are in the shards."""

    def __init__(
        self,
        features: np.ndarray,
        limits: Limits,
        n_outputs: int,
        n_searched: int,
        settings: RuleSettings,
        rng: np.random.Generator,
    ) -> None:
        self._features, self._limits, self._n_searched = features, limits, n_searched
        self._settings, self._rng = settings, rng
        n_each = -(-settings.round_rules // (settings.task_rules * n_outputs)) * settings.task_rules
        self.outputs = np.arange(n_outputs, dtype=np.int32).repeat(n_each)  # of a round's rules
        self._credit = np.full(len(features), 1e-30)  # each feature's recent gains
        self._parents = [np.empty((0, settings.gates, 3), np.float32)] * n_outputs
        # Chances are capped at 1, so they must add up to more than the rows that are wanted.
        self._surplus, self._scale = 1.0, 0.0

    def plan(self, member: int) -> tuple[Draw, list[partial[Found]]]:
        """The next round's sample, and the searches to run on it."""
        settings, rng, credit = self._settings, self._rng, self._credit
        favoured = settings.favoured_share
        chances = favoured * credit / credit.sum() + (1 - favoured) / len(credit)
        self._chosen = (rng.exponential(size=len(credit)) / chances).argsort()[: settings.features]
        starts = self._starts(chances[self._chosen])
        jitter, searches = int(rng.integers(BIN_BYTES)), []
        search = partial(_search, settings, take_limits(self._limits, self._chosen), member)
        for first in range(0, len(starts), settings.task_rules):
            own, output = starts[first : first + settings.task_rules], int(self.outputs[first])
            searches.append(partial(search, output, jitter, own))
        key = int(rng.integers(2**32))
        return Draw(self._features[self._chosen], self._scale, key, settings.most_pull), searches

    def _starts(self, chances: np.ndarray) -> np.ndarray:
        """One random ramp; or an earlier rule that has lost a gate, and any that isn't searched."""
        settings, rng, n_rules = self._settings, self._rng, len(self.outputs)
        ramps = np.full((n_rules, settings.gates, 3), -1, np.float32)
        signs = rng.choice([-1, 1], n_rules)
        middles = TOP_BYTE * (0.5 + signs * rng.uniform(0, settings.start_reach, n_rules))
        features = rng.choice(len(chances), n_rules, p=chances / chances.sum())
        slopes = signs / settings.start_width
        ramps[:, 0] = np.column_stack([features, slopes, 0.5 - slopes * middles])

        places = np.full(len(self._features) + 1, -1)
        places[self._chosen] = np.arange(len(self._chosen))
        for output, parents in enumerate(self._parents):
            is_child = (self.outputs == output) & (rng.random(n_rules) < settings.child_share)
            rules = np.flatnonzero(is_child & (len(parents) > 0))
            children = parents[rng.integers(max(1, len(parents)), size=len(rules))]
            children[..., FEATURE] = places[children[..., FEATURE].astype(int)]
            is_unused = children[..., FEATURE] < 0
            order = (is_unused + rng.random(is_unused.shape)).argsort(axis=1)
            children = np.take_along_axis(children, order[..., None], axis=1)
            n_kept = np.maximum(1, (~is_unused).sum(axis=1, keepdims=True) - 1)
            children[np.arange(settings.gates) >= n_kept] = -1
            has_any = children[:, 0, FEATURE] >= 0
            ramps[rules[has_any]] = children[has_any]
        return ramps

    def aim(self, drawn: Drawn) -> None:
        """Size the next sample, from how the last one came out."""
        if self._scale:
            surplus = self._surplus * self._n_searched / max(1, drawn.n_rows)
            self._surplus = min(max(1, surplus), _MOST_SURPLUS)
        self._scale = self._surplus * self._n_searched / drawn.importance

    def as_stored(self, ramps: np.ndarray) -> np.ndarray:
        """Ramps that number the stored features, from those that number the searched ones."""
        return _renumbered(ramps, self._features[self._chosen])

    def learn(self, found: Found, thinned: Drawn, sums: Sums, max_step: float) -> Lesson:
        settings, ramps = self._settings, _renumbered(found.ramps, self._chosen)
        values, shift = np.zeros(len(ramps), np.float32), np.zeros(len(self._parents), np.float32)
        features = ramps[..., FEATURE].astype(int)
        for output, totals in enumerate(sums.of_outputs.T):
            own, curvatures = self.outputs == output, thinned.derivatives[len(shift) + output]
            sample = thinned.features, curvatures, found.ramps[own]
            limits = joint_limits(self._limits, features[own], ramps[own, :, SLOPE])
            solved = solve_rules(*sample, limits, sums.of_rules[own], totals, settings, max_step)
            values[own], shift[output] = solved
            self._parents[output] = np.vstack([self._parents[output], ramps[own & (values != 0)]])
        kept = values != 0
        earned = np.repeat(found.gains * kept, settings.gates)
        self._credit *= settings.decay
        self._credit += np.bincount(features.ravel() + 1, earned, len(self._credit) + 1)[1:] + 1e-30
        return Lesson(self.as_stored(found.ramps[kept]), self.outputs[kept], values[kept], shift)


def _renumbered(ramps: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    ramps = ramps.copy()
    ramps[..., FEATURE] = np.append(numbers, -1)[ramps[..., FEATURE].astype(int)]
    return ramps


def searched_rows(census: Census, n_outputs: int, settings: RuleSettings) -> int:
    """The size of a round's sample, which follows the rows that have something to teach."""
    counts, (fewest, most) = census.counts, settings.searched_rows
    wanted = settings.rows_a_rare_row * (counts.sum() - counts.max())
    if census.is_regression:
        wanted = settings.searched_share * counts.sum()
    return int(max(fewest, min(wanted, most, _MOST_DERIVATIVES // n_outputs)))


def _search(
    settings: RuleSettings,
    limits: Limits,
    member: int,
    output: int,
    jitter: int,
    starts: np.ndarray,
    samples: list[Drawn],
) -> Found:
    features, derivatives, *_ = samples[member]
    gradients, curvatures = derivatives[output], derivatives[len(derivatives) // 2 + output]
    return search_rules(features, limits, gradients, curvatures, starts, jitter, settings)


def search_rules(
    features: np.ndarray,
    limits: Limits,
    gradients: np.ndarray,
    curvatures: np.ndarray,
    starts: np.ndarray,
    jitter: int,
    settings: RuleSettings,
) -> Found:
    """The rule that each start becomes, on one output's sample."""
    whole = [float(np.abs(own).sum()) + 1e-30 for own in (gradients, curvatures)]
    # What a rule gains on average by chance. Sampling, weights and a target's noise all raise it.
    chance = float(np.square(gradients).sum()) / whole[1]
    tolls = chance * settings.toll, chance * settings.last_toll
    units = whole[0] / WHOLE, whole[1] / WHOLE
    tuning = Tuning(
        np.array(settings.widths, np.int32), jitter, float(settings.ridge), *tolls, *units, limits
    )
    n_rows = len(gradients)
    scratch = Scratch(
        reach=aligned_empty(1, n_rows),
        rows=np.empty(n_rows, np.int32),
        cells=np.empty(n_rows, np.int64),
        histogram=np.empty((len(features) + 3, BINS), np.int64),
        prefixes=np.zeros((5, BINS + 1)),
        gains=np.empty(BINS),
        choices=np.zeros(BINS, np.int64),
    )
    found = Found(starts.copy(), np.empty(len(starts), np.float32))
    grow_rules(features, tuning, scratch, gradients, curvatures, *found)
    return found


def _thin(size: int, samples: list[Drawn]) -> list[Drawn]:
    """Enough of each sample to tell how alike two rules are."""
    thinned = []
    for own in samples:
        rows = np.arange(0, own.n_rows + 1, 1 + own.n_rows // size)
        rows = np.append(rows, [own.n_rows] * (len(padded(rows)) - len(rows))).astype(np.intp)
        features, derivatives = own.features.take(rows, axis=1), own.derivatives.take(rows, axis=1)
        thinned.append(own._replace(features=features, derivatives=derivatives))
    return thinned


def solve_rules(
    features: np.ndarray,
    curvatures: np.ndarray,
    ramps: np.ndarray,
    limits: Limits,
    sums: np.ndarray,
    totals: np.ndarray,
    settings: RuleSettings,
    max_step: float,
) -> tuple[np.ndarray, float]:
    """One output's step: each rule's weight, which is 0 if it is dropped, and the intercept.

    Centring the rules takes the intercept out of the solve. Their gradients and variances are
    exact, and only their correlations come from the sample's `features` and `curvatures`. The
    variances are divided by the rate: a lone rule then takes that share of its Newton step, and
    several that are alike take less than a whole one between them. `limits` are the rules' own.
    """
    (pulls, masses, squares, noises, noise_squares), (pull, mass, pull_squares) = sums.T, totals
    means = masses / (mass + 1e-30)
    pulls, variances = pulls - means * pull, np.maximum(0, squares - means * masses)
    # A pull's variance by chance, if noise is even; and from its own rows, which may be outliers.
    even = pull_squares / (mass + 1e-30) * (variances + settings.ridge)
    own = noise_squares - 2 * means * noises + means**2 * pull_squares
    is_kept = pulls**2 > np.maximum(settings.least_gain * even, settings.fewest_rows * own)
    is_kept &= usable(limits, len(ramps))
    values = np.zeros(len(ramps))
    if is_kept.any():
        rule_outputs(features, ramps[is_kept], x := aligned_empty(is_kept.sum(), len(curvatures)))
        x -= means[is_kept, None].astype(np.float32)
        x *= np.sqrt(curvatures)
        gram, variances = dsyrk(1, x.T, trans=1), variances[is_kept]
        scales = np.sqrt(variances / (gram.diagonal() + 1e-30))
        gram *= np.outer(scales, scales)
        np.fill_diagonal(gram, (variances + settings.ridge) / settings.rate)
        signs = take_limits(limits, is_kept).signs
        values[is_kept] = solve_with_signs(gram, pulls[is_kept], signs).clip(-max_step, max_step)
    return values, np.clip(pull / (mass + settings.ridge), -max_step, max_step) - means @ values


def grow_rules_of(
    members: list[RuleMember],
    held: Held,
    objective: Objective,
    class_shares: np.ndarray,
    settings: RuleSettings,
    context: FitContext,
) -> tuple[History, bool]:
    """The rounds up to the least held-out loss, and whether they ran out while it was falling."""
    rounds: History = []
    pool = context.pool

    def sweep(summarise: Any, given: Any, merge: Any, uses: list[Any]) -> list[Any]:
        return held.reduce(partial(summarise, objective, rounds[:], given), merge, uses, pool)

    draws, thin = [own.plan(0)[0] for own in members], partial(_thin, settings.compared_rows)
    (thinned,) = sweep(draw_samples, draws, merge_samples, [thin])
    best, kept, mark, progressed = np.inf, 0, np.inf, 0
    pool.progress.start("all rows", None)
    while len(rounds) <= settings.most_rounds:
        for member, drawn in zip(members, thinned, strict=True):
            member.aim(drawn)
        draws, searches = map(list, zip(*(m.plan(at) for at, m in enumerate(members)), strict=True))
        uses = [thin, *(search for own in searches for search in own)]
        thinned, *results = sweep(draw_samples, draws, merge_samples, uses)

        loss, weight = sum(own.loss for own in thinned), sum(own.valid_weight for own in thinned)
        pool.progress.advance(bool(rounds), loss / weight)
        if loss < best:
            best, kept = loss, len(rounds)
        least = objective.least_gain(class_shares * weight, loss)
        if loss < mark - least * max(1, len(rounds) / settings.easy_rounds):
            mark, progressed = loss, len(rounds)
        # Rules that haven't helped from the start seldom do later.
        if len(rounds) - progressed >= min(settings.patience, 2 + progressed):
            return rounds[:kept], False
        if not context.budget.allows_step():
            break

        each = iter(results)
        found = [
            Found(*map(np.concatenate, zip(*islice(each, len(own)), strict=True)))
            for own in searches
        ]
        pairs = [(m.as_stored(own.ramps), m.outputs) for m, own in zip(members, found, strict=True)]
        (sums,) = sweep(sum_rules, pairs, merge_sums, [list])
        steps = repeat(objective.max_step)
        rounds.append(list(map(RuleMember.learn, members, found, thinned, sums, steps)))
    return rounds[:kept], True
