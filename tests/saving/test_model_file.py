import enum
import gzip
import io
import pickle
import pickletools
import signal
import struct
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from each_model import NAMES, example
from model_files import content, reloaded, stored
from processes import run, start
from samples import blobs, tags

import fastelm

X, Y = blobs((40, 20, 15))
SMALL = dict(n_hidden=4, n_networks=2, random_state=0)


@pytest.fixture
def saved(tmp_path):
    table = pd.DataFrame({"a": np.where(X[:, 0] > 1, np.nan, X[:, 1]), "b": list("xyz") * 25})
    model = fastelm.fit(table, Y, updatable=True, **SMALL).at_operating_point(costs=1 - np.eye(3))
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y > 0, {}),
        (Y.astype(np.uint8), dict(dtype="float32")),
        (np.array(["ok", "früh", "=1"])[Y], dict(method="stratified", combine="vote")),
        (np.array([1, "1", 2.0], object)[Y], dict(method="elm")),
        (np.array([b"a", b"bb", b"c"])[Y], dict(class_weight={b"a": 2}, updatable=True)),
        (np.datetime64("2020-01-01") + Y, {}),
    ],
)
def test_round_trip(y, options, tmp_path):
    model = fastelm.fit(X, y, **SMALL, **options).at_operating_point(recall=0.9)
    model.save(tmp_path / "model")
    loaded = fastelm.load(str(tmp_path / "model"))
    assert loaded.classes.dtype == model.classes.dtype
    assert loaded.report.to_dict() == model.report.to_dict()
    for ask in (
        lambda m: m.predict(X),
        lambda m: m.predict_proba(X),
        lambda m: m.predict_proba(X, prior="observed"),
        lambda m: m.at_operating_point(flag_rate=0.5).decision_function(X),
    ):
        np.testing.assert_array_equal(ask(loaded), ask(model))


def test_a_new_process_predicts_identically(tmp_path):
    model = fastelm.fit(X, Y, random_state=0)
    model.save(tmp_path / "model")
    np.save(tmp_path / "X.npy", X)
    run(tmp_path, 'np.save("p.npy", fastelm.load("model").predict_proba(np.load("X.npy")))')
    np.testing.assert_array_equal(np.load(tmp_path / "p.npy"), model.predict_proba(X))


def test_labels_that_need_pickle_are_refused_and_the_earlier_file_stays(saved):
    before, kinds = saved.read_bytes(), list(enum.Enum("Kind", "A B C"))
    with pytest.raises(TypeError, match="can't hold the label"):
        fastelm.fit(X, [kinds[code] for code in Y], **SMALL).save(saved)
    assert saved.read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="uses a file size limit")
@pytest.mark.parametrize(("handler", "exit_code"), [("SIG_IGN", 1), ("SIG_DFL", -signal.SIGXFSZ)])
def test_a_full_disk_or_a_kill_in_mid_write_leaves_the_earlier_file(saved, handler, exit_code):
    before = saved.read_bytes()
    script = f"""
        import resource, signal
        model = fastelm.load("model").at_operating_point(recall=0.5)
        signal.signal(signal.SIGXFSZ, signal.{handler})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        print("saving", flush=True)
        model.save("model")
    """
    process = start(saved.parent, script, {"PYTHONDONTWRITEBYTECODE": 1})
    assert process.communicate(timeout=300)[0] == "saving\n"
    assert process.returncode == exit_code
    assert saved.read_bytes() == before


def test_every_truncation_and_altered_byte_is_caught(saved):
    data = saved.read_bytes()
    for at in [*range(60), *range(60, len(data), 97), len(data) - 1]:
        altered = data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]
        for damaged in (data[:at], altered):
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"truncated|not a fastelm model|newer"):
                fastelm.load(saved)


def test_newer_oversized_and_foreign_files(saved):
    data = saved.read_bytes()
    with pytest.raises(ValueError, match="over the cap of 100"):
        fastelm.load(saved, max_bytes=100)
    with pytest.raises(ValueError, match="not a regular file"):
        fastelm.load(saved.parent)
    saved.write_bytes(data[:8] + struct.pack("<I", 4) + data[12:])
    with pytest.raises(ValueError, match=r"format version 4.*Upgrade"):
        fastelm.load(saved)


