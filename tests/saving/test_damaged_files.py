"""A file whose checksum is right, but whose content is not, is refused before it is used."""

import io
import zlib

import numpy as np
import pytest
from each_model import OF_TARGETS, example
from model_files import assert_refused, content, each_array, join, load_stored, plain, split, stored

import fastelm


def document_of(name):
    return stored(example(name)[0])


def test_every_spoilt_array_of_a_flat_classifier():
    document = stored(example("columns")[0].at_operating_point(costs=1 - np.eye(3)))
    load_stored(document)
    arrays = [(name, array) for name, array in each_array(document) if array.size]
    assert len(arrays) > 30
    for name, array in arrays:
        (*path, key), section = name.split("."), document
        for step in path:
            section = section[int(step) if step.isdigit() else step]
        spoilt = [array[None], np.zeros_like(array, np.float16)]
        spoilt.append(
            np.full(array.shape, np.inf if array.dtype.kind == "f" else -2).astype(array.dtype)
        )
        if key != "fold_scores":
            spoilt.append(np.concatenate([array, array], axis=-1))
        for section[key] in spoilt:
            assert_refused(document)
        section[key] = array


@pytest.mark.parametrize(
    "spoil",
    [
        lambda header: header.pop("report"),
        lambda header: header.update(encoder=[]),
        lambda header: header["report"].update(best=99),
        lambda header: header["calibration"].update(decision_slope=-1),
        lambda header: header["arrays"][0].update(dtype="|O8"),
        lambda header: header["arrays"][0].update(name="encoder.columns.99.scores"),
        lambda header: header["arrays"][0].update(name="encoder.kind.scores"),
        lambda header: header["arrays"][-1].update(shape=[2**60, 2**60]),
        lambda header: header["arrays"].pop(),
    ],
)
def test_a_damaged_header(spoil):
    header, arrays = split(content(example("columns")[0]))
    spoil(header)
    with pytest.raises(ValueError, match="is inconsistent"):
        fastelm.load(io.BytesIO(join(header, arrays)))


@pytest.mark.parametrize(
    "compress",
    [bytes, lambda own: zlib.compress(own)[:-1], lambda own: zlib.compress(own) + b"more"],
)
def test_damaged_compression(compress):
    file = join(*split(content(example("columns")[0])), compress=compress)
    with pytest.raises(ValueError, match="not one zlib stream"):
        fastelm.load(io.BytesIO(file))


def test_the_cap_is_on_the_decompressed_size():
    file = content(example("columns")[0])
    fastelm.load(io.BytesIO(file), max_bytes=(size := 20 + len(plain(file))))
    for cap in size - 1, len(file):
        with pytest.raises(ValueError, match=r"once decompressed, is over the cap.*max_bytes"):
            fastelm.load(io.BytesIO(file), max_bytes=cap)


def test_a_version_that_never_existed():
    assert_refused(document_of("columns"), "no format version 0", version=0)


