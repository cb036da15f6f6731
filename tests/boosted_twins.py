"""Slow, obvious versions of boosting's kernels and solvers. Nothing here comes from the package.

Gates and directions are dense here: a row of weights for each.
"""

from itertools import combinations, product

import numpy as np


def dense(bounds, columns, weights, width):
    matrix = np.zeros((len(bounds) - 1, width))
    for row in range(len(matrix)):
        for term in range(bounds[row], bounds[row + 1]):
            matrix[row, columns[term]] += weights[term]
    return matrix


def reach(Z, gates, biases):
    """The share of each row that gets to each gate, and then to each leaf."""
    shares = [np.ones(len(Z))]
    for gate, (weights, bias) in enumerate(zip(gates, biases, strict=True)):
        opened = np.clip(Z @ weights + bias, 0, 1)
        shares += [shares[gate] * (1 - opened), shares[gate] * opened]
    return np.column_stack(shares)


def leaf_step(gradient, curvature, ridge):
    """Newton's step for the leaves, whose ridge is on each gate's ±1 and on an intercept."""
    n = len(gradient)
    paths = [np.eye(n)[-1]]
    for gate in range(n - 1):
        paths += [paths[gate] - np.eye(n)[gate], paths[gate] + np.eye(n)[gate]]
    design = np.array(paths[n - 1 :])
    hessian = design.T @ np.diag(curvature) @ design + ridge * np.eye(n)
    return design @ np.linalg.solve(hessian, design.T @ gradient)


def strips(Z, length):
    return np.array([Z[start : start + length].T for start in range(0, len(Z), length)])


def class_derivatives(scores, codes, weight):
    """The gradient, the curvature and the importance. A single output is class 1's."""
    every = np.vstack([0 * scores, scores]) if len(scores) == 1 else scores
    powers = np.exp(every - every.max(axis=0))
    classes = np.arange(len(every))[-len(scores) :]
    p = np.clip(powers / powers.sum(axis=0), 1e-7, 1 - 1e-7)[classes]
    gradient = weight * (np.array([codes == code for code in classes]) - p)
    curvature = weight * p * (1 - p)
    return gradient, curvature, np.sqrt((gradient**2 + 0.1 * weight * curvature).sum(axis=0))


def error_derivatives(scores, targets, weight):
    return with_importance(targets - scores, 1 + 0 * scores, weight)


def tweedie_derivatives(power, scores, targets, weight):
    """By differences of the negative log likelihood."""

    def loss(own):
        terms = [own if k == 0 else np.expm1(k * own) / k for k in (2 - power, 1 - power)]
        return terms[0] - targets * terms[1]

    before, at, after = (loss(scores.astype(float) + step) for step in (-1e-4, 0, 1e-4))
    return with_importance((before - after) / 2e-4, (before - 2 * at + after) / 1e-8, weight)


def pinball_derivatives(share, scores, targets, weight):
    gradient, sizes = share - (targets <= scores), np.abs(targets - scores)
    least = 0.3 * np.average(sizes**0.25, axis=1, weights=weight)[:, None] ** 4
    return with_importance(gradient, np.abs(gradient) / np.maximum(sizes, least), weight)


def with_importance(gradient, curvature, weight):
    squares = (gradient.astype(float) ** 2).sum(axis=0)
    importance = weight * np.sqrt(squares + 0.25 * np.average(squares, weights=weight))
    return weight * gradient, weight * curvature, importance


def trust(errors, weight, leaves):
    """For each target, the share of a stage's gain that noise alone would not have given."""
    gradients, curvatures = errors * weight @ leaves, weight @ leaves
    noise = errors**2 @ weight / np.count_nonzero(weight)
    by_chance = noise * (curvatures / (curvatures + 1)).sum()
    return np.maximum(0, 1 - by_chance / (gradients**2 / (curvatures + 1)).sum(axis=1))


def systematic_sample(chances, offset):
    ends = offset + np.cumsum(chances)
    return np.flatnonzero(np.floor(ends) > np.floor(ends - chances))


def ramp_gain(opened, gradients, curvatures, ridge):
    def gain(share):
        return ((gradients @ share) ** 2 / (curvatures @ share + ridge)).sum()

    return gain(opened) + gain(1 - opened) - gain(np.ones(len(opened)))


