"""A model of several labels in format version 2: each label's own document, under a prefix.

Where the labels share their encoding and hidden layers, only the first has the sections of
`_SHARED`, and `labels.layers` holds each layer once.
"""

import re
from dataclasses import replace

import numpy as np

from fastelm._fitted.decision import Decision
from fastelm._fitted.fitted import Fitted, FittedLabels
from fastelm._fitted.layer import Layer
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.views import distinct_layers, share_layers
from . import version2
from .container import Document
from .fields import Fields, expect
from .version2_targets import read_targets, write_targets

_SHARED = "encoder", "scaler", "profile"
_PREFIXED = re.compile(r"label(\d{1,3})_(.+)")


def write(fitted: FittedLabels) -> Document:
    section, documents = write_targets(fitted.labels), list(map(version2.write, fitted.each))
    if share_layers(predictors := [own.predictor for own in fitted.each]):
        layers, numbers = distinct_layers(predictors)
        section["layers"] = np.array([layer.as_nodes() for layer in layers])
        for label, own in enumerate(documents):
            own["ensemble"]["layers"] = np.array(numbers[label], np.int64)
            for key in _SHARED if label else ():
                del own[key]
    each = {f"label{n}_{key}": v for n, own in enumerate(documents) for key, v in own.items()}
    return {"labels": section, **each}


def read(document: Fields) -> FittedLabels:
    section = document.section("labels")
    labels = read_targets(section)
    documents: list[Document] = [{} for _ in range(labels.width)]
    for key, value in document.values.items():
        if named := _PREFIXED.fullmatch(key):
            expect(int(named[1]) < labels.width, f"{key} belongs to no label")
            documents[int(named[1])][named[2]] = value
    if section.has("layers"):
        each = _read_sharing(section.value("layers", np.ndarray), documents)
    else:
        each = [version2.read(Fields(own)) for own in documents]
    for own in each:
        is_label = isinstance(own.decision, Decision) and own.decision.classes.tolist() == [0, 1]
        expect(is_label, "a label's classes aren't 0 and 1")
        expect(own.predictor.encoding.profile.is_measured, "a label has no profile")
    inputs = {(_names(own), own.predictor.encoding.encoder.n_features) for own in each}
    expect(len(each) > 1 and len(inputs) == 1, "its labels are too few, or read different columns")
    return FittedLabels(labels, tuple(each))


def _names(fitted: Fitted) -> tuple[str, ...] | None:
    return getattr(fitted.predictor.encoding.encoder.base, "names", None)


def _settings(fitted: Fitted) -> tuple[object, ...]:
    return fitted.report.activation, fitted.report.n_hidden, fitted.report.combine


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
        whole = own | {key: documents[0][key] for key in _SHARED}
        whole["ensemble"] = fields.values | {"layers": stored[numbers]}
        fitted = version2.read(Fields(whole))
        first = each[0] if each else fitted
        expect(_settings(fitted) == _settings(first), "its labels' networks differ in kind")
        ensemble = fitted.predictor.ensemble
        networks = tuple(
            replace(network, layer=layers.setdefault(number, network.layer))
            for number, network in zip(numbers.tolist(), ensemble.dense_networks(), strict=True)
        )
        encoding = first.predictor.encoding
        ensemble = replace(ensemble, networks=networks)
        each.append(fitted._replace(predictor=Predictor(encoding, ensemble)))
    return each
