"""Format version 1: classifiers of sigmoid networks. Its names and limits must never change."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._columns.encoder import Encoder
from fastelm._columns.encoding import Encoding
from fastelm._columns.profile import infer_profile
from fastelm._columns.scaling import Scaler
from fastelm._fitted.decision import Calibration, Decision, HeldOut
from fastelm._fitted.ensemble import DenseNetwork, Ensemble
from fastelm._fitted.fitted import AnyFitted, Fitted, UpdateState
from fastelm._fitted.layer import Layer
from fastelm._fitted.outputs import output_count
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.report import Report
from fastelm.kernels.activations import ACTIVATIONS
from .container import Document, can_hold
from .fields import Fields, expect
from .version1_encoders import read_encoder, write_encoder
from .version1_goals import recover_goal

ReadEnsemble = Callable[[Fields, Report], Ensemble]
LABEL_TYPES = bool, int, float, str
_METHODS = "balanced", "stratified", "kfold", "elm"
# These are public names of `Report`, so they can't change either.
_REPORT_FIELDS = """method combine seed dtype classes class_counts rows_used n_hidden fold_scores
    selection_scores alphas shares best timings warnings operating_point rows_updated"""


def write(fitted: Fitted) -> Document:
    if (
        fitted.report.method not in _METHODS
        or fitted.report.activation != "sigmoid"
        or fitted.successor
    ):
        raise TypeError(f"Format version 1 can't hold a model of method {fitted.report.method!r}.")
    encoder = write_encoder(fitted.predictor.encoding.encoder)
    networks = write_networks(fitted.predictor.ensemble, fitted.report)
    return {"encoder": encoder, **write_shared(fitted, networks)}


def write_shared(fitted: Fitted, networks: Document | None) -> Document:
    """The sections that later versions keep as they are, around the "ensemble" section."""
    decision, classes, engine = fitted.decision, fitted.decision.classes, write_engine(fitted)
    calibration, held_out = decision.calibration, decision.held_out
    document = {
        "offsets": decision.offsets,
        "costs": decision.costs,
        "classes": classes if can_hold(classes.dtype) else list(map(_storable, classes)),
        "scaler": engine.pop("scaler"),
        "ensemble": networks,
        "calibration": {
            "decision_slope": calibration.decision_slope,
            "observed_slope": calibration.observed_slope,
            "observed_intercepts": calibration.observed_intercepts,
        },
        "held_out": {"scores": held_out.scores, "codes": held_out.codes, "weight": held_out.weight},
        **engine,
    }
    return {key: value for key, value in document.items() if value is not None}


def write_engine(fitted: AnyFitted) -> Document:
    """The sections that don't depend on what a model predicts, but for its encoder and networks."""
    scaler, state = fitted.predictor.encoding.scaler, fitted.update_state
    return {
        "scaler": {"linear": scaler.linear, "flagged": scaler.flagged, "ramps": scaler.ramps},
        "memory": state and _write_state(state),
        "report": {name: getattr(fitted.report, name) for name in _REPORT_FIELDS.split()},
    }


def write_networks(ensemble: Ensemble, report: Report) -> Document:
    networks = ensemble.dense_networks()
    kinds = {(n.layer.activation.name, len(n.layer.weights), n.layer.intercept) for n in networks}
    if [kind[:2] for kind in kinds] != [(report.activation, report.n_hidden)]:
        raise TypeError(f"Format version 1 can't hold these networks of method {report.method!r}.")
    return {
        "layers": np.array([network.layer.as_nodes() for network in networks]),
        "betas": np.array([network.beta for network in networks]),
        "vote": ensemble.vote,
    }


def read(document: Fields) -> Fitted:
    encoder = read_encoder(document.section("encoder"))
    return read_shared(encoder, document, _METHODS, read_networks)


def read_shared(
    encoder: Encoder,
    document: Fields,
    methods: tuple[str, ...],
    read_ensemble: ReadEnsemble,
    activation: str = "sigmoid",
) -> Fitted:
    """The model, given its encoder, the methods that it may name, and a reader of its networks."""
    classes = _read_classes(document)
    document.sizes.update(classes=len(classes), outputs=output_count(len(classes)))
    report = read_report(document.section("report"), methods, activation, lowest_score=0)
    predictor, state = read_engine(encoder, document, report, read_ensemble)
    decision = _read_decision(document, classes)
    goal, is_stale = recover_goal(report.operating_point, decision), report.rows_updated > 0
    return Fitted(predictor, replace(decision, goal=goal, is_stale=is_stale), report, state)