def random_ramps(values, picks, steepness):
    """Each (direction, start, slope) that a gate may choose, given its own rows' values."""
    probed = values[:: 1 + len(values) // 64]
    mean = probed.mean(axis=0)
    spread = np.maximum(probed.std(axis=0), 2e-4 * (1 + np.abs(mean)))
    for (attempt, lane), pick in np.ndenumerate(picks):
        inward, step = mean[lane] - values[int(pick * len(values)), lane], 0.0173 * spread[lane]
        start = mean[lane] - np.trunc(inward / step) * step
        yield lane, start, np.copysign(steepness[attempt, lane] / spread[lane], inward)


def direction(u, single, credit, partners, contrasts, past, past_gains, is_open=True):
    """A list of (input, weight), from one lane's uniform numbers. `past` holds such lists."""
    is_open = np.broadcast_to(is_open, len(credit))
    chances = np.cumsum(is_open * (0.6 * credit / credit[is_open].sum() + 0.4 / is_open.sum()))
    first, earlier = int(np.argmax(chances > u[0])), int(u[2] ** 2 * len(past))
    if single:
        terms = [(first, 1.0)]
    elif u[1] < 0.6 and past_gains[earlier] > 0:
        jitter = 1 + u[3] * 0.5 * (2 * u[5:] - 1)
        weights = {i: w * jitter[place] for place, (i, w) in enumerate(past[earlier])}
        if first not in weights and len(weights) == 12:
            del weights[min(weights, key=lambda i: abs(weights[i]))]
        weights[first] = weights.get(first, 0) + 0.7 * (2 * u[4] - 1)
        terms = list(weights.items())
    else:
        k = int(u[3] ** 2 * partners.shape[1])
        terms = [(first, 1.0), (partners[first, k], contrasts[first, k])]
    terms = [(i, w) for i, w in terms if is_open[i]]
    length = np.linalg.norm([w for _, w in terms])
    return [(i, w / length) for i, w in terms]


def credit_directions(lanes, gains, current, credit, past, past_gains):
    """The inputs' new credit, and the best directions with their gains."""
    credit, ranked = 0.9 * credit, list(zip(0.9 * past_gains, past, strict=True))
    for lane, terms in enumerate(current):
        ranked.append((gains[lanes == lane].sum(), terms))
        for i, weight in terms:
            credit[i] += ranked[-1][0] * weight**2
    return credit, *zip(*sorted(ranked, key=lambda pair: -pair[0])[: len(past)], strict=True)


def cross_gain(cells, folds, gradient, hessian, ridge):
    gain = variance = 0.0
    for cell in np.unique(cells):
        sums = [gradient[(cells == cell) & (folds == fold)].sum() for fold in np.unique(folds)]
        for first, second in combinations(sums, 2):
            term = first * second / (hessian[cells == cell].sum() + ridge)
            gain, variance = gain + term, variance + term**2
    return gain, variance


def network_outputs(Z, network):
    """From the fields of a public `Network`, as its docstring says."""
    values = Z @ network.weights + network.biases
    if network.parents is None:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-values)) @ network.output_weights
    H = np.clip(values, 0, 1)
    for node, parent in enumerate(network.parents):
        H[:, node] *= 1 if parent < 0 else H[:, parent]
    return H @ network.output_weights + Z @ network.links


