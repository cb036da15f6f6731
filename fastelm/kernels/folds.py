"""Fold assignment that depends on the seed and a row's position, not on its partition.

Each row gets a place in a shuffle of its class. Dealing the places round the folds, each class
starting where the last one stopped, balances every class and the totals to within one row:

    class     a a a a a a a   b b b
    place     4 0 6 2 5 1 3   1 2 0     a keyed permutation of the row's rank in its class
    + first   4 0 6 2 5 1 3   8 9 7     class b starts after a's 7 rows
    fold of 3 1 0 0 2 2 1 0   2 0 1

A partition needs only the number of earlier rows of each class. The rows whose place is below m
are a uniform sample of m rows of the class.
"""

import numpy as np

from ._compile import Codes, CodesOut, Floats2, FloatsOut2, Indices, IndicesOut, helper, kernel

_ROUNDS = 6
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@helper
def _permute(rank: int, size: int, bits: int, key: int) -> int:
    """A Feistel network permutes 0..2^bits; repeat it until the result falls below `size`."""
    low_bits = bits // 2
    low_mask, high_mask = (1 << low_bits) - 1, (1 << (bits - low_bits)) - 1
    while True:
        high, low = rank >> low_bits, rank & low_mask
        for step in range(_ROUNDS):
            noise = np.uint64(key + (step << 40) + (low if step % 2 else high)) * _MIXER
            noise = (noise ^ (noise >> np.uint64(32))) * _MIXER
            if step % 2:
                high ^= np.int64(noise >> np.uint64(32)) & high_mask  # type: ignore[assignment]
            else:
                low ^= np.int64(noise >> np.uint64(32)) & low_mask  # type: ignore[assignment]
        rank = (high << low_bits) | low
        if rank < size:
            return rank


@kernel
def shuffle_classes(
    codes: Codes, sizes: Indices, bits: Indices, keys: Indices, seen: IndicesOut, places: IndicesOut
) -> None:
    """Give each row its place. `seen` counts each class's earlier rows; code -1 is left out."""
    for row in range(len(codes)):
        code = codes[row]
        places[row] = -1
        if code >= 0:
            places[row] = _permute(seen[code], sizes[code], bits[code], keys[code])
            seen[code] += 1


@kernel
def deal_rows(codes: Codes, places: Indices, first: Indices, n_folds: int, folds: CodesOut) -> None:
    for row in range(len(codes)):
        code = codes[row]
        folds[row] = (first[code] + places[row]) % n_folds if code >= 0 else -1


@kernel
def deal_groups(shares: Floats2, order: Indices, load: FloatsOut2, folds: CodesOut) -> None:
    """Put each group, in turn, in the fold where it least adds to the squared class shares.

    shares[group, class] is the group's share of the class; load[fold, class] starts at zero.
    """
    for group in order:
        best, best_overlap, best_size = 0, np.inf, np.inf
        for fold in range(len(load)):
            overlap = size = 0.0
            for code in range(shares.shape[1]):
                overlap += load[fold, code] * shares[group, code]
                size += load[fold, code]
            if overlap < best_overlap or (overlap == best_overlap and size < best_size):
                best, best_overlap, best_size = fold, overlap, size
        folds[group] = best
        for code in range(shares.shape[1]):
            load[best, code] += shares[group, code]