@pytest.mark.parametrize("column", [0, -1])
def test_a_stored_intercept_must_be_constant(column):
    document = document_of("columns")
    document["ensemble"]["layers"][0, -1, column] = 1
    assert_refused(document, "an intercept isn't a constant node")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("when", {"name": "shop"}, "is repeated"),
        ("when", {"name": 1}, "name is missing"),
        ("when", {"kind": "era"}, "kind is unknown"),
        ("when", {"holds": "era"}, "holds is unknown"),
        ("when", {"parts": []}, "parts are"),
        ("when", {"parts": "days"}, "parts is missing"),
        ("when", {"parts": ["days", "days"]}, "parts are"),
        ("when", {"parts": ["hour", "days"]}, "parts are"),
        ("when", {"parts": [["days"]]}, "parts are"),
        ("clock", {"parts": ["month"]}, "parts are"),
        ("when", {"parts": ["days"]}, "scaler.linear"),
        ("when", {"zone": "Mars/Olympus"}, "time zone 'Mars/Olympus' is unknown"),
        *(("when", {"zone": zone}, "time zone") for zone in ("Europe", "../UTC", "", "+99:00")),
        ("when", {"zone": 1}, "zone is missing"),
        ("clock", {"zone": "UTC"}, "has a zone"),
        ("when", {"format": "%Q"}, "date format"),
        ("when", {"format": "%H:%M"}, "another kind"),
        ("wait", {"format": "%H:%M"}, "another kind"),
        *(("when", {"since": name}, "counts from") for name in ("when", "email", "nowhere")),
        ("price", {"sign": "kg"}, "sign is unknown"),
        ("price", {"decimal": ";"}, "decimal is unknown"),
        ("price", {"offset": "1"}, "offset is missing"),
        ("email", {"reason": None}, "reason is missing"),
        ("email", {"kind": "number"}, "scaler.linear"),
        ("shop", {"level_text": np.frombuffer(b"xxz", np.uint8)}, "levels are repeated"),
        ("shop", {"unknown_flags": np.full(3, 2.0)}, "unknown_flags"),
        ("card", {"unknown_flags": np.zeros(64)}, "flags for unknown levels"),
        ("card", {"kind": "number"}, "scaler.linear"),
    ],
)
def test_a_damaged_column(name, change, message):
    document = document_of("columns")
    next(own for own in document["encoder"]["columns"] if own["name"] == name).update(change)
    assert_refused(document, message)


def test_every_spoilt_field_of_a_category():
    document = document_of("columns")
    column = document["encoder"]["columns"][0]
    for key, value in list(column.items()):
        spoilt = [-1, 10**30, []] + [None] * (key != "unknown_flags")  # which may be absent
        for column[key] in spoilt:
            assert_refused(document)
        column[key] = value


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("columns", lambda encoder: encoder.clear()),
        ("columns", lambda encoder: encoder.update(kind="new")),
        ("columns", lambda encoder: encoder.update(columns=[])),
        ("columns", lambda encoder: encoder.update(missing=[1])),
        ("columns", lambda encoder: encoder["columns"].append(None)),
        ("columns", lambda encoder: encoder["columns"].pop(1)),
        ("columns", lambda encoder: encoder["columns"][1].pop("zone")),
        ("columns", lambda encoder: encoder["columns"][1].pop("format")),
        ("boosted", lambda encoder: encoder.update(n_features=3)),
        ("boosted", lambda encoder: encoder.update(n_features=2**60)),
        ("boosted", lambda encoder: encoder.update(offsets=[{"column": 4, "offset": 1e18}])),
        ("boosted", lambda encoder: encoder.update(offsets=[{"column": 0, "offset": 1e18}] * 2)),
    ],
)
def test_a_damaged_encoder(name, spoil):
    document = document_of(name)
    spoil(document["encoder"])
    assert_refused(document)


@pytest.mark.parametrize("name", ["crossed", "blended"])
def test_every_spoilt_array_of_a_boosted_network_or_cross(name):
    document = document_of(name)
    load_stored(document)
    places = [(document["boosted"][0], key) for key in document["boosted"][0]]
    places += [(document["encoder"], key) for key in document["encoder"] if "cross_" in key]
    assert len(places) == {"crossed": 9, "blended": 6}[name]
    for section, key in places:
        array = section[key]
        spoilt = [None, array[None], array[:0], array[..., :-1], array.astype(np.uint8)]
        spoilt.append(np.concatenate([array, array], axis=-1))
        for value in (np.nan, np.inf) if array.dtype.kind == "f" else (-1, 2**31 - 1):
            spoilt.append(array.copy())
            spoilt[-1].flat[array.size // 2] = value
        for section[key] in spoilt:
            assert_refused(document)
        section[key] = array


def first_cross(document):
    return document["encoder"]["crosses"][0]


def set_cell(array, index, value):
    array[index] = value


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.pop("boosted"), ""),
        (
            lambda d: set_cell(d["boosted"][0]["columns"], 0, d["boosted"][0]["links"].shape[1]),
            "columns",
        ),
        (
            lambda d: set_cell(d["boosted"][0]["bounds"], 1, d["boosted"][0]["bounds"][-1]),
            "out of order",
        ),
        (lambda d: set_cell(d["boosted"][0]["weights"], 0, 1e38), "weights"),
        (lambda d: d["report"].update(combine="vote"), "can't vote"),
        (lambda d: d["encoder"].update(crosses=[]), ""),
        (lambda d: first_cross(d)["factors"].clear(), "number of factors"),
        (lambda d: first_cross(d)["factors"][0].update(input=4), "input"),
        (lambda d: first_cross(d)["factors"][0].update(n_edges=1), "as if it were a number"),
        (lambda d: first_cross(d)["factors"][1].update(part=1), "part"),
        (
            lambda d: first_cross(d)["factors"].extend(first_cross(d)["factors"][:1] * 7),
            "of factors",
        ),
        (lambda d: first_cross(d).update(n_cells=1), ""),
        (lambda d: set_cell(d["encoder"]["cross_edges"], 0, 99), "edges are out of order"),
    ],
)
def test_a_damaged_network_or_cross(spoil, message):
    spoil(document := document_of("crossed"))
    assert_refused(document, message)


