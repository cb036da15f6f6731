"""A fitted model as a document in the current format, and back. See docs/model-files.md.

Every field is named by hand, so no rename in the package can change what is written. A field that
is None is absent or null. The encoding writes and reads its own sections.

Boosted networks are the model's last, in the list "boosted". A regressor has the section
"readout" in place of those of a decision. A successor is a second model on the same encoder, and
each of several labels has a whole model: the names of their fields have a prefix.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.fields import Document, Fields, expect
from fastelm._columns.encoders import Encoder
from fastelm._columns.encoding import Encoding
from fastelm._columns.scaling import Scaler
from fastelm._fitted.fitted import AnyFitted, Fitted, FittedModel, Report, UpdateState
from fastelm._fitted.heads import (
    Calibration,
    ClassHead,
    Goal,
    HeldOut,
    TargetHead,
    Unlabelled,
)
from fastelm._fitted.intervals import CLUSTERING_WIDTH
from fastelm._fitted.layer import Layer
from fastelm._fitted.losses import Loss
from fastelm._fitted.money import LARGEST_COST, Money
from fastelm._fitted.networks import BoostedNetwork, DenseNetwork, Ensemble
from fastelm._fitted.outputs import output_count
from fastelm._fitted.predictor import Predictor, distinct_layers, share_layers
from fastelm._fitted.spread import Spread
from fastelm._rows.targets import Targets, Units
from fastelm.kernels.activations import ACTIVATIONS
from fastelm.kernels.rules import Rules
from fastelm.kernels.stages import Stages
from .container import can_hold

LABEL_TYPES = bool, int, float, str

_METHODS = "auto", "boosted", "balanced", "stratified", "kfold", "elm"
_ACTIVATIONS = "sigmoid", "tanh", "relu", "sine", "rbf"
_RATES = "recall", "precision", "false_positive_rate", "flag_rate"
# These are public names of `Report`, so they can't change either.
_REPORT_FIELDS = """method combine seed dtype classes class_counts rows_used n_hidden fold_scores
    selection_scores alphas shares best timings warnings operating_point rows_updated n_stages
    n_rules is_capped n_boosted effort"""
# The range of each loss's parameter.
_LOSSES = dict(squared=(0, 0), poisson=(1, 1), gamma=(2, 2), tweedie=(1, 2), quantile=(0, 1))
_SUCCESSOR = "successor_"
_OF_LABEL = re.compile(r"label(\d{1,3})_(.+)")
_SHARED = "encoder", "scaler", "profile"  # by labels that share their hidden layers too
_MOST_TARGETS, _MOST_SPREAD_NODES = 1_000, 256
_GATE_COUNTS = [2**levels - 1 for levels in range(2, 9)]  # the kernels need at least two levels
_MOST_RULE_GATES = 6  # as many as any fit gives a rule
# With Z within ±1e12, no sum of a file's worth of these overflows float32.
_LARGEST_WEIGHT = 1e15


def write_document(model: FittedModel) -> Document:
    return _write_labels(model.labels, model.parts) if model.labels else _write_model(*model.parts)


def read_document(document: Fields) -> FittedModel:
    return (
        _read_labels(document) if document.has("labels") else FittedModel((_read_model(document),))
    )


# One model


def _write_model(fitted: AnyFitted) -> Document:
    document = fitted.predictor.encoding.to_fields() | _write_parts(fitted)
    document |= {"target": fitted.target, "weighted": fitted.is_weighted or None}
    if successor := fitted.successor:
        own = {"scaler": successor.predictor.encoding.scaler.to_fields(), **_write_parts(successor)}
        document |= {_SUCCESSOR + key: value for key, value in own.items()}
    return {key: value for key, value in document.items() if value is not None}


def _read_model(document: Fields, encoding: Encoding | None = None) -> AnyFitted:
    """`encoding` stands in for the document's own."""
    fitted = _read_parts(document, encoding)._replace(
        target=document.value("target", str, type(None)),
        is_weighted=bool(document.value("weighted", bool, type(None))),
    )
    named = document.values.items()
    own = Fields({k.removeprefix(_SUCCESSOR): v for k, v in named if k.startswith(_SUCCESSOR)})
    if not own.values:
        return fitted
    encoding = fitted.predictor.encoding
    own.sizes["inputs"] = encoding.encoder.width
    successor = _read_parts(
        own, replace(encoding, scaler=Scaler.from_fields(own.section("scaler")))
    )
    is_same = _answers(successor) == _answers(fitted)
    expect(is_same and successor.update_state, "its successor can't carry on from it")
    return fitted._replace(successor=successor)


