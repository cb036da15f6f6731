"""The tuned numbers of the flat learner "balanced"."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self


class Style(NamedTuple):
    """One network's nodes. Sparse ones read two columns, and dense ones all."""

    sparse_share: float  # of the nodes
    sparse_scale: float  # scales run from linear nodes to nearly steps
    dense_scale: float
    focus: float = 0.0  # the share of the columns' chances that the screen deals
    ranks: bool = True  # whether sparse nodes read the ranks too


@dataclass(frozen=True)
class BalancedSettings:
    """Counts of rows are of distinct rows. A ridge strength is for each node."""

    # Only one style follows the screen: most small tables have few columns, and one that says too
    # little to pass may still help.
    styles: tuple[Style, ...] = (
        Style(0.6, 3, 1),
        Style(0.6, 8, 3, focus=0.9),
        Style(0.6, 6, 2),
        Style(0, 0, 8),
        Style(1, 15, 0, ranks=False),
    )
    wide_scales: tuple[float, ...] = 0.5, 1.0  # in their place, with more columns than rows
    nodes: tuple[int, int] = 32, 256  # the fewest and the most
    nodes_a_row: int = 2  # for tiny data, where more would only swell the model
    alphas: tuple[float, ...] = 1.5e-6, 4e-5, 8e-4

    # A linear network's output doesn't level off, so it keeps the surest rows in order. At this
    # scale its ridge is a few hundredths of the columns' total variance. 0 leaves it out.
    linear_scale: float = 0.1
    # For classes, strengths score alike for it but rank differently, so chance would choose.
    linear_alpha: int | None = 1  # a position in the strengths; None searches them

    # The first pilot and the linear network lean on the screen, yet can still find what it missed.
    focus: float = 0.5
    screens: bool = True

    # With fewer rows, in all or in a class, pilots would leave too few to be scored.
    pilot_rows: float = 2_000
    pilot_class_rows: int = 100
    pilot_share: float = 0.6  # of the splits
    pilot_rounds: int = 3  # pilots for the columns, and as many for the directions
    most_pilot_rows: int = 16_000
    pilot_alpha: float = 7e-7
    pilot_sparse_scale: float = 3.0
    pilot_dense_scale: float = 1.5
    # The networks that pilots shape have many rows, which bear a weaker ridge and sharper nodes.
    piloted_nodes: tuple[int, int] = 384, 1024
    root_rows_a_step: float = 12.5  # they gain 64 nodes as the root of the rows rises by this
    piloted_alphas: tuple[float, ...] = 7e-9, 7e-7, 7e-5
    piloted_sparse_scale: float = 5.0
    piloted_linear_scale: float = 0.02

    def for_classes(self, n_classes: int) -> Self:
        if n_classes > 256:  # each strength costs a set of weights for every class and fold
            return replace(self, alphas=(8e-4, 4e-5))
        # Many classes leave each fewer rows, so they also try a stronger ridge.
        return self if n_classes == 2 else replace(self, alphas=(*self.alphas, 1.6e-2))

    def for_targets(self) -> Self:
        """A target may have almost no noise, or almost no signal."""
        return replace(
            self,
            alphas=(2e-9, 6e-8, 1.5e-6, 4e-5, 8e-4, 1.6e-2),
            piloted_alphas=(1e-10, 3e-9, 1e-7, 3e-6, 1e-4),
            linear_alpha=None,
        )
