"""Format version 2: which models need it, and calendar columns."""

import io
import pickle
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs

import fastelm
from fastelm._api.inspection import input_columns, with_date_formats
from fastelm._formats import container

X, Y = blobs((40, 20, 15))
SMALL = dict(n_hidden=4, n_networks=2, random_state=0)
WHEN = pd.to_datetime(1.7e9 + X[:, 0] * 1e7, unit="s", utc=True).tz_convert("Europe/Paris")
TABLE = pd.DataFrame(
    {
        "shop": list("xyz") * 25,
        "when": WHEN.where(X[:, 1] < 1),
        "amount": X[:, 1],
        "clock": WHEN.time,
        "wait": pd.to_timedelta(X[:, 1], unit="h"),
    }
)


@pytest.fixture(scope="module")
def model():
    model = fastelm.fit(TABLE, Y, method="elm", alpha=1e-3, updatable=True, **SMALL)
    return with_date_formats(model, {"when": "%d/%m/%Y %H:%M%z"})


def content(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def version(model):
    return struct.unpack_from("<I", content(model), 8)[0]


def test_saving_and_pickling_keep_everything(model):
    for again in (fastelm.load(io.BytesIO(content(model))), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.predict_proba(TABLE), model.predict_proba(TABLE))
        assert content(again) == content(model)
        assert input_columns(again.update(TABLE, Y))["when"].date_format == "%d/%m/%Y %H:%M%z"


def test_only_models_that_need_it_are_version_3(model):
    assert version(model) == 3
    assert version(fastelm.load(Path(__file__).parents[1] / "data" / "version-1-table.elm")) == 1


@pytest.mark.parametrize(
    ("position", "change", "message"),
    [
        (0, {"name": "nowhere"}, "has no column"),
        (0, {"name": "shop"}, "has no column"),
        (1, {"name": "when"}, "is repeated"),
        (0, {"name": 1}, "name is missing"),
        (0, {"kind": "era"}, "kind is unknown"),
        (0, {"parts": []}, "parts are"),
        (0, {"parts": "days"}, "parts is missing"),
        (0, {"parts": ["days", "days"]}, "parts are"),
        (0, {"parts": ["hour", "days"]}, "parts are"),
        (0, {"parts": [["days"]]}, "parts are"),
        (1, {"parts": ["month"]}, "parts are"),
        (0, {"parts": ["days"]}, "scaler.linear"),
        (0, {"zone": "Mars/Olympus"}, "time zone 'Mars/Olympus' is unknown"),
        (0, {"zone": "Europe"}, "time zone"),
        (0, {"zone": "../UTC"}, "time zone"),
        (0, {"zone": ""}, "time zone"),
        (0, {"zone": "+99:00"}, "time zone"),
        (0, {"zone": 1}, "zone is missing"),
        (1, {"zone": "UTC"}, "has a zone"),
        (0, {"format": "%Q"}, "date format"),
        (0, {"format": "%H:%M"}, "another kind"),
        (2, {"format": "%H:%M"}, "another kind"),
    ],
)
def test_a_damaged_calendar_is_refused(model, position, change, message):
    document = container.unpack(memoryview(content(model))[:-32])[1]
    document["encoder"]["calendars"][position].update(change)
    with pytest.raises(ValueError, match=f"is inconsistent: .*{message}"):
        fastelm.load(io.BytesIO(b"".join(container.pack(2, document))))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda encoder: encoder.pop("calendars"),
        lambda encoder: encoder["calendars"].pop(0),
        lambda encoder: encoder["calendars"].append(None),
        lambda encoder: encoder["calendars"][0].pop("zone"),
        lambda encoder: encoder["calendars"][0].pop("format"),
        lambda encoder: encoder.update(kind="numeric", n_features=12),
    ],
)
def test_a_damaged_encoder_is_refused(model, spoil):
    document = container.unpack(memoryview(content(model))[:-32])[1]
    spoil(document["encoder"])
    with pytest.raises(ValueError, match="is inconsistent"):
        fastelm.load(io.BytesIO(b"".join(container.pack(2, document))))
