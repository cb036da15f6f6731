"""Format version 2: boosted networks, crosses and successors."""

import copy
import io
import pickle

import numpy as np
import pytest
from samples import blobs, shop_table

import fastelm
from fastelm._formats import container
from fastelm.kernels._compile import Kernel
from fastelm.sklearn import EnsembleELMClassifier

TABLE, TABLE_Y = shop_table()
X, Y = blobs((80, 40, 30))


def content(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(scope="module")
def models():
    return {
        "crossed": (fastelm.fit(TABLE, TABLE_Y, random_state=0), TABLE),
        "boosted": (fastelm.fit(X, Y, method="boosted", random_state=0), X),
        "blended": (fastelm.fit(X, Y, random_state=0), X),
        "successor": (EnsembleELMClassifier(random_state=0).fit(X, Y).model_, X),
    }


@pytest.fixture
def documents(models, monkeypatch):
    monkeypatch.setattr(Kernel, "__call__", lambda *_: pytest.fail("a kernel ran"))
    bodies = {name: memoryview(content(model))[:-32] for name, (model, _) in models.items()}
    return {name: copy.deepcopy(container.unpack(body)[1]) for name, body in bodies.items()}


def assert_refused(document, message=""):
    with pytest.raises(ValueError, match=f"is inconsistent: .*{message}"):
        fastelm.load(io.BytesIO(b"".join(container.pack(2, document))))


@pytest.mark.parametrize("name", ["crossed", "boosted", "blended", "successor"])
def test_saving_and_pickling_keep_everything(models, name):
    model, rows = models[name]
    model = model.at_operating_point(recall=0.9)
    for again in (fastelm.load(io.BytesIO(content(model))), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.predict_proba(rows), model.predict_proba(rows))
        assert content(again) == content(model)
        assert again.report.to_dict() == model.report.to_dict()
        assert again.updatable == (name == "successor")
        if again.updatable:
            assert content(again.update(X, Y)) == content(model.update(X, Y))


@pytest.mark.parametrize("name", ["crossed", "blended"])
def test_every_spoilt_array_is_refused(documents, name):
    document = documents[name]
    fastelm.load(io.BytesIO(b"".join(container.pack(2, document))))
    places = [(document["boosted"], key) for key in document["boosted"]]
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
        (lambda d: set_cell(d["boosted"]["columns"], 0, d["boosted"]["links"].shape[1]), "columns"),
        (lambda d: set_cell(d["boosted"]["bounds"], 1, d["boosted"]["bounds"][-1]), "out of order"),
        (lambda d: set_cell(d["boosted"]["weights"], 0, 1e38), "weights"),
        (lambda d: d["report"].update(combine="vote"), "can't vote"),
        (lambda d: d["encoder"].update(crosses=[]), ""),
        (lambda d: first_cross(d)["factors"].pop(), "number of factors"),
        (lambda d: first_cross(d)["factors"][0].update(input=4), "input"),
        (lambda d: first_cross(d)["factors"][0].update(n_edges=1), "as if it were a number"),
        (lambda d: first_cross(d)["factors"][1].update(part=1), "part"),
        (lambda d: first_cross(d)["factors"].extend(first_cross(d)["factors"][:1] * 6), "too many"),
        (lambda d: first_cross(d).update(n_cells=1), ""),
        (lambda d: set_cell(d["encoder"]["cross_edges"], 0, 99), "edges are out of order"),
    ],
)
def test_a_damaged_network_or_cross_is_refused(documents, spoil, message):
    spoil(documents["crossed"])
    assert_refused(documents["crossed"], message)


@pytest.mark.parametrize("n_gates", [1, 3, 4, 255, 511])
def test_a_tree_has_2_to_8_levels(documents, n_gates):
    document = documents["boosted"]
    section = document["boosted"]
    section.update(
        biases=np.zeros((1, n_gates), np.float32),
        bounds=np.zeros(n_gates + 1, np.int32),
        columns=section["columns"][:0],
        weights=section["weights"][:0],
        leaves=np.zeros((1, len(section["links"]), n_gates + 1), np.float32),
    )
    if n_gates in (3, 255):
        fastelm.load(io.BytesIO(b"".join(container.pack(2, document))))
    else:
        assert_refused(document, "full trees of 2 to 8 levels")


def test_a_successor_must_be_whole(documents):
    document = documents["successor"]
    keys = [key for key in document if key.startswith("successor_")]
    assert "successor_memory" in keys
    for key in keys:
        assert_refused({name: value for name, value in document.items() if name != key})
    assert_refused({**document, "memory": document["successor_memory"]}, "can't be updated")