def _answers(fitted: AnyFitted) -> object:
    head = fitted.head
    return head.targets if isinstance(head, TargetHead) else head.classes.tolist()


def _write_parts(fitted: AnyFitted) -> Document:
    """All that a model has but its encoding."""
    report, state = fitted.report, fitted.update_state
    is_regressor = isinstance(fitted.head, TargetHead)
    return {
        **({"readout": _write_readout(fitted.head)} if is_regressor else _write_decision(fitted)),
        "spread": _write_spread(fitted.head.spread)
        if is_regressor and fitted.head.spread
        else None,
        **_write_ensemble(fitted.predictor.ensemble),
        "activation": None if report.activation == "sigmoid" else report.activation,
        "constraints": _write_constraints(report),
        "memory": state and _write_state(state),
        "report": {name: getattr(report, name) for name in _REPORT_FIELDS.split()},
    }


def _read_parts(document: Fields, encoding: Encoding | None) -> AnyFitted:
    head: ClassHead | TargetHead
    if document.has("readout"):
        head = _read_readout(document.section("readout"))
        report = _read_report(document, n_classes=0)
        is_plain = report.combine != "vote" and report.operating_point is None
        expect(is_plain, "it is a regressor, which can neither vote nor have an operating point")
        document.sizes["classes"] = 1  # as an update counts a regressor's rows
    else:
        classes = _read_classes(document)
        report = _read_report(document, len(classes))
        head = _read_decision(document, classes, report)

    encoding = encoding or Encoding.from_fields(document, max(1, sum(report.class_counts.tolist())))
    if encoding.profile.is_measured:
        expect(head.averaged_away is not None, "averaged_away is missing")
    else:  # it was fitted by the release of format version 1
        expect(report.classes and report.activation == "sigmoid", "it has no profile")
    document.sizes["width"] = encoding.scaler.width
    ensemble = _read_ensemble(document, report)
    state = _read_state(document.section("memory")) if document.has("memory") else None
    report = replace(report, text=encoding.encoder.text)
    if isinstance(head, TargetHead):
        head = replace(head, spread=_read_spread(document))
        report = replace(report, loss=str(head.loss))
        expect(head.loss == Loss() or not state, "its loss is one that no update can lower")
    if document.has("constraints"):
        report = _with_constraints(report, document.section("constraints"), encoding.encoder)
    return Fitted(Predictor(encoding, ensemble), head, report, state)


def _read_report(document: Fields, n_classes: int) -> Report:
    fields = document.section("report")
    shares, timings = fields.array("shares", "drawn", low=0, high=1), fields.section("timings")
    classes, lowest = fields.value("classes", list), 0 if n_classes else -np.inf
    expect(len(classes) == n_classes, "its report lists other classes")
    has_activation, has_recent = document.has("activation"), document.has("recent")
    return Report(
        method=fields.choice("method", *_METHODS),
        combine=fields.choice("combine", "best", "mean", "vote", "weighted"),
        seed=fields.count("seed", 0, 2**128),
        dtype=fields.choice("dtype", "float64", "float32"),
        classes=tuple(map(_storable, classes)),
        class_counts=fields.array("class_counts", str(n_classes), "int64", low=1),
        rows_used=fields.count("rows_used", 1),
        n_hidden=fields.count("n_hidden", 1),
        effort=fields.number("effort"),
        n_boosted=fields.count("n_boosted", 0, len(shares)),
        n_stages=fields.count("n_stages"),
        n_rules=fields.count("n_rules"),
        is_capped=fields.value("is_capped", bool),
        fold_scores=fields.array("fold_scores", "drawn folds", low=lowest, high=1, gaps=True),
        selection_scores=fields.array("selection_scores", "drawn", low=lowest, high=1),
        alphas=fields.array("alphas", "drawn", low=0),
        shares=shares,
        best=fields.count("best", 0, len(shares) - 1),
        timings={stage: timings.number(stage) for stage in timings.values},
        warnings=tuple(map(str, fields.value("warnings", list))),
        operating_point=fields.value("operating_point", str, type(None)),
        rows_updated=fields.count("rows_updated"),
        intervals=_read_intervals(document) if document.has("intervals") else None,
        rows_recalibrated=document.section("recent").count("rows", 1) if has_recent else 0,
        activation=document.choice("activation", *_ACTIVATIONS) if has_activation else "sigmoid",
    )