def read_engine(
    encoder: Encoder, document: Fields, report: Report, read_ensemble: ReadEnsemble
) -> tuple[Predictor, UpdateState | None]:
    """The document's `sizes` must have its numbers of classes and outputs."""
    sizes = document.sizes
    sizes["inputs"] = encoder.width
    scaler = _read_scaler(document.section("scaler"))
    sizes.update(width=scaler.width, networks=int(np.count_nonzero(report.shares)))
    ensemble = read_ensemble(document, report)
    state = _read_state(document.section("memory")) if document.has("memory") else None
    profile = infer_profile(encoder, scaler, max(1, sum(report.class_counts.tolist())))
    return Predictor(Encoding(encoder, scaler, profile), ensemble), state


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


def _read_scaler(fields: Fields) -> Scaler:
    fields.sizes["4"] = 4
    linear = fields.array("linear", "4 inputs")
    expect(np.abs(linear[2:]).max() <= 1e12, "its scaling has no limits")
    flagged = fields.array("flagged", "flags", "int64", 0, fields.sizes["inputs"] - 1)
    return Scaler(linear, flagged, fields.array("ramps", "ramps 4 inputs"))


def read_networks(document: Fields, report: Report) -> Ensemble:
    """A node beyond the report's count is the intercept, stored as `Layer.as_nodes` gives it."""
    fields = document.section("ensemble")
    stored = fields.array("layers", "networks nodes width", report.dtype, -1e15, 1e15)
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
    return Ensemble(tuple(map(DenseNetwork, layers, betas)), fields.sizes["outputs"], vote)


def _read_decision(document: Fields, classes: np.ndarray) -> Decision:
    fields = document.section("held_out")
    held_out = HeldOut(
        fields.array("scores", "rows outputs"),
        fields.array("codes", "rows", "int32", 0, len(classes) - 1),
        fields.array("weight", "rows", low=0, high=1),
    )
    expect(len(np.unique(held_out.codes)) == len(classes), "its out-of-fold scores lack a class")
    fields = document.section("calibration")
    calibration = Calibration(
        fields.number("decision_slope", 1e-300, 1e6),
        fields.number("observed_slope", 1e-300, 1e6),
        fields.array("observed_intercepts", "classes"),
    )
    costs = document.array("costs", "classes outputs", low=0) if document.has("costs") else None
    expect(costs is None or len(classes) > 2, "it has a cost matrix in place of its threshold")
    return Decision(classes, document.array("offsets", "outputs"), calibration, held_out, costs)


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


def read_report(
    fields: Fields, methods: tuple[str, ...], activation: str, lowest_score: float
) -> Report:
    shares, timings = fields.array("shares", "drawn", low=0, high=1), fields.section("timings")
    classes = fields.value("classes", list)
    expect(len(classes) == fields.sizes["classes"], "its report lists other classes")
    return Report(
        method=fields.choice("method", *methods),
        combine=fields.choice("combine", "best", "mean", "vote", "weighted"),
        seed=fields.count("seed", 0, 2**128),
        dtype=fields.choice("dtype", "float64", "float32"),
        classes=tuple(map(_storable, classes)),
        class_counts=fields.array("class_counts", "classes", "int64", low=1),
        rows_used=fields.count("rows_used", 1),
        n_hidden=fields.count("n_hidden", 1),
        fold_scores=fields.array("fold_scores", "drawn folds", low=lowest_score, high=1, gaps=True),
        selection_scores=fields.array("selection_scores", "drawn", low=lowest_score, high=1),
        alphas=fields.array("alphas", "drawn", low=0),
        shares=shares,
        best=fields.count("best", 0, len(shares) - 1),
        timings={stage: timings.number(stage) for stage in timings.values},
        warnings=tuple(map(str, fields.value("warnings", list))),
        operating_point=fields.value("operating_point", str, type(None)),
        rows_updated=fields.count("rows_updated"),
        activation=activation,
    )
