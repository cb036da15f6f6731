"""Slow, obvious versions of every kernel and solver. Nothing here comes from the package."""

import itertools
import math

import numpy as np

RANK_TOLERANCE = 1e-13


def sigmoid(x):
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "sine": np.sin,
    "rbf": lambda x: np.exp(-(x**2)),
}


def hidden(Z, weights, biases, activation="sigmoid"):
    return ACTIVATIONS[activation](Z @ weights + biases)


def scale_to_range(X, training):
    low, high = training.min(axis=0), training.max(axis=0)
    span = np.where(high > low, high - low, np.inf)
    return (2 * X - low - high) / span


def targets(codes, n_classes):
    one_hot = np.where(codes[:, None] == np.arange(n_classes), 1.0, -1.0)
    return one_hot[:, 1:] if n_classes == 2 else one_hot


def decide(outputs):
    return (outputs[:, 0] > 0).astype(int) if outputs.shape[1] == 1 else outputs.argmax(axis=1)


def minimum_norm(H, T):
    return np.linalg.pinv(H, rcond=RANK_TOLERANCE) @ T


def ridge(H, T, weight, penalties):
    """Minimise the weighted mean squared error plus sum(penalties * beta**2)."""
    root = np.sqrt(weight)[:, None]
    stacked = np.vstack([H * root, np.diag(np.sqrt(penalties))])
    return minimum_norm(stacked, np.vstack([T * root, np.zeros((H.shape[1], T.shape[1]))]))


def balanced_weights(codes, weight):
    classes = np.unique(codes)
    totals = {code: weight[codes == code].sum() for code in classes}
    return np.array([w / totals[c] / len(classes) for c, w in zip(codes, weight, strict=True)])


def confusion(truth, predicted, n_classes, weight=None):
    counts = np.zeros((n_classes, n_classes))
    for row, (t, p) in enumerate(zip(truth, predicted, strict=True)):
        counts[t, p] += 1 if weight is None else weight[row]
    return counts


def gmean(truth, predicted, n_classes):
    if len(set(truth)) < n_classes:
        return np.nan
    recalls = [np.mean(predicted[truth == code] == code) for code in range(n_classes)]
    return np.prod(recalls) ** (1 / n_classes)


def fold_scores(H, codes, splits):
    """The published loop for one network: a pinv for each fold."""
    n_classes = codes.max() + 1
    T = targets(codes, n_classes)
    return [
        gmean(codes[valid], decide(H[valid] @ minimum_norm(H[train], T[train])), n_classes)
        for train, valid in splits
    ]


def incumbent(scores):
    best = 0
    for challenger, score in enumerate(scores):
        if score > scores[best] + 1e-12:
            best = challenger
    return best


def feistel_place(rank, size, bits, key):
    low_bits, word, mixer = bits // 2, 2**64, 0x9E3779B97F4A7C15
    while True:
        high, low = divmod(rank, 2**low_bits)
        for step in range(6):
            noise = (key + step * 2**40 + (low if step % 2 else high)) * mixer % word
            noise = (noise ^ noise >> 32) * mixer % word >> 32
            if step % 2:
                high ^= noise % 2 ** (bits - low_bits)
            else:
                low ^= noise % 2**low_bits
        rank = high * 2**low_bits + low
        if rank < size:
            return rank


def deal_rows(codes, places, n_folds):
    """Line the rows up by class, then place, and deal them like cards."""
    folds = np.empty(len(codes), int)
    folds[np.lexsort((places, codes))] = np.arange(len(codes)) % n_folds
    return folds


def deal_groups(shares, order, n_folds):
    load, folds = np.zeros((n_folds, shares.shape[1])), np.empty(len(shares), int)
    for group in order:
        folds[group] = min(range(n_folds), key=lambda k: (load[k] @ shares[group], load[k].sum()))
        load[folds[group]] += shares[group]
    return folds


def knots(x, weight, count):
    """Weighted quantiles, and the weight below each plus half of the weight on it."""
    x, weight = x[~np.isnan(x)], weight[~np.isnan(x)] / weight[~np.isnan(x)].sum()
    values = [
        min(value for value in x if weight[x <= value].sum() >= level - 1e-9)
        for level in np.linspace(0, 1, count)
    ]
    return values, [weight[x < value].sum() + weight[x == value].sum() / 2 for value in values]


