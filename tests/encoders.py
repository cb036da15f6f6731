"""Fit an encoder without a model, and store one without a file."""

import numpy as np

from fastelm._columns.fitting import fit_encoder
from fastelm._columns.fitting.categories import PUBLISHED
from fastelm._columns.fitting.supervision import supervise
from fastelm._data.inputs import as_features
from fastelm._formats import container
from fastelm._formats.fields import Fields
from fastelm._formats.version1_encoders import read_encoder, write_encoder
from fastelm._rows.cross_folds import Sources
from fastelm._rows.sample import Sample


def fit(X, y=None, weight=None, folds=None, supervised=True):
    """The published style keeps every level and every part of a date, however few the rows."""
    features = as_features(X)
    features.check()
    rows = np.arange(features.n_rows)
    raw, folds = features.take(rows), rows % 5 if folds is None else folds
    y, weight = rows % 2 if y is None else y, np.ones(len(rows)) if weight is None else weight
    sources = Sources.of(~np.eye(folds.max() + 1, dtype=bool)[None], np.empty(0, int))
    sample = Sample(y, weight, folds, folds, None, True, np.empty((len(y), 0)), sources)
    training = fit_encoder(raw, supervise(sample, supervised), PUBLISHED)
    return training.encoder, training.encode(raw, folds)


def through_bytes(encoder):
    body = b"".join(container.pack(1, write_encoder(encoder))[:-1])
    return read_encoder(Fields(container.unpack(memoryview(body))[1]))
