"""A model as a header and named arrays, and back. Kernels trust shapes, so all are checked here."""

from dataclasses import fields
from typing import Any

import numpy as np

from fastelm import _labels
from fastelm._engine.calibration import Calibration
from fastelm._engine.ensemble import Ensemble
from fastelm._engine.held_out import HeldOut
from fastelm._engine.online import Memory
from fastelm._engine.predictor import Predictor
from fastelm._engine.rows import output_count
from fastelm._engine.scaling import LIMIT, Scaler
from fastelm._features import encoder_from_state
from fastelm._model_file.container import Arrays
from fastelm._options import (
    COMBINES,
    MAX_NODES,
    PRESETS,
    check_choice,
    check_count,
    check_number,
)
from fastelm._report import Report


def flatten(predictor: Predictor, report: Report) -> tuple[dict[str, Any], Arrays]:
    encoding, encoder_arrays = predictor.encoder.state()
    header: dict[str, Any] = {"encoder": encoding}
    arrays = {f"encoder.{name}": array for name, array in encoder_arrays.items()}
    arrays["offsets"] = predictor.offsets
    if predictor.costs is not None:
        arrays["costs"] = predictor.costs
    if predictor.classes.dtype == object:
        header["classes"] = [_storable(label) for label in predictor.classes]
    else:
        arrays["classes"] = predictor.classes
    sections: dict[str, Any] = {
        "scaler": predictor.scaler,
        "ensemble": predictor.ensemble,
        "calibration": predictor.calibration,
        "held_out": predictor.held_out,
        "memory": predictor.memory,
        "report": report,
    }
    for section, record in sections.items():
        if record is None:
            continue
        header[section] = {}
        for field in fields(record):
            value = getattr(record, field.name)
            if isinstance(value, np.ndarray):
                arrays[f"{section}.{field.name}"] = value
            else:
                header[section][field.name] = value
    return header, arrays


def _storable(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) not in (bool, int, float, str):
        raise TypeError(
            f"A model file can't hold the label {label!r} of type {type(label).__name__}. "
            "Fit with labels that are text, numbers or booleans."
        )
    return label


class _Contents:
    """Hands out arrays whose type, values and named dimensions agree with those seen before."""

    def __init__(self, arrays: Arrays, sizes: dict[str, int]) -> None:
        self.arrays, self.sizes = arrays, sizes

    def take(
        self,
        name: str,
        dimensions: str,
        dtype: str = "float64",
        low: float = -np.inf,
        high: float = np.inf,
    ) -> np.ndarray:
        array = self.arrays[name]
        pairs = zip(dimensions.split(), array.shape, strict=False)
        wanted = tuple(self.sizes.setdefault(dimension, size) for dimension, size in pairs)
        if array.dtype != dtype or array.shape != wanted or array.ndim != len(dimensions.split()):
            raise ValueError(f"{name} is {array.dtype}{array.shape}, not {dtype} ({dimensions})")
        values = array[~np.isnan(array)] if name == "report.fold_scores" else array
        if not (np.isfinite(values) & (values >= low) & (values <= high)).all():
            raise ValueError(f"{name} holds values that are out of range")
        return array

    def optional(self, name: str, dimensions: str, low: float) -> np.ndarray | None:
        return self.take(name, dimensions, low=low) if name in self.arrays else None


def rebuild(header: dict[str, Any], arrays: Arrays) -> tuple[Predictor, Report]:
    classes = _classes(header, arrays)
    stored = {k.removeprefix("encoder."): a for k, a in arrays.items() if k.startswith("encoder.")}
    encoder = encoder_from_state(header["encoder"], stored)
    n_outputs = output_count(len(classes))
    sizes = {"classes": len(classes), "outputs": n_outputs, "inputs": encoder.width, "4": 4}
    contents = _Contents(arrays, sizes)
    report = _report(header["report"], contents)
    scaler = _scaler(contents)
    sizes.update(width=scaler.width, networks=int(np.count_nonzero(report.shares)))
    ensemble = Ensemble(
        contents.take("ensemble.layers", "networks nodes width", report.dtype, -1e15, 1e15),
        contents.take("ensemble.betas", "networks outputs nodes", report.dtype, -1e30, 1e30),
        vote=report.combine == "vote",
    )
    check_count("its number of networks", sizes["networks"], 1, len(report.shares))
    check_count("its number of nodes", sizes["nodes"], report.n_hidden, report.n_hidden + 1)
    if header["ensemble"]["vote"] is not ensemble.vote:
        raise ValueError("its ensemble and its report disagree about voting")
    predictor = Predictor(
        classes=classes,
        encoder=encoder,
        scaler=scaler,
        ensemble=ensemble,
        offsets=contents.take("offsets", "outputs"),
        costs=contents.optional("costs", "classes outputs", low=0),
        calibration=Calibration(
            check_number("a slope", header["calibration"]["decision_slope"], 1e6, zero=False),
            check_number("a slope", header["calibration"]["observed_slope"], 1e6, zero=False),
            contents.take("calibration.observed_intercepts", "classes"),
        ),
        held_out=_held_out(contents),
        memory=_memory(contents) if "memory" in header else None,
    )
    if predictor.costs is not None and n_outputs == 1:
        raise ValueError("it has a cost matrix in place of its threshold")
    return predictor, report