def count_oddities(X, limits):
    """Each column's missing, outside and faint values."""
    X, (low, high, least, usual) = X[:, : limits.shape[1]], limits
    kinds = np.isnan(X), (low > X) | (high < X), (np.abs(X) < least) & (usual != X)
    return np.sum(kinds, axis=1)


def walk_credits(function, start, steps, n_players):
    """Each player's sum of the changes in function(state), as its steps are added in turn.

    `steps` is a list of (player, change). The result is (rows, players, outputs).
    """
    state = start + 0 * steps[0][1]
    credits = np.zeros((len(state), n_players, function(state).shape[1]))
    for player, change in steps:
        credits[:, player] += function(state + change) - function(state)
        state = state + change
    return credits


def soft_tree(inputs, leaves, gate=0):
    """A stage's outputs, from its gates' inputs, (rows, gates), and leaves, (outputs, leaves)."""
    if gate >= inputs.shape[1]:
        return leaves[:, gate - inputs.shape[1]]
    passed = inputs[:, [gate]].clip(0, 1)
    sides = [soft_tree(inputs, leaves, 2 * gate + side) for side in (1, 2)]
    return (1 - passed) * sides[0] + passed * sides[1]


def shapley_values(function, rows, background):
    """By their definition, over every set of columns. The tables are dicts of arrays."""
    names = list(rows)
    n, m, d = len(rows[names[0]]), len(background[names[0]]), len(names)
    worth = {}
    for chosen in itertools.product([False, True], repeat=d):
        mixed = {
            name: np.repeat(rows[name], m) if is_own else np.tile(background[name], n)
            for name, is_own in zip(names, chosen, strict=True)
        }
        scores = function(mixed)
        worth[chosen] = scores.reshape(n, m, *scores.shape[1:]).mean(axis=1)
    values = np.zeros((n, d, *scores.shape[1:]))
    for chosen, column in itertools.product(worth, range(d)):
        if not chosen[column]:
            gain = worth[(*chosen[:column], True, *chosen[column + 1 :])] - worth[chosen]
            values[:, column] += gain / (d * math.comb(d - 1, sum(chosen)))
    return values


def stability_index(old, new):
    """Over the deciles of `old`, which must have no ties or gaps."""
    edges = np.quantile(old, np.arange(1, 10) / 10)
    p, q = (np.bincount(edges.searchsorted(own), minlength=10) / len(own) for own in (old, new))
    return ((p - q) * np.log(p / q)).sum()


def pool_values(x, counts, size):
    """One column, with each run of values that a single row has put in pools of `size` rows."""
    values = np.unique(x[~np.isnan(x)])
    totals = {value: counts[x == value].sum() for value in values}
    common, pooled = [value for value in values if totals[value] >= min(size, 2)], x.copy()
    for low, high in zip([-np.inf, *common], [*common, np.inf], strict=True):
        pools = [[]]
        for value in values[(low < values) & (values < high)]:
            pools[-1].append(value)
            if sum(totals[own] for own in pools[-1]) >= size:
                pools.append([])
        left_over = pools.pop()
        if not pools:
            pooled[np.isin(x, left_over)] = next(filter(np.isfinite, (low, high)), np.nan)
            continue
        pools[-1] += left_over
        for pool in pools:
            below = np.cumsum([totals[value] for value in pool])
            lean = -0.5 if pool[0] == values[0] else 0.5  # away from the column's ends
            at = np.abs(2 * below[:-1] - below[-1] + lean).argmin()
            pooled[np.isin(x, pool)] = (pool[at] + pool[at + 1]) / 2
    return pooled


def centred_ridge(X, targets, weight, ridge):
    """The coefficients, and an intercept that has no penalty."""
    centres = [np.average(own, axis=0, weights=weight) for own in (X, targets)]
    weighted = (X - centres[0]).T * weight
    beta = np.linalg.solve(weighted @ X + ridge * np.eye(X.shape[1]), weighted @ targets)
    return beta, centres[1] - centres[0] @ beta
