"""Format version 2: version 1's sections, with more kinds of encoder and network, and a profile.

A boosted network is the model's last, in the section "boosted". A successor is a second model on
the same encoder, whose fields are named with a prefix. A regressor has the section "readout" in
place of those of a decision.
"""

from dataclasses import replace

import numpy as np

from fastelm._columns.encoder import Encoder
from fastelm._fitted.boosted import BoostedNetwork
from fastelm._fitted.ensemble import Ensemble
from fastelm._fitted.fitted import AnyFitted, FittedRegressor
from fastelm._fitted.readout import Readout
from fastelm._fitted.report import Report
from fastelm.kernels.stages import Stages
from . import version1
from .container import Document
from .fields import Fields, expect
from .version2_decision import read_decision, write_decision
from .version2_encoders import exceeds_version1, read_encoder, write_encoder
from .version2_profile import read_profile, write_profile
from .version2_targets import read_readout, write_readout

_NEW_METHODS = "auto", "boosted"
_METHODS = *_NEW_METHODS, "balanced", "stratified", "kfold", "elm"
_NEW_ACTIVATIONS = "tanh", "relu", "sine", "rbf"
_SUCCESSOR = "successor_"
_GATE_COUNTS = [2**levels - 1 for levels in range(2, 9)]  # the kernels need at least two levels
# With Z within ±1e12, no sum of a file's worth of these overflows float32.
_LARGEST_WEIGHT = 1e15


def is_needed(fitted: AnyFitted) -> bool:
    """A model that version 1 can hold is written as that, so that older releases open it."""
    encoding, report = fitted.predictor.encoding, fitted.report
    return (
        encoding.profile.is_measured
        or report.method in _NEW_METHODS
        or report.intervals is not None
        or report.rows_recalibrated > 0
        or exceeds_version1(encoding.encoder)
    )


def write(fitted: AnyFitted) -> Document:
    encoding = fitted.predictor.encoding
    document = {"encoder": write_encoder(encoding.encoder), **_write_model(fitted)}
    if fitted.target is not None:
        document["target"] = fitted.target
    if fitted.is_weighted:
        document["weighted"] = True
    if encoding.profile.is_measured:
        document["profile"] = write_profile(encoding.profile)
    if fitted.successor:
        document |= {_SUCCESSOR + key: v for key, v in _write_model(fitted.successor).items()}
    return document


def _write_model(fitted: AnyFitted) -> Document:
    ensemble = fitted.predictor.ensemble
    document: Document = {}
    if fitted.report.activation != "sigmoid":
        document["activation"] = fitted.report.activation
    *others, last = ensemble.networks
    if isinstance(last, BoostedNetwork):
        ensemble = replace(ensemble, networks=tuple(others))
        document["boosted"] = {"links": last.links, **last.stages._asdict()}
    networks = version1.write_networks(ensemble, fitted.report) if ensemble.networks else None
    if not isinstance(fitted.decision, Readout):
        return version1.write_shared(fitted, networks) | document | write_decision(fitted)
    own = {"ensemble": networks, "readout": write_readout(fitted.decision)}
    return version1.write_engine(fitted) | document | own


def read(document: Fields) -> AnyFitted:
    encoder = read_encoder(document.section("encoder"))
    has_profile = document.has("profile")  # or else it was fitted by a release of version 1
    fitted = _read_model(encoder, document, has_profile, _read_ensemble)
    is_weighted = bool(document.value("weighted", bool, type(None)))
    target = document.value("target", str, type(None))
    fitted = fitted._replace(target=target, is_weighted=is_weighted)
    encoding = fitted.predictor.encoding
    if has_profile:
        profile = read_profile(document.section("profile"), encoder.base)
        encoding = replace(encoding, profile=profile)
    fitted = fitted.with_encoding(encoding)
    named = document.values.items()
    own = {key.removeprefix(_SUCCESSOR): v for key, v in named if key.startswith(_SUCCESSOR)}
    if not own:
        return fitted
    successor = _read_model(encoder, Fields(own), has_profile, version1.read_networks)
    same = _answers(successor) == _answers(fitted)
    expect(same and successor.update_state, "its successor can't carry on from it")
    own_encoding = replace(successor.predictor.encoding, profile=encoding.profile)
    return fitted._replace(successor=successor.with_encoding(own_encoding))


def _answers(fitted: AnyFitted) -> object:
    decision = fitted.decision
    return decision.targets if isinstance(decision, Readout) else decision.classes.tolist()


def _read_model(
    encoder: Encoder, document: Fields, has_profile: bool, read_ensemble: version1.ReadEnsemble
) -> AnyFitted:
    activation = "sigmoid"
    if document.has("activation"):
        activation = document.choice("activation", *_NEW_ACTIVATIONS)
    needs_profile = document.has("activation") or document.has("readout")
    expect(has_profile or not needs_profile, "it has no profile")
    if not document.has("readout"):
        fitted = version1.read_shared(encoder, document, _METHODS, read_ensemble, activation)
        expect(document.has("averaged_away") or not has_profile, "averaged_away is missing")
        return read_decision(fitted, document)
    readout = read_readout(document.section("readout"))
    document.sizes["classes"] = 0
    report = version1.read_report(document.section("report"), _METHODS, activation, -np.inf)
    is_plain = report.combine != "vote" and report.operating_point is None
    expect(is_plain, "it is a regressor, which can neither vote nor have an operating point")
    document.sizes["classes"] = 1  # as an update counts a regressor's rows
    predictor, state = version1.read_engine(encoder, document, report, read_ensemble)
    return FittedRegressor(predictor, readout, report, state)


def _read_ensemble(document: Fields, report: Report) -> Ensemble:
    if not document.has("boosted"):
        return version1.read_networks(document, report)
    sizes = document.sizes
    expect(report.shares[-1] > 0, "its networks aren't those of its report")
    expect(report.combine != "vote", "it has a boosted network, which can't vote")
    expect(not document.has("memory"), "it has a boosted network, which can't be updated")
    sizes["networks"] -= 1
    has_others = sizes["networks"] or document.has("ensemble")
    others = version1.read_networks(document, report).networks if has_others else ()
    return Ensemble((*others, _read_boosted(document.section("boosted"))), sizes["outputs"], False)


def _read_boosted(fields: Fields) -> BoostedNetwork:
    limits, sizes = (-_LARGEST_WEIGHT, _LARGEST_WEIGHT), fields.sizes
    biases = fields.array("biases", "stages gates", "float32", *limits)
    are_trees = len(biases) and sizes["gates"] in _GATE_COUNTS
    expect(are_trees, "its gates don't form full trees of 2 to 8 levels")
    sizes.update(leaves=sizes["gates"] + 1, gate_bounds=biases.size + 1)
    columns = fields.array("columns", "terms", "int32", 0, sizes["width"] - 1)
    bounds = fields.array("bounds", "gate_bounds", "int32", 0, len(columns))
    in_order = bounds[0] == 0 and bounds[-1] == len(columns) and (np.diff(bounds) >= 0).all()
    expect(in_order, "its gates' terms are out of order")
    weights = fields.array("weights", "terms", "float32", *limits)
    leaves = fields.array("leaves", "stages outputs leaves", "float32", *limits)
    links = fields.array("links", "outputs width", "float32", *limits)
    return BoostedNetwork(links, Stages(bounds, columns, weights, biases, leaves))