def _classes(header: dict[str, Any], arrays: Arrays) -> np.ndarray:
    if "classes" in header:
        classes = np.fromiter(map(_storable, header["classes"]), object)
    else:
        classes = arrays["classes"]
    if classes.ndim != 1 or len(classes) < 2:
        raise ValueError("it has fewer than two classes")
    _labels.check_discrete(classes, "its list of classes")
    if _labels.distinct(classes, "its list of classes").tolist() != classes.tolist():
        raise ValueError("its classes aren't distinct and sorted")
    return classes


def _scaler(contents: _Contents) -> Scaler:
    last_input = contents.sizes["inputs"] - 1
    scaler = Scaler(
        contents.take("scaler.linear", "4 inputs"),
        contents.take("scaler.flagged", "flags", "int64", 0, last_input),
        contents.take("scaler.ramps", "ramps 4 inputs"),
    )
    if np.abs(scaler.linear[2:]).max() > LIMIT:
        raise ValueError("its scaling has no limits")
    return scaler


def _held_out(contents: _Contents) -> HeldOut:
    n_classes = contents.sizes["classes"]
    held_out = HeldOut(
        contents.take("held_out.scores", "rows outputs"),
        contents.take("held_out.codes", "rows", "int32", 0, n_classes - 1),
        contents.take("held_out.weight", "rows", low=0, high=1),
    )
    if len(np.unique(held_out.codes)) != n_classes:
        raise ValueError("its out-of-fold scores lack a class")
    return held_out


def _memory(contents: _Contents) -> Memory:
    contents.sizes["augmented"] = contents.sizes["nodes"] + contents.sizes["outputs"]
    return Memory(
        contents.take("memory.grams", "networks classes augmented augmented"),
        contents.take("memory.class_totals", "classes", low=1e-300),
        contents.optional("memory.class_factors", "classes", low=1e-300),
        contents.take("memory.ridges", "networks nodes", low=0),
        contents.take("memory.shares", "networks", low=0, high=1),
    )


def _report(stored: dict[str, Any], contents: _Contents) -> Report:
    shares = contents.take("report.shares", "drawn", low=0, high=1)
    note = stored["operating_point"]
    if len(stored["classes"]) != contents.sizes["classes"]:
        raise ValueError("its report lists other classes")
    return Report(
        method=check_choice("its method", stored["method"], tuple(PRESETS)),
        combine=check_choice("its combine", stored["combine"], COMBINES),
        seed=check_count("its seed", stored["seed"], 0, 2**128),
        dtype=check_choice("its dtype", stored["dtype"], ("float64", "float32")),
        classes=tuple(map(_storable, stored["classes"])),
        class_counts=contents.take("report.class_counts", "classes", "int64", low=1),
        rows_used=check_count("its rows_used", stored["rows_used"], 1, 2**63),
        n_hidden=check_count("its n_hidden", stored["n_hidden"], 1, MAX_NODES),
        fold_scores=contents.take("report.fold_scores", "drawn folds", low=0, high=1),
        selection_scores=contents.take("report.selection_scores", "drawn", low=0, high=1),
        alphas=contents.take("report.alphas", "drawn", low=0),
        shares=shares,
        best=check_count("its best network", stored["best"], 0, len(shares) - 1),
        timings={stage: check_number("a timing", t) for stage, t in stored["timings"].items()},
        warnings=tuple(map(str, stored["warnings"])),
        operating_point=None if note is None else str(note),
        rows_updated=check_count("its rows_updated", stored["rows_updated"], 0, 2**63),
    )
