import enum
import gzip
import hashlib
import io
import json
import signal
import struct
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from processes import run, start
from samples import blobs
from scipy.sparse import csr_array

import fastelm
from fastelm._formats import container
from fastelm.kernels._compile import Kernel

X, Y = blobs((40, 20, 15))
SMALL = dict(n_hidden=4, n_networks=2, random_state=0)


@pytest.fixture
def saved(tmp_path):
    table = pd.DataFrame({"a": np.where(X[:, 0] > 1, np.nan, X[:, 1]), "b": list("xyz") * 25})
    model = fastelm.fit(table, Y, updatable=True, **SMALL).at_operating_point(costs=1 - np.eye(3))
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def no_kernels(saved, monkeypatch):
    monkeypatch.setattr(Kernel, "__call__", lambda *_: pytest.fail("a kernel ran"))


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


def test_every_truncation_and_altered_byte_is_caught(saved, no_kernels):
    content = saved.read_bytes()
    for at in [*range(60), *range(60, len(content), 97), len(content) - 1]:
        altered = content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :]
        for damaged in (content[:at], altered):
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"truncated|not a fastelm model|newer"):
                fastelm.load(saved)


def test_newer_oversized_and_foreign_files(saved, no_kernels):
    content = saved.read_bytes()
    with pytest.raises(ValueError, match="over the cap of 100"):
        fastelm.load(saved, max_bytes=100)
    with pytest.raises(ValueError, match="not a regular file"):
        fastelm.load(saved.parent)
    saved.write_bytes(content[:8] + struct.pack("<I", 4) + content[12:])
    with pytest.raises(ValueError, match=r"format version 4.*Upgrade"):
        fastelm.load(saved)


def test_inconsistent_arrays_with_a_valid_checksum(saved, no_kernels):
    version, document = container.unpack(memoryview(saved.read_bytes())[:-32])
    sections = [document, *(own for own in document.values() if isinstance(own, dict))]
    arrays = [(own, *item) for own in sections for item in own.items() if hasattr(item[1], "shape")]
    assert len(arrays) > 20
    for section, name, array in arrays:
        if array.size == 0 or section is document["encoder"]:  # its own tests cover it
            continue
        spoilt = [array[None], array.astype(np.float16) + 0.5]
        spoilt.append(np.full_like(array, np.inf if array.dtype.kind == "f" else -1))
        if name != "fold_scores":
            spoilt.append(np.concatenate([array, array], axis=-1))
        for replacement in spoilt:
            section[name] = replacement
            saved.write_bytes(b"".join(container.pack(version, document)))
            section[name] = array
            with pytest.raises(ValueError, match="is inconsistent"):
                fastelm.load(saved)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda header: header.pop("report"),
        lambda header: header.update(encoder=[]),
        lambda header: header["report"].update(best=99),
        lambda header: header["calibration"].update(decision_slope=-1),
        lambda header: header["arrays"][0].update(dtype="|O8"),
        lambda header: header["arrays"][-1].update(shape=[2**60, 2**60]),
        lambda header: header["arrays"].pop(),
    ],
)
def test_inconsistent_headers_with_a_valid_checksum(spoil, saved, no_kernels):
    content = saved.read_bytes()
    end = 20 + struct.unpack_from("<Q", content, 12)[0]
    header = json.loads(content[20:end])
    spoil(header)
    text = json.dumps(header).encode()
    body = content[:12] + struct.pack("<Q", len(text)) + text + content[end:-32]
    saved.write_bytes(body + hashlib.sha256(body).digest())
    with pytest.raises(ValueError, match="is inconsistent"):
        fastelm.load(saved)


@pytest.mark.parametrize("name", ["table", "array", "sparse"])
def test_version_1_files_open_for_good(name):
    """Never regenerate these files: they stand for the ones that users have saved."""
    folder = Path(__file__).parents[1] / "data"
    model = fastelm.load(folder / f"version-1-{name}.elm")
    kept = json.loads((folder / "version-1.json").read_text())[name]
    rows = pd.DataFrame(kept["rows"]) if name == "table" else np.array(kept["rows"], float)
    if name == "sparse":
        rows = csr_array(np.pad(rows, [(0, 0), (0, 600 - rows.shape[1])]))
    assert model.predict(rows).tolist() == kept["labels"]
    assert kept["report"].items() <= model.report.to_dict().items()
    for prior in ("decision", "observed"):
        np.testing.assert_allclose(model.predict_proba(rows, prior=prior), kept[prior], atol=1e-5)
    moved = model.at_operating_point(recall=0.5)
    moved = moved.update(rows, kept["labels"]) if model.updatable else moved
    np.testing.assert_allclose(moved.decision_function(rows), kept["moved"], atol=1e-5)


