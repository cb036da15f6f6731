"""The tuned numbers of the boosted learner. Those that suit one loss are its objective's."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RuleSettings:
    """For the rounds on all the rows. A gain is in units of what chance gives on average."""

    # Stopping
    patience: int = 3  # rounds without progress
    # After these, progress must be the greater the more rounds there are. Otherwise a target
    # without noise would go on for hours.
    easy_rounds: int = 64
    most_rounds: int = 2_000

    # A round's step
    round_rules: int = 128  # that are searched for
    rate: float = 0.5
    ridge: float = 10.0
    least_gain: float = 10.0  # of a rule that is kept
    fewest_rows: float = 7.0  # that its gain must in effect rest on
    compared_rows: int = 4_096  # that give the rules' correlations

    # The sample
    searched_rows: tuple[int, int] = 8_192, 256_000  # the fewest and the most
    rows_a_rare_row: float = 2.5  # for each row that isn't of the largest class
    searched_share: float = 0.25  # of the rows, for a target

    most_pull: float = 4.0  # of one row, in typical rows; or every rule would close on an outlier

    # The features
    directions: int = 24  # of each member's stages, besides the inputs
    features: int = 40  # that a round searches
    favoured_share: float = 0.6  # of those are drawn by their recent gains, and the rest evenly
    decay: float = 0.7  # of those gains, at each round

    # The search
    task_rules: int = 4  # so that a round has a search for each of 32 threads
    gates: int = 4
    widths: tuple[int, ...] = 1, 3, 8, 20, 40  # of a ramp, in 64ths of its feature's range
    toll: float = 4.0  # the gain that a gate must add
    last_toll: float = 30.0  # the same for a rule's last gate, which chance most often fills
    child_share: float = 0.7  # of the rules start from an earlier one, and the rest from one ramp
    start_reach: float = 0.35  # how far past the middle of the range that ramp may lie
    start_width: float = 32.0  # in bytes


@dataclass(frozen=True)
class SearchSettings:
    """For the shares of the candidates that further effort tries."""

    doubt: float = 3.0  # the pull toward equal shares, in losses of a row of the rarest class
    # Each candidate that is kept adds its time to every prediction.
    least_part: float = 0.1  # of the largest share
    most_kept: int = 6


@dataclass(frozen=True)
class BoostSettings:
    """Counts of rows are of distinct rows. A weight of 1 is a typical row of the rarest class."""

    # Members. Each validates on a split, and the model is their mean.
    most_members: int = 10  # further folds share them
    final_members: int = 3  # where the splits leave rows out, these learn from all of them

    # With this many rows, and this many of the rarest class, one held-out part says when to stop.
    # One set of rules then learns from all the rest, in a fifth of the time that five would take.
    ample_rows: int = 200_000
    ample_rare_rows: int = 12_500
    ample_folds: tuple[int, int] = 10, 20  # the fewest and the most, of which one is held out
    held_rare_rows: int = 8_000  # within those limits
    # Rules must then undo what stages learn of their sample's noise. So stages stop once a round
    # takes less than this share off the loss.
    ample_gain: float = 0.02

    # Rules follow the stages if the sample leaves rows out, if the rows are ample, or if the stages
    # of this many rows reach `most_rounds`.
    least_rule_rows: int = 50_000
    rules: RuleSettings = field(default_factory=RuleSettings)
    search: SearchSettings = field(default_factory=SearchSettings)

    # Stopping
    round_stages: int = 8  # grown in one kernel call, and validated together
    most_rounds: int = 40
    patience: int = 2  # rounds without progress

    # A stage's step
    ridge: float = 2.0
    rate: float = 0.25  # the share of a Newton step that is taken, from `full_rate_rows` up
    least_rate: float = 0.15
    full_rate_rows: int = 20_000
    # The rate rises over these: a weak signal is used up early, and wants small steps.
    warm_rounds: int = 4

    # A stage's gates
    depth: int = 5
    additive_depth: int = 3  # more gates on one column would only make its curve jagged
    # With fewer rows, the last level would gain nothing, and doubles a stage's time and size.
    full_depth_rows: int = 2_000
    # From nearly linear to nearly a step, for each standard deviation of a gate's rows.
    steepness: tuple[float, float] = 0.5, 30.0
    searched_share: float = 0.4  # of the rows, on which gates are chosen
    searched_rows: tuple[int, int] = 64, 8_192  # the fewest and the most
    searched_outputs: int = 3  # with more outputs, each stage's gates serve a few of them

    # The directions along which gates may face. A stage draws 32.
    single_lanes: int = 16  # that read one input
    # This share of the others are past winners, changed a little. The rest are contrasts: an input
    # less one that is correlated with it.
    nudged_share: float = 0.6
    favoured_share: float = 0.6  # of inputs are drawn by their recent gains, and the rest evenly
    decay: float = 0.9  # of those gains, at each stage
    nudge: float = 0.5  # the most that a past winner's weight changes, as a share of itself
    new_term: float = 0.7  # the largest weight of the input that it gains
    past_winners: int = 16
    partners: int = 3  # of each input, for contrasts
    scored_rounds: int = 1  # the first rounds, whose gates may always read target encodings

    # Of over twice so many rows, a round learns from about this many. With a third fewer, average
    # precision falls by 0.2 on large tables.
    kept_rows: int = 24_576
    kept_width: int = 160  # each thread copies those rows, so Z mustn't be wider
    least_chance: float = 0.02  # so that no row stands for more than 50

    # Direct links
    link_kurtosis: float = 9.0  # above this, a column is linked by its rank under the log link
    link_rows: int = 8_192  # these two bound the Gram matrix's cost
    link_columns: int = 256
    link_ridge: float = 6.0  # times columns / rows of the rarest class
    # Links get this part of the slope that fits best, since gates must undo a trend that misleads.
    link_trust: float = 0.9
    half_trust_rows: int = 40  # of the rarest class, at which they get half of that


_SLOW = dict(rate=0.17, least_rate=0.1, most_rounds=80, patience=3)
_THOROUGH = dict(searched_share=1.0, searched_rows=(64, 24_576))
# What further effort tries, in this order, as changes to `BoostSettings` and its `rules`. None is
# better than the default on most tables. They gain by erring in different ways.
VARIANTS: tuple[dict[str, Any], ...] = (
    # No linear start
    dict(_SLOW, link_trust=0.0, depth=6, rules=dict(directions=0)),
    # Smooth, slanting gates
    dict(
        steepness=(0.3, 3.0),
        single_lanes=8,
        ridge=8.0,
        link_trust=0.0,
        most_rounds=80,
        patience=3,
        rules=dict(widths=(8, 20, 40), rate=0.35),
    ),
    # Sharp gates on single columns, as in trees
    dict(
        _THOROUGH,
        steepness=(8.0, 300.0),
        single_lanes=28,
        rules=dict(directions=0, gates=5, widths=(1, 3, 8)),
    ),
    # Gates that are chosen nearly at random
    dict(
        depth=6,
        searched_share=0.1,
        searched_rows=(64, 2_048),
        ridge=0.5,
        steepness=(0.5, 10.0),
        most_rounds=60,
        rules=dict(features=16, toll=2.0),
    ),
    # Few interactions
    dict(_THOROUGH, depth=3, most_rounds=120, patience=4, rules=dict(gates=3, least_gain=6.0)),
    # Hardly any ridge
    dict(
        _SLOW,
        ridge=0.2,
        link_trust=0.0,
        single_lanes=26,
        steepness=(2.0, 100.0),
        favoured_share=0.8,
        rules=dict(directions=0, ridge=3.0, rate=0.3),
    ),
    # Many interactions
    dict(depth=7, steepness=(1.0, 60.0), ridge=3.0, rules=dict(directions=8, gates=6)),
    # Gates on many columns
    dict(
        _THOROUGH,
        depth=4,
        single_lanes=2,
        nudged_share=0.85,
        nudge=0.3,
        new_term=0.4,
        steepness=(1.0, 15.0),
        most_rounds=80,
        patience=3,
        rules=dict(ridge=30.0),
    ),
    # Small steps
    dict(_SLOW, scored_rounds=3, rules=dict(directions=0, rate=0.3, patience=6)),
)