def grow(Z, codes, weight, scores, pairs, random, n_searched, n_gates):
    """Two classes' scores after a stage for each item of `random`, and the inputs' credit.

    Z has its standardised columns and then their ranks. The ridge is 2, and the rate a quarter.
    The scores are None if two ramps of a gate gained so alike that rounding could choose either.
    """
    d = Z.shape[1] // 2
    credit, past, past_gains = np.full(d, 1e-30), [[]] * 16, np.zeros(16)
    for offset, uniform, picks, steepness in random:
        (g,), (h,), importance = class_derivatives(scores[None], codes, weight)
        chances = np.minimum(1, importance * n_searched / importance.sum())
        rows = systematic_sample(chances, offset)
        given = credit, *pairs, past, past_gains
        current = [direction(u, lane < 16, *given) for lane, u in enumerate(uniform)]
        along = np.zeros((32, 2 * d))
        for lane, terms in enumerate(current):
            for i, share in terms:
                along[lane, i + d * (lane < 16)] += share

        values, members, chosen = Z @ along.T, [rows], []
        for gate in range(n_gates):
            own, options = members[gate], [(0.0, -1, 0.0, 0.0)]
            sampled = [g[own] / chances[own]], [h[own] / chances[own]]
            ramps = random_ramps(values[own], picks[gate], steepness[gate]) if len(own) > 1 else ()
            for lane, start, slope in ramps:
                opened = np.clip((values[own, lane] - start) * slope, 0, 1)
                options.append((ramp_gain(opened, *np.array(sampled), 2), lane, start, slope))
            *_, second, best = sorted([(0.0, -1), *options])
            if 0 < best[0] < (1 + 1e-5) * second[0]:
                return None, None
            chosen.append(best)
            _, lane, start, slope = chosen[-1]
            passes = (values[own, lane] - start) * slope > 0.5
            members += [own[~passes], own[passes]]
        gains, lanes, starts, slopes = map(np.array, zip(*chosen, strict=True))
        credit, past_gains, past = credit_directions(
            lanes, gains, current, credit, past, past_gains
        )
        past_gains = np.array(past_gains)

        H = reach(Z, along[lanes] * slopes[:, None], -starts * slopes)[:, n_gates:]
        scores = scores + H @ np.clip(leaf_step(g @ H, h @ H, 2) / 4, -1, 1)
    return scores, credit


def ramp_products(features, ramps):
    """(rules, rows), from features of shape (features, rows). The feature -1 is no gate."""
    products = np.ones((len(ramps), features.shape[1]))
    for rule, gates in enumerate(ramps):
        for feature, slope, bias in gates:
            if feature >= 0:
                products[rule] *= np.clip(features[int(feature)] * float(slope) + bias, 0, 1)
    return products


def luck(keys):
    """MurmurHash3's mixing, less its last shift, as a number from 0 to 1."""
    mixed = []
    for key in np.asarray(keys).tolist():
        x = key % 2**32
        x = (x ^ x >> 16) * 0x85EBCA6B % 2**32
        mixed.append(((x ^ x >> 13) * 0xC2B2AE35 % 2**32 >> 9) / 2**23)
    return np.array(mixed)


def best_ramp(features, gradients, curvatures, reach, widths, jitter, ridge, among, asked):
    """Try every ramp, with each byte at the middle of its bin of four.

    Returns the best gain, that ramp, and the gain without any. `asked` gives the signs that the
    rule's weight must have, once it has these further ramps.
    """
    reach = np.where(reach > 0.05, reach, 0)

    def gain(x, *ramps):
        is_allowed = all(sign * (gradients @ x) >= 0 for sign in asked(*ramps))
        return is_allowed * (gradients @ x) ** 2 / (curvatures @ x**2 + ridge)

    tried = []
    for feature in among:
        middles = (features[feature].astype(int) + jitter) // 4 + 0.5
        for width in widths:
            for start in range(66 - width):
                rising = np.clip((middles - start) / width, 0, 1)
                slope, bias = 1 / (4 * width), (jitter - 4 * start) / (4 * width)
                for x, *ramp in (rising, slope, bias), (1 - rising, -slope, 1 - bias):
                    tried.append((gain(reach * x, (feature, *ramp)), (feature, *ramp)))
    return *max(tried), gain(reach)


