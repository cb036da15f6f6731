"""The `readout` section of a regressor in format version 2, and the columns of any y."""

import numpy as np

from fastelm._fitted.readout import Readout
from fastelm._rows.targets import Targets, Units
from .container import Document
from .fields import Fields, expect

_MOST_COLUMNS = 1_000


def write_targets(targets: Targets) -> Document:
    return {"width": targets.width, "names": targets.names, "is_flat": targets.is_flat}


def read_targets(fields: Fields) -> Targets:
    width, is_flat = fields.count("width", 1, _MOST_COLUMNS), fields.value("is_flat", bool)
    expect(width == 1 or not is_flat, "its y has one dimension, but several columns")
    if (names := fields.value("names", list, type(None))) is not None:
        is_sound = all(type(name) is str for name in names) and len(set(names)) == len(names)
        expect(is_sound and len(names) == width, "the names of its y are missing or repeated")
    return Targets(width, names and tuple(names), is_flat)


def write_readout(readout: Readout) -> Document:
    fields = write_targets(readout.targets) | {
        "centre": readout.units.centre,
        "scale": readout.units.scale,
        "usual_scores": readout.usual_scores,
        "averaged_away": readout.averaged_away,
    }
    return fields | ({"signs": readout.signs} if readout.signs.any() else {})


def read_readout(fields: Fields) -> Readout:
    targets = read_targets(fields)
    fields.sizes["outputs"] = targets.width
    units = Units(fields.array("centre", "outputs"), fields.array("scale", "outputs", low=5e-324))
    fields.sizes["2"] = 2
    usual = fields.array("usual_scores", "2 usual outputs")
    expect(usual.size, "it has no out-of-fold scores")
    signs = np.zeros(targets.width, np.int32)
    if fields.has("signs"):
        signs = fields.array("signs", "outputs", "int32", -1, 1)
    return Readout(targets, units, usual, fields.number("averaged_away", 0, 0.99), signs)