@pytest.mark.parametrize("name", ["table", "array", "sparse"])
def test_version_1_is_written_as_it_was_released(name, tmp_path):
    released = Path(__file__).parents[1] / "data" / f"version-1-{name}.elm"
    fastelm.load(released).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == released.read_bytes()


@pytest.mark.parametrize("column", [0, -1])
def test_a_stored_intercept_must_be_constant(column, saved, no_kernels):
    version, document = container.unpack(memoryview(saved.read_bytes())[:-32])
    document["ensemble"]["layers"][0, -1, column] = 1
    with pytest.raises(ValueError, match="an intercept isn't a constant node"):
        fastelm.load(io.BytesIO(b"".join(container.pack(version, document))))


def test_a_version_that_never_existed(saved, no_kernels):
    document = container.unpack(memoryview(saved.read_bytes())[:-32])[1]
    with pytest.raises(ValueError, match="no format version 0"):
        fastelm.load(io.BytesIO(b"".join(container.pack(0, document))))


class Trickle(io.RawIOBase):
    """Like a pipe or a socket: it can't seek, and moves a few bytes at a time."""

    def __init__(self, content=b""):
        self.inner = io.BytesIO(content)

    def read(self, size):
        return self.inner.read(min(size, 5))

    def write(self, content):
        return self.inner.write(content[:5])


class Uncounted(list):
    """A writer that returns None, as some libraries' file objects do."""

    def write(self, content):
        self.append(bytes(content))


def test_file_objects_hold_the_same_bytes_as_a_path(saved):
    model, content = fastelm.load(saved), saved.read_bytes()
    buffer, trickle, uncounted = io.BytesIO(), Trickle(), Uncounted()
    buffer.write(b"before")
    for file in (buffer, trickle, uncounted):
        model.save(file)
    assert buffer.getvalue() == b"before" + content
    assert trickle.inner.getvalue() == b"".join(uncounted) == content

    with gzip.open(saved.with_suffix(".gz"), "wb") as packed:
        model.save(packed)
    buffer.seek(6)
    with gzip.open(saved.with_suffix(".gz")) as packed, open(saved, "rb") as plain:
        for file in (buffer, Trickle(content), packed, plain):
            assert fastelm.load(file).report.to_dict() == model.report.to_dict()
            assert not file.closed


def test_unusable_file_objects(saved, no_kernels):
    model, content = fastelm.load(saved), saved.read_bytes()
    with open(saved, "r+") as text:
        with pytest.raises(TypeError, match="open it with mode 'rb'"):
            fastelm.load(text)
        with pytest.raises(TypeError, match="open it with mode 'wb'"):
            model.save(text)
    assert saved.read_bytes() == content

    long = io.BytesIO(content)
    with pytest.raises(ValueError, match="over the cap of 100"):
        fastelm.load(long, max_bytes=100)
    assert long.tell() == 101
    assert fastelm.load(io.BytesIO(content), max_bytes=len(content)).updatable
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
        def write(self, content):
            return 0

    with pytest.raises(OSError, match="takes no more bytes"):
        fastelm.load(saved).save(Full())


def test_a_method_that_version_1_could_not_read_is_not_written():
    fitted = fastelm.load(Path(__file__).parents[1] / "data" / "version-1-array.elm")._fitted
    model = fastelm.Model(fitted._replace(report=replace(fitted.report, method="another")))
    with pytest.raises(TypeError, match=r"version 1 can't hold .* method 'another'"):
        model.save(io.BytesIO())


@pytest.mark.parametrize("wrong", [None, 3.5, b"\x89FASTELM" + bytes(100)])
def test_what_is_neither_a_path_nor_a_file(wrong):
    with pytest.raises(TypeError, match="path or a binary file object"):
        fastelm.load(wrong)