def grow_rule(features, signs, groups, gradients, curvatures, start, tolls, *tuning):
    """The rule that a start of ramps becomes, and its gain."""
    ramps, everything, last = [tuple(own) for own in start], range(len(features)), len(start) - 1

    def asked(*further):
        used = [(int(feature), slope) for feature, slope, _ in (*ramps, *further) if feature >= 0]
        if further and not set.intersection(*(groups[feature] for feature, _ in used)):
            return -1, 1
        return [signs[feature] * slope for feature, slope in used]

    def choose(gate, among, toll):
        ramps[gate] = -1, 0, 0
        rows = features, gradients, curvatures, ramp_products(features, [ramps])[0]
        gain, ramp, without = best_ramp(*rows, *tuning, among, asked)
        if gain > without + toll:
            ramps[gate] = ramp
            return gain
        return without

    for gate in range(last):
        if ramps[gate][0] < 0:
            choose(gate, everything, 0)
    for gate in range(last):
        gain = choose(gate, [max(0, int(ramps[gate][0]))] if gate else everything, tolls[0])
    if all(feature >= 0 for feature, *_ in ramps[:last]):
        gain = choose(last, everything, tolls[1])
    return ramps, gain


def rule_step(x, gradients, curvatures, ridge, rate, least_gain, fewest_rows):
    """The weights of the rules x, (rules, rows), and the intercept."""
    means = x @ curvatures / curvatures.sum()
    centred = x - means[:, None]
    pulls, gram = centred @ gradients, centred * curvatures @ centred.T
    even = gradients @ gradients / curvatures.sum() * (gram.diagonal() + ridge)
    own = centred**2 @ gradients**2
    kept = np.flatnonzero((pulls**2 > least_gain * even) & (pulls**2 > fewest_rows * own))
    np.fill_diagonal(gram, (gram.diagonal() + ridge) / rate)
    values = np.zeros(len(x))
    values[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], pulls[kept])
    return values, gradients.sum() / (curvatures.sum() + ridge) - means @ values


def restrict(terms, signs, groups):
    """The (input, weight) terms that agree with the earlier ones; their sign; and their groups."""
    kept = []
    for term in terms:
        asked = {signs[i] * np.sign(weight) for i, weight in [*kept, term]}
        if not asked >= {-1, 1} and set.intersection(*(groups[i] for i, _ in [*kept, term])):
            kept.append(term)
    sign = np.sign(sum(signs[i] * np.sign(weight) for i, weight in kept))
    return kept, sign, set.intersection(*(groups[i] for i, _ in kept))


def allowed_ramps(gate, lanes, signs, groups, tilts):
    path = [lanes[((gate + 1) >> up) - 1] for up in range(1, (gate + 1).bit_length())]
    above = [groups[lane] for lane in path if lane >= 0]
    each = ((ramp % len(signs), tilt) for ramp, tilt in enumerate(tilts))
    return [bool(groups[k].intersection(*above)) and tilt * signs[k] >= 0 for k, tilt in each]


def ordered_leaves(values, weight, signs):
    """Weighted isotonic regression, by Dykstra's projections on one pair of leaves at a time."""
    below = {len(signs) + leaf: [leaf] for leaf in range(len(values))}
    pairs = []
    for gate in reversed(range(len(signs))):
        sides = below[2 * gate + 1], below[2 * gate + 2]
        below[gate] = sides[0] + sides[1]
        pairs += product(*sides[:: int(signs[gate])]) if signs[gate] else []
    values, pushes = values.astype(float), np.zeros(len(pairs))
    for _ in range(600):
        for k, (low, high) in enumerate(pairs):
            push = max(-pushes[k], (values[low] - values[high]) / (1 / weight[[low, high]]).sum())
            pushes[k] += push
            values[[low, high]] += push * np.array([-1, 1]) / weight[[low, high]]
    return values


def signed_solution(gram, pulls, signs):
    """Try every choice of the entries that are held at 0."""
    tried = []
    for is_free in map(np.array, product([False, True], repeat=len(signs))):
        x = np.zeros(len(signs))
        x[is_free] = np.linalg.solve(gram[np.ix_(is_free, is_free)], pulls[is_free])
        tried += [x] * bool((x * signs >= 0).all())
    return min(tried, key=lambda x: x @ gram @ x / 2 - pulls @ x)


def backfit(bins, ridge, cap, gradient, hessian, values, change):
    """The new values and changes, by one dense solve."""
    X = np.eye(len(values))[bins]
    gram = X.T @ np.diag(hessian) @ X + ridge * np.eye(len(values))
    step = np.linalg.solve(gram, X.T @ (gradient - hessian * change) - ridge * values)
    return values + step.clip(-cap, cap), change + X @ step.clip(-cap, cap)