def _write_constraints(report: Report) -> Document | None:
    signs, groups = report.monotone_constraints, report.interaction_constraints
    if not (signs or groups):
        return None
    return {
        "monotone": list(map(list, (signs or {}).items())),
        "groups": list(map(list, groups or ())),
    }


def _with_constraints(report: Report, fields: Fields, encoder: Encoder) -> Report:
    """They are only a record. The networks' weights are what keeps to them."""
    signs = dict(fields.value("monotone", list))
    groups = tuple(map(tuple, fields.value("groups", list)))
    columns = encoder.names or range(encoder.n_features)
    is_sound = all(own in columns for group in (signs, *groups) for own in group) and all(groups)
    expect(is_sound and set(signs.values()) <= {-1, 1}, "its constraints don't fit its columns")
    expect(not signs or len(report.classes) <= 2, "it has monotone constraints on many classes")
    return replace(
        report, monotone_constraints=signs or None, interaction_constraints=groups or None
    )


def _read_intervals(document: Fields) -> dict[str, tuple[float, float]]:
    ends = document.array("intervals", f"{len(_RATES)} 2", low=0, high=1, gaps=True)
    each = zip(_RATES, ends.tolist(), strict=True)
    return {rate: (low, high) for rate, (low, high) in each if not np.isnan(low + high)}


# The networks


def _write_ensemble(ensemble: Ensemble) -> Document:
    boosted = [own for own in ensemble.networks if isinstance(own, BoostedNetwork)]
    document: Document = {"boosted": list(map(_write_boosted, boosted)) or None}
    if networks := [own for own in ensemble.networks if isinstance(own, DenseNetwork)]:
        document["ensemble"] = {
            "layers": np.array([network.layer.as_nodes() for network in networks]),
            "betas": np.array([network.beta for network in networks]),
            "vote": ensemble.vote,
        }
    return document


def _write_boosted(network: BoostedNetwork) -> Document:
    names = "links", "bounds", "columns", "weights", "biases", "leaves"
    document: Document = dict(zip(names, (network.links, *network.stages), strict=True))
    if network.rules:
        names = "bounds", "columns", "weights", "biases", "outputs", "values"
        document["rules"] = dict(zip(names, network.rules, strict=True))
    return document


def _read_ensemble(document: Fields, report: Report) -> Ensemble:
    sizes, entries = document.sizes, document.entries("boosted") if document.has("boosted") else []
    n_flat = len(report.shares) - report.n_boosted
    sizes["networks"] = int(np.count_nonzero(report.shares[:n_flat]))
    n_boosted = np.count_nonzero(report.shares[n_flat:])
    expect(len(entries) == n_boosted, "its networks aren't those of its report")
    if not entries:
        flat = _read_flat(document.section("ensemble"), report)
        return Ensemble(flat, sizes["outputs"], report.combine == "vote")
    expect(report.combine != "vote", "it has a boosted network, which can't vote")
    expect(not document.has("memory"), "it has a boosted network, which can't be updated")
    has_flat = sizes["networks"] or document.has("ensemble")
    flat = _read_flat(document.section("ensemble"), report) if has_flat else ()
    for fields in entries:
        fields.sizes.update(outputs=sizes["outputs"], width=sizes["width"])
    return Ensemble((*flat, *map(_read_boosted, entries)), sizes["outputs"], False)


