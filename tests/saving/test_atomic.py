"""A save never leaves half a file, and respects what is at its path."""

import os
import stat
import subprocess
import sys
import threading
from unittest.mock import Mock

import pytest
from model_files import RELEASED, content

import fastelm

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
SOURCE = RELEASED / "version-1-array.elm"
MODEL = fastelm.load(SOURCE)
OLD, NEW = SOURCE.read_bytes(), content(MODEL)


def test_the_earlier_file_stays_until_the_new_one_is_whole(tmp_path, monkeypatch):
    path, seen = tmp_path / "out", []
    path.write_bytes(OLD)
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(path.read_bytes()))
    MODEL.save(path)
    assert (seen, path.read_bytes(), os.listdir(tmp_path)) == ([OLD], NEW, ["out"])


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch, failure):
    path = tmp_path / "out"
    path.write_bytes(OLD)
    monkeypatch.setattr(os, "fsync", Mock(side_effect=failure))
    with pytest.raises(failure):
        MODEL.save(path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (OLD, ["out"])


def test_errors_name_the_callers_path(tmp_path):
    path = tmp_path / "absent" / "out"
    with pytest.raises(FileNotFoundError) as caught:
        MODEL.save(path)
    assert caught.value.filename == str(path)
    for folder in (tmp_path, f"{tmp_path}/absent/"):
        with pytest.raises(OSError):
            MODEL.save(folder)
    assert os.listdir(tmp_path) == []


@posix_only
def test_permissions_are_the_usual_ones_or_the_earlier_files(tmp_path):
    path, usual = tmp_path / "out", tmp_path / "usual"
    usual.touch()
    MODEL.save(path)
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    MODEL.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix_only
def test_a_link_is_followed(tmp_path):
    link = tmp_path / "latest"
    link.symlink_to("real")
    MODEL.save(link)
    assert link.is_symlink()
    assert (tmp_path / "real").read_bytes() == NEW


@posix_only
def test_a_pipe_is_written_not_replaced(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    writer = threading.Thread(target=MODEL.save, args=[path])
    writer.start()
    assert path.read_bytes() == NEW
    writer.join()
    assert path.is_fifo()


@posix_only
def test_dev_stdout_keeps_what_a_shell_appends_to(tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"old ")
    code = f"import fastelm; fastelm.load({str(SOURCE)!r}).save('/dev/stdout')"
    with log.open("ab") as output:
        subprocess.run([sys.executable, "-c", code], stdout=output, check=True)
    assert log.read_bytes() == b"old " + NEW