@pytest.mark.parametrize("n_gates", [1, 3, 4, 255, 511])
def test_a_tree_has_2_to_8_levels(n_gates):
    document = document_of("boosted")
    section = document["boosted"][0]
    section.update(
        biases=np.zeros((1, n_gates), np.float32),
        bounds=np.zeros(n_gates + 1, np.int32),
        columns=section["columns"][:0],
        weights=section["weights"][:0],
        leaves=np.zeros((1, len(section["links"]), n_gates + 1), np.float32),
    )
    if n_gates in (3, 255):
        load_stored(document)
    else:
        assert_refused(document, "full trees of 2 to 8 levels")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.pop("boosted"), ""),
        (lambda d: set_cell(d["boosted"][0]["rules"]["outputs"], 0, 3), "outputs"),
        (
            lambda d: set_cell(
                d["boosted"][0]["rules"]["columns"], 0, d["boosted"][0]["links"].shape[1]
            ),
            "columns",
        ),
        (
            lambda d: set_cell(
                d["boosted"][0]["rules"]["bounds"], 1, d["boosted"][0]["rules"]["bounds"][-1]
            ),
            "out of order",
        ),
        (lambda d: set_cell(d["boosted"][0]["rules"]["values"], 0, np.nan), "values"),
        (
            lambda d: d["boosted"][0]["rules"].update(
                values=d["boosted"][0]["rules"]["values"][1:]
            ),
            "values",
        ),
        (
            lambda d: d["boosted"][0]["rules"].update(
                biases=d["boosted"][0]["rules"]["biases"].reshape(1, -1)
            ),
            "2 to 6 gates",
        ),
    ],
)
def test_damaged_rules(spoil, message):
    spoil(document := document_of("rules"))
    assert_refused(document, message)


def test_a_successor_must_be_whole():
    document = document_of("successor")
    keys = [key for key in document if key.startswith("successor_")]
    assert "successor_memory" in keys
    for key in keys:
        assert_refused({name: value for name, value in document.items() if name != key})
    assert_refused({**document, "memory": document["successor_memory"]}, "can't be updated")


@pytest.mark.parametrize("name", [*OF_TARGETS, "text", "additive"])
def test_every_spoilt_field_of_a_readout_of_labels_of_text_or_of_constraints(name):
    document = document_of(name)
    keys = "readout", "spread", "constraints", "labels", "label1_ensemble"
    sections = [document[key] for key in keys if document.get(key)]
    sections += document["encoder"]["columns"][:1] if name == "text" else []
    for section in sections:
        for key, value in list(section.items()):
            spoilt = ["other", -1, [["a"]]][key == "name" :]
            if isinstance(value, np.ndarray):
                spoilt += [None] * (key not in ("signs", "ceiling"))  # which may be absent
                spoilt += [value[None], value[:0], np.full_like(value, np.nan, float)]
                spoilt += [value + 10**7, value.repeat(2)] if value.dtype.kind == "i" else []
            for section[key] in spoilt:
                assert_refused(document)
            section[key] = value
    assert sections
