"""Regressors and models of several labels, in files, pickles and ONNX graphs."""

import io
import pickle
import pickletools

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from samples import curves, shop_table, small, tags

import fastelm
from fastelm._formats import container
from fastelm.kernels._compile import Kernel

(X, Y), (ROWS, LABELS), TABLE = curves(150), tags(200), shop_table(200)[0]
CASES = {
    "blend": lambda: (fastelm.fit_regressor(X, Y, random_state=0), X, Y),
    "ridge": lambda: (
        fastelm.fit_regressor(
            TABLE, ROWS[:, 0] + 9 * TABLE["amount"], updatable=True, **small("balanced")
        ),
        TABLE,
        ROWS[:, 1],
    ),
    "shared": lambda: (
        fastelm.fit(
            TABLE, pd.DataFrame(LABELS > 0, columns=[*"abc"]), updatable=True, **small("balanced")
        ),
        TABLE,
        LABELS,
    ),
    "apart": lambda: (fastelm.fit(ROWS, LABELS[:, ::2], **small("boosted")), ROWS, LABELS),
}


def content(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]()


def test_saving_and_pickling_keep_everything(case):
    model, rows, y = case
    names = [
        text for _, text, _ in pickletools.genops(pickle.dumps(model)) if isinstance(text, str)
    ]
    assert names == ["fastelm", type(model).__name__]
    for again in fastelm.load(io.BytesIO(content(model))), pickle.loads(pickle.dumps(model)):
        assert type(again) is type(model) and repr(again) == repr(model)
        assert again.predict(rows).dtype == model.predict(rows).dtype
        np.testing.assert_array_equal(again.predict(rows), model.predict(rows))
        assert content(again) == content(model)
        if model.updatable:
            assert content(again.update(rows, y)) == content(model.update(rows, y))


def test_every_spoilt_field_is_refused_or_has_no_use(case, monkeypatch):
    document = container.unpack(memoryview(content(case[0]))[:-32])[1]
    monkeypatch.setattr(Kernel, "__call__", lambda *_: pytest.fail("a kernel ran"))
    sections = [
        document[key] for key in ("readout", "labels", "label1_ensemble") if document.get(key)
    ]
    for section in sections:
        for key, value in list(section.items()):
            spoilt = ["text", -1, [["a"]]]
            if isinstance(value, np.ndarray):
                spoilt += [None] * (key != "signs")  # which may be absent
                spoilt += [value[None], value[:0], np.full_like(value, np.nan, float)]
                spoilt += [value + 99, value.repeat(2)] if value.dtype.kind == "i" else []
            for section[key] in spoilt:
                with pytest.raises(ValueError, match="is inconsistent"):
                    fastelm.load(io.BytesIO(b"".join(container.pack(2, document))))
            section[key] = value
    assert sections


def test_the_graph_gives_the_same_answers(case):
    (model, rows, _), graph = case, io.BytesIO()
    model.to_onnx(graph)
    inputs = {"X": rows}
    if rows is TABLE:
        inputs = {n: rows[[n]].to_numpy(object if n == "shop" else float) for n in rows}
    served = onnxruntime.InferenceSession(graph.getvalue()).run(None, inputs)
    expected = model.predict(rows)
    assert served[0].shape == expected.shape and served[0].dtype == expected.dtype
    if isinstance(model, fastelm.RegressionModel):
        assert (np.abs(served[0] - expected) < 1e-4 * expected.std(axis=0)).all()
        return
    np.testing.assert_array_equal(served[0], expected)
    np.testing.assert_allclose(served[1], model.predict_proba(rows, prior="decision"), atol=1e-4)
    np.testing.assert_allclose(served[2], model.predict_proba(rows, prior="observed"), atol=1e-4)


def test_shared_layers_are_stored_once():
    model = fastelm.fit(
        ROWS, np.tile(LABELS, 3), method="balanced", n_hidden=100, n_networks=2, random_state=0
    )
    document = container.unpack(memoryview(content(model))[:-32])[1]
    assert len(document["labels"]["layers"]) == 2 and "label8_encoder" not in document
