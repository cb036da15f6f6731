import os
import stat
import subprocess
import sys
import threading

import pytest

from fastelm._base.files import atomic_write

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write(path, content=b"new"):
    with atomic_write(path) as file:
        file.write(content)


def test_the_earlier_file_stays_until_the_block_ends(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, failure):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(failure), atomic_write(path) as file:
        file.write(b"half")
        raise failure
    assert path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["out"]


def test_errors_name_the_callers_path(tmp_path):
    path = tmp_path / "absent" / "out"
    with pytest.raises(FileNotFoundError) as caught:
        write(path)
    assert caught.value.filename == str(path)
    for folder in (tmp_path, f"{tmp_path}/absent/"):
        with pytest.raises(OSError):
            write(folder)
    assert os.listdir(tmp_path) == []


@posix_only
def test_permissions_are_the_usual_ones_or_the_earlier_files(tmp_path):
    path, usual = tmp_path / "out", tmp_path / "usual"
    usual.touch()
    write(path)
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    write(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix_only
def test_a_link_is_followed(tmp_path):
    link = tmp_path / "latest"
    link.symlink_to("real")
    write(link)
    assert link.is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


@posix_only
def test_a_pipe_is_written_not_replaced(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    writer = threading.Thread(target=write, args=[path])
    writer.start()
    assert path.read_bytes() == b"new"
    writer.join()
    assert path.is_fifo()


@posix_only
def test_dev_stdout_keeps_what_a_shell_appends_to(tmp_path):
    log = tmp_path / "log"
    log.write_bytes(b"old ")
    code = (
        "from fastelm._base.files import atomic_write\n"
        "with atomic_write('/dev/stdout') as file: file.write(b'new')"
    )
    with log.open("ab") as output:
        subprocess.run([sys.executable, "-c", code], stdout=output, check=True)
    assert log.read_bytes() == b"old new"