def _read_flat(fields: Fields, report: Report) -> tuple[DenseNetwork, ...]:
    """A node beyond the report's count is the intercept, stored as `Layer.as_nodes` gives it."""
    limits = -_LARGEST_WEIGHT, _LARGEST_WEIGHT
    stored = fields.array("layers", "networks nodes width", report.dtype, *limits)
    betas = fields.array("betas", "networks outputs nodes", report.dtype, -1e30, 1e30)
    h, vote = report.n_hidden, fields.value("vote", bool)
    expect(len(stored) and stored.shape[1] in (h, h + 1), "its networks aren't those of its report")
    expect(h <= 20_000, "report.n_hidden is out of range")
    expect(vote == (report.combine == "vote"), "its ensemble and its report disagree about voting")
    activation = ACTIVATIONS[report.activation]
    weights, biases = stored[:, h:, :-1], stored[:, h:, -1]
    constant = (biases == activation.reaches_one_at).all() and not weights.any()
    expect(constant, "an intercept isn't a constant node")
    layers = (Layer(nodes[:h], activation, intercept=len(nodes) > h) for nodes in stored)
    return tuple(map(DenseNetwork, layers, betas))


def _read_boosted(fields: Fields) -> BoostedNetwork:
    sizes, limits = fields.sizes, (-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
    gates = _read_gates(fields, "stage")
    are_trees = sizes["stages"] and sizes["stage_gates"] in _GATE_COUNTS
    expect(are_trees, "its gates don't form full trees of 2 to 8 levels")
    sizes["leaves"] = sizes["stage_gates"] + 1
    stages = Stages(*gates, fields.array("leaves", "stages outputs leaves", "float32", *limits))
    network = BoostedNetwork(fields.array("links", "outputs width", "float32", *limits), stages)
    if not fields.has("rules"):
        return network
    gates = _read_gates(fields := fields.section("rules"), "rule")
    is_sound = sizes["rules"] and 2 <= sizes["rule_gates"] <= _MOST_RULE_GATES
    expect(is_sound, f"its rules don't have 2 to {_MOST_RULE_GATES} gates")
    outputs = fields.array("outputs", "rules", "int32", 0, sizes["outputs"] - 1)
    values = fields.array("values", "rules", "float32", *limits)
    return replace(network, rules=Rules(*gates, outputs, values))


def _read_gates(fields: Fields, kind: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields that stages and rules both start with."""
    limits, sizes = (-_LARGEST_WEIGHT, _LARGEST_WEIGHT), fields.sizes
    biases = fields.array("biases", f"{kind}s {kind}_gates", "float32", *limits)
    columns = fields.array("columns", f"{kind}_terms", "int32", 0, sizes["width"] - 1)
    bounds = fields.array("bounds", str(biases.size + 1), "int32", 0, len(columns))
    in_order = bounds[0] == 0 and bounds[-1] == len(columns) and (np.diff(bounds) >= 0).all()
    expect(in_order, "its gates' terms are out of order")
    return bounds, columns, fields.array("weights", f"{kind}_terms", "float32", *limits), biases


def _write_state(state: UpdateState) -> Document:
    return {
        "grams": np.array(state.grams),
        "class_totals": state.class_totals,
        "class_factors": state.class_factors,
        "ridges": np.array(state.penalties),
        "shares": state.shares,
    }


def _read_state(fields: Fields) -> UpdateState:
    fields.sizes["augmented"] = fields.sizes["nodes"] + fields.sizes["outputs"]
    weighted = fields.has("class_factors")
    return UpdateState(
        grams=list(fields.array("grams", "networks classes augmented augmented")),
        penalties=list(fields.array("ridges", "networks nodes", low=0)),
        shares=fields.array("shares", "networks", low=0, high=1),
        class_totals=fields.array("class_totals", "classes", low=1e-300),
        class_factors=fields.array("class_factors", "classes", low=5e-324) if weighted else None,
    )


# A classifier's decision


def _write_decision(fitted: Fitted) -> Document:
    head, report = fitted.head, fitted.report
    classes, goal, unlabelled = head.classes, head.goal, head.unlabelled
    calibration, held_out, intervals = head.calibration, head.held_out, report.intervals
    recent = {
        "rows": report.rows_recalibrated,
        "is_stale": head.is_stale,
        "class_counts": head.recent_counts,
        "scores": unlabelled and unlabelled.scores,
        "weight": unlabelled and unlabelled.weight,
    }
    return {
        "classes": classes if can_hold(classes.dtype) else list(map(_storable, classes)),
        "offsets": head.offsets,
        "costs": head.costs,
        "calibration": {
            "decision_slope": calibration.decision_slope,
            "observed_slope": calibration.observed_slope,
            "observed_intercepts": calibration.observed_intercepts,
            "is_linear": calibration.is_linear,
        },
        "held_out": {"scores": held_out.scores, "codes": held_out.codes, "weight": held_out.weight},
        "averaged_away": head.averaged_away,
        "positive": head.positive,
        "doubt": head.doubt or None,
        "periods": head.periods,
        "clustering": head.clustering,
        "goal": goal and _write_goal(goal),
        "intervals": intervals and np.array([intervals.get(r, (np.nan, np.nan)) for r in _RATES]),
        "recent": recent if report.rows_recalibrated else None,
    }


def _read_decision(document: Fields, classes: np.ndarray, report: Report) -> ClassHead:
    has, last = document.has, len(classes) - 1
    document.sizes.update(classes=len(classes), outputs=output_count(len(classes)))
    fields = document.section("held_out")
    held_out = HeldOut(
        fields.array("scores", "rows outputs"),
        fields.array("codes", "rows", "int32", 0, last),
        fields.array("weight", "rows", low=0, high=1),
    )
    expect(len(np.unique(held_out.codes)) == len(classes), "its out-of-fold scores lack a class")
    fields = document.section("calibration")
    calibration = Calibration(
        fields.number("decision_slope", 1e-300, 1e6),
        fields.number("observed_slope", 1e-300, 1e6),
        fields.array("observed_intercepts", "classes"),
        bool(fields.value("is_linear", bool, type(None))),
    )
    expect(len(classes) > 2 or not has("costs"), "it has a cost matrix in place of its threshold")
    head = ClassHead(
        classes,
        document.array("offsets", "outputs"),
        calibration,
        held_out,
        costs=document.array("costs", "classes outputs", low=0) if has("costs") else None,
        averaged_away=document.number("averaged_away", 0, 0.99) if has("averaged_away") else None,
        goal=_read_goal(document.section("goal")) if has("goal") else None,
        positive=document.count("positive", 0, last) if has("positive") else None,
        is_stale=report.rows_updated > 0,
        doubt=document.number("doubt", 0, 100) if has("doubt") else 0.0,
        periods=document.array("periods", "rows", "int16", -1, 10_000) if has("periods") else None,
    )
    if has("clustering"):
        shape = f"classes {CLUSTERING_WIDTH}"
        head = replace(head, clustering=document.array("clustering", shape, low=0, high=1))
    return _with_recent(head, document.section("recent")) if has("recent") else head


def _storable(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) not in LABEL_TYPES:
        raise TypeError(
            f"A model file can't hold the label {label!r} of type {type(label).__name__}. "
            "Fit with labels that are text, numbers or booleans."
        )
    return label


def _read_classes(document: Fields) -> np.ndarray:
    classes = document.value("classes", list, np.ndarray)
    if isinstance(classes, list):
        classes = np.fromiter(map(_storable, classes), object)
    expect(classes.ndim == 1 and len(classes) >= 2, "it has fewer than two classes")
    labels.check_discrete(classes, "its list of classes")
    ordered = labels.distinct(classes, "its list of classes")
    expect(ordered.tolist() == classes.tolist(), "its classes aren't distinct and sorted")
    return classes


def _write_goal(goal: Goal) -> Document:
    wanted = goal.wanted._asdict() if goal.name == "miss_cost" else goal.wanted
    return {"name": goal.name, "wanted": wanted, "class": goal.code, "confidence": goal.confidence}


def _read_goal(fields: Fields) -> Goal:
    name = fields.choice("name", *_RATES, "costs", "miss_cost")
    code = fields.count("class", 0, fields.sizes["classes"] - 1)
    if name == "costs":
        return Goal(name, fields.array("wanted", "classes classes"), code)
    if name == "miss_cost":
        expect(fields.sizes["classes"] == 2, "it has the costs of an alert, but many classes")
        own = fields.section("wanted")
        costs = (
            cost if type(cost := own.values.get(key)) is str else own.number(key, 0, LARGEST_COST)
            for key in ("miss_cost", "alert_cost")
        )
        return Goal(name, Money(*costs), code)
    confidence = fields.number("confidence", 0, 1) if fields.has("confidence") else None
    return Goal(name, fields.number("wanted", 0, 1), code, confidence)


def _with_recent(head: ClassHead, fields: Fields) -> ClassHead:
    """After `recalibrate`."""
    counts = unlabelled = None
    if fields.has("class_counts"):
        counts = fields.array("class_counts", "classes", "int64", low=1)
    if fields.has("scores"):
        scores = fields.array("scores", "unlabelled outputs")
        weight = fields.array("weight", "unlabelled", low=0, high=1)
        expect(weight.any(), "its recent rows have no weight")
        unlabelled = Unlabelled(scores, weight, fields.count("rows", 1))
    is_stale = fields.value("is_stale", bool)
    return replace(head, recent_counts=counts, unlabelled=unlabelled, is_stale=is_stale)


# A regressor's readout


def _write_readout(head: TargetHead) -> Document:
    fields = _write_targets(head.targets) | {
        "centre": head.units.centre,
        "scale": head.units.scale,
        "usual_scores": head.usual_scores,
        "averaged_away": head.averaged_away,
        "loss": head.loss.name,
        "loss_parameter": head.loss.parameter,
        "has_exposure": head.has_exposure,
    }
    fields |= {} if head.ceiling is None else {"ceiling": head.ceiling}
    return fields | ({"signs": head.signs} if head.signs.any() else {})


def _read_readout(fields: Fields) -> TargetHead:
    targets = _read_targets(fields)
    fields.sizes["outputs"] = targets.width
    units = Units(fields.array("centre", "outputs"), fields.array("scale", "outputs", low=5e-324))
    usual = fields.array("usual_scores", "2 usual outputs")
    expect(usual.size, "it has no out-of-fold scores")
    signs = np.zeros(targets.width, np.int32)
    if fields.has("signs"):
        signs = fields.array("signs", "outputs", "int32", -1, 1)
    name = fields.choice("loss", *_LOSSES)
    loss = Loss(name, fields.number("loss_parameter", *_LOSSES[name]))
    known = targets, units, usual, fields.number("averaged_away", 0, 0.99), signs, loss
    ceiling = fields.array("ceiling", "outputs", low=5e-324) if fields.has("ceiling") else None
    return TargetHead(*known, None, fields.value("has_exposure", bool), ceiling)


def _write_spread(spread: Spread) -> Document:
    """Each node reads one input, so it is stored as that one's position, its weight and a bias."""
    weights = spread.network.layer.weights
    inputs = np.abs(weights[:, :-1]).argmax(axis=1)
    return {
        "inputs": inputs.astype(np.int32),
        "nodes": np.column_stack([weights[np.arange(len(weights)), inputs], weights[:, -1]]),
        "beta": spread.network.beta,
        "errors": spread.errors,
        "has_zeros": spread.has_zeros.astype(np.int32),
    }


def _read_spread(document: Fields) -> Spread | None:
    if not document.has("spread"):
        return None
    fields, width = document.section("spread"), document.sizes["outputs"] + document.sizes["width"]
    limits = -_LARGEST_WEIGHT, _LARGEST_WEIGHT
    inputs = fields.array("inputs", "spread_nodes", "int32", 0, width - 2)
    expect(0 < len(inputs) <= _MOST_SPREAD_NODES, "its spread has too few or too many nodes")
    weights = np.zeros((len(inputs), width))
    slopes, weights[:, -1] = fields.array("nodes", "spread_nodes 2", "float64", *limits).T
    weights[np.arange(len(inputs)), inputs] = slopes
    beta = fields.array("beta", f"outputs {len(inputs) + 1}", "float64", *limits)
    network = DenseNetwork(Layer(weights, ACTIVATIONS["sigmoid"], intercept=True), beta)
    errors = fields.array("errors", "spread_rows outputs", "float32")
    expect(len(errors) and (np.diff(errors, axis=0) >= 0).all(), "its errors are out of order")
    return Spread(network, errors, fields.array("has_zeros", "outputs", "int32", 0, 1) > 0)


def _write_targets(targets: Targets) -> Document:
    return {"width": targets.width, "names": targets.names, "is_flat": targets.is_flat}


def _read_targets(fields: Fields) -> Targets:
    width, is_flat = fields.count("width", 1, _MOST_TARGETS), fields.value("is_flat", bool)
    expect(width == 1 or not is_flat, "its y has one dimension, but several columns")
    if (names := fields.value("names", list, type(None))) is not None:
        is_sound = all(type(name) is str for name in names) and len(set(names)) == len(names)
        expect(is_sound and len(names) == width, "the names of its y are missing or repeated")
    return Targets(width, names and tuple(names), is_flat)


# Several labels


def _write_labels(targets: Targets, parts: Sequence[AnyFitted]) -> Document:
    """Where they share their hidden layers, the section "labels" holds each layer once."""
    section, documents = _write_targets(targets), list(map(_write_model, parts))
    if share_layers(predictors := [own.predictor for own in parts]):
        layers, numbers = distinct_layers(predictors)
        section["layers"] = np.array([layer.as_nodes() for layer in layers])
        for label, own in enumerate(documents):
            own["ensemble"]["layers"] = np.array(numbers[label], np.int64)
            for key in _SHARED if label else ():
                del own[key]
    each = {f"label{n}_{key}": v for n, own in enumerate(documents) for key, v in own.items()}
    return {"labels": section, **each}


def _read_labels(document: Fields) -> FittedModel:
    section = document.section("labels")
    targets = _read_targets(section)
    documents: list[Document] = [{} for _ in range(targets.width)]
    for key, value in document.values.items():
        if named := _OF_LABEL.fullmatch(key):
            expect(int(named[1]) < targets.width, f"{key} belongs to no label")
            documents[int(named[1])][named[2]] = value
    if section.has("layers"):
        each = _read_sharing(section.value("layers", np.ndarray), documents)
    else:
        each = [_read_model(Fields(own)) for own in documents]
    for own in each:
        is_label = isinstance(own.head, ClassHead) and own.head.classes.tolist() == [0, 1]
        expect(is_label, "a label's classes aren't 0 and 1")
        expect(own.predictor.encoding.profile.is_measured, "a label has no profile")
    encoders = [own.predictor.encoding.encoder for own in each]
    inputs = {(own.names, own.n_features) for own in encoders}
    expect(len(each) > 1 and len(inputs) == 1, "its labels are too few, or read different columns")
    return FittedModel(tuple(each), targets)


def _read_sharing(stored: np.ndarray, documents: list[Document]) -> list[Fitted]:
    """The labels come to share objects again, so memory doesn't grow with their number."""
    expect(stored.ndim == 3, "labels.layers has the wrong shape")
    each: list[Fitted] = []
    layers: dict[int, Layer] = {}
    for own in documents:
        fields = Fields(own).section("ensemble")
        numbers = fields.array("layers", "networks", "int64", 0, len(stored) - 1)
        is_sound = len(np.unique(numbers)) == len(numbers) and "boosted" not in own
        expect(is_sound, "a label's networks aren't among the shared ones")
        whole = Fields(own | {"ensemble": fields.values | {"layers": stored[numbers]}})
        fitted = _read_model(whole, each[0].predictor.encoding if each else None)
        kinds = {_network_kind(one.report) for one in (fitted, *each[:1])}
        expect(len(kinds) == 1, "its labels' networks differ in kind")
        ensemble = fitted.predictor.ensemble
        networks = tuple(
            replace(network, layer=layers.setdefault(number, network.layer))
            for number, network in zip(numbers.tolist(), ensemble.dense_networks(), strict=True)
        )
        predictor = replace(fitted.predictor, ensemble=replace(ensemble, networks=networks))
        each.append(fitted._replace(predictor=predictor))
    return each


def _network_kind(report: Report) -> tuple[object, ...]:
    return report.activation, report.n_hidden, report.combine