@pytest.mark.parametrize("name", NAMES)
def test_saving_and_pickling_keep_everything(name):
    model, rows, y = example(name)
    if isinstance(model, fastelm.Model):
        model = model.at_operating_point(recall=0.9)
    texts = [own for _, own, _ in pickletools.genops(pickle.dumps(model)) if isinstance(own, str)]
    assert texts == ["fastelm", type(model).__name__]
    for again in reloaded(model), pickle.loads(pickle.dumps(model)):
        assert type(again) is type(model) and repr(again) == repr(model)
        for method in {"predict", "predict_proba"} & set(dir(model)):
            found, expected = getattr(again, method)(rows), getattr(model, method)(rows)
            np.testing.assert_array_equal(found, expected, strict=True)
        assert content(again) == content(model)
        assert again.updatable == model.updatable
        if model.updatable:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the goal
                assert content(again.update(rows, y)) == content(model.update(rows, y))


def test_shared_layers_are_stored_once():
    rows, labels = tags(200)
    model = fastelm.fit(
        rows, np.tile(labels, 3), method="balanced", n_hidden=100, n_networks=2, random_state=0
    )
    document = stored(model)
    assert len(document["labels"]["layers"]) == 2 and "label8_encoder" not in document


class Trickle(io.RawIOBase):
    """Like a pipe or a socket: it can't seek, and moves a few bytes at a time."""

    def __init__(self, data=b""):
        self.inner = io.BytesIO(data)

    def read(self, size):
        return self.inner.read(min(size, 5))

    def write(self, data):
        return self.inner.write(data[:5])


class Uncounted(list):
    """A writer that returns None, as some libraries' file objects do."""

    def write(self, data):
        self.append(bytes(data))


def test_file_objects_hold_the_same_bytes_as_a_path(saved):
    model, data = fastelm.load(saved), saved.read_bytes()
    buffer, trickle, uncounted = io.BytesIO(), Trickle(), Uncounted()
    buffer.write(b"before")
    for file in (buffer, trickle, uncounted):
        model.save(file)
    assert buffer.getvalue() == b"before" + data
    assert trickle.inner.getvalue() == b"".join(uncounted) == data

    with gzip.open(saved.with_suffix(".gz"), "wb") as packed:
        model.save(packed)
    buffer.seek(6)
    with gzip.open(saved.with_suffix(".gz")) as packed, open(saved, "rb") as plain:
        for file in (buffer, Trickle(data), packed, plain):
            assert fastelm.load(file).report.to_dict() == model.report.to_dict()
            assert not file.closed


def test_unusable_file_objects(saved):
    model, data = fastelm.load(saved), saved.read_bytes()
    with open(saved, "r+") as text:
        with pytest.raises(TypeError, match="open it with mode 'rb'"):
            fastelm.load(text)
        with pytest.raises(TypeError, match="open it with mode 'wb'"):
            model.save(text)
    assert saved.read_bytes() == data

    long = io.BytesIO(data)
    with pytest.raises(ValueError, match="over the cap of 100"):
        fastelm.load(long, max_bytes=100)
    assert long.tell() == 101
    with pytest.raises(ValueError, match="not a fastelm model file"):
        fastelm.load(io.BytesIO(b"amount,label"))

    unrewound = io.BytesIO()
    model.save(unrewound)
    with pytest.raises(ValueError, match=r"only 0 bytes.*seek"):
        fastelm.load(unrewound)


def test_temporary_files(saved):
    model = fastelm.load(saved)
    with tempfile.NamedTemporaryFile() as file:
        model.save(file)
        assert Path(file.name).read_bytes() == saved.read_bytes()
    with tempfile.NamedTemporaryFile("w") as text, pytest.raises(TypeError, match="mode 'wb'"):
        model.save(text)
    for nameless in (tempfile.TemporaryFile, tempfile.SpooledTemporaryFile):
        with nameless() as file, pytest.raises(ValueError, match=r"^The input is truncated"):
            fastelm.load(file)


def test_a_writer_that_takes_nothing_is_an_error_and_not_a_hang(saved):
    class Full(io.RawIOBase):
        def write(self, data):
            return 0

    with pytest.raises(OSError, match="takes no more bytes"):
        fastelm.load(saved).save(Full())


@pytest.mark.parametrize("wrong", [None, 3.5, b"\x89FASTELM" + bytes(100)])
def test_what_is_neither_a_path_nor_a_file(wrong):
    with pytest.raises(TypeError, match="path or a binary file object"):
        fastelm.load(wrong)
