"""The tuned numbers of the boosted learner. Those that suit one loss are its objective's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BoostSettings:
    """Counts of rows are of distinct rows. A weight of 1 is a typical row of the rarest class."""

    # Members. Each validates on a split, and the model is their mean.
    most_members: int = 10  # further folds share them
    final_members: int = 3  # where the splits leave rows out, these learn from all of them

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

    # Of over twice so many rows, a round learns from about this many. With a third fewer, average
    # precision falls by 0.2 on large tables.
    kept_rows: int = 24_576
    kept_width: int = 160  # each thread copies those rows, so Z mustn't be wider
    least_chance: float = 0.02  # so that no row stands for more than 50

    # Direct links
    link_rows: int = 8_192  # these two bound the Gram matrix's cost
    link_columns: int = 256
    link_ridge: float = 6.0  # times columns / rows of the rarest class
    # Links get this part of the slope that fits best, since gates must undo a trend that misleads.
    link_trust: float = 0.9
    half_trust_rows: int = 40  # of the rarest class, at which they get half of that
