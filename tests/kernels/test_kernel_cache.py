"""The compiled kernels' disk cache, in every state that a batch job may find it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from processes import finish, run, start
from scipy.linalg import cython_lapack

import fastelm
from fastelm.kernels import _intrinsics, warm_up

# Folds and a G-mean need three small kernels, which keeps a cold start short.
SMALL_JOB = """
    folds = fastelm.stratified_folds(y, 2, random_state=0)
    print(fastelm.gmean(y, folds == 1))
    from fastelm.kernels._compile import KERNELS
    print(sum(len(d.stats.cache_misses) for k in KERNELS for d in k._compiled.values()))
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package without a cache."""
    shutil.copytree(
        Path(fastelm.__file__).parent,
        tmp_path / "fastelm",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    return tmp_path


def test_eight_cold_processes_then_a_warm_one_then_a_corrupt_cache(tmp_path):
    env = {"NUMBA_CACHE_DIR": tmp_path / "cache"}
    racers = [start(tmp_path, SMALL_JOB, env) for _ in range(8)]
    (answer,) = {finish(racer)[0] for racer in racers}
    assert run(tmp_path, SMALL_JOB, env) == [answer, "0"]

    emptied, truncated, flipped = (tmp_path / "cache").glob("*/*")
    emptied.write_bytes(b"")
    truncated.write_bytes(truncated.read_bytes()[:-100])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 4] ^= 1
    flipped.write_bytes(content)
    assert run(tmp_path, SMALL_JOB, env) == [answer, "3"]
    assert run(tmp_path, SMALL_JOB, env) == [answer, "0"]


def test_a_cached_kernel_finds_the_steps_that_it_calls_whether_or_not_they_are_cached(tmp_path):
    script = """
        import gc
        from fastelm.kernels.least_squares import invert_cholesky

        gram = 4 * np.eye(2)
        print(invert_cholesky(gram), gram[0, 0], gc.isenabled())
    """
    env, expected = {"NUMBA_CACHE_DIR": tmp_path / "cache"}, ["True", "0.5", "True"]
    assert run(tmp_path, script, env) == expected
    (step,) = (tmp_path / "cache").glob("*/*-step.*")
    step.write_bytes(b"")
    assert run(tmp_path, script, env) == expected
    assert step.read_bytes()


def test_an_edit_to_any_kernel_file_outdates_the_cache(install):
    env = {"NUMBA_CACHE_DIR": None}
    assert [run(install, SMALL_JOB, env)[1] for _ in range(2)] == ["3", "0"]
    with open(install / "fastelm/kernels/_intrinsics.py", "a") as file:
        file.write("# edited\n")
    assert run(install, SMALL_JOB, env)[1] == "3"


@pytest.mark.skipif(sys.platform != "linux", reason="changes user")
@pytest.mark.exhaustive
def test_a_read_only_install_without_a_home_folder(install):
    """Cold, it compiles in memory. Warmed when the image was built, it compiles nothing."""
    script = """
        print(fingerprint(method="elm"))
        from fastelm.kernels._compile import KERNELS
        compiled = [d for kernel in KERNELS for d in kernel._compiled.values()]
        print(any(d.stats.cache_misses for d in compiled), any(d._cache.file for d in compiled))
    """
    env = {"HOME": "/nonexistent/home", "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    env["PYTHONDONTWRITEBYTECODE"] = "1"

    def as_guest():
        """Root becomes `nobody`, keeping only the right to read, as its Python may be private."""
        folders = [path for path in (install / "fastelm").rglob("") if path.is_dir()]
        for folder in folders:
            folder.chmod(0o555)
        try:
            drop = "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +dac_read_search"
            prefix = f"{drop} --ambient-caps +dac_read_search".split() if os.geteuid() == 0 else []
            return run(install, script, env, prefix=prefix)
        finally:
            for folder in folders:
                folder.chmod(0o755)

    answer, *cold = as_guest()
    assert cold == ["True", "False"]
    shutil.copytree(warm_up(), install / "fastelm/kernels/__pycache__")
    assert as_guest() == [answer, "False", "True"]


def test_code_from_other_compiler_settings_is_never_loaded(tmp_path):
    env = {"NUMBA_CACHE_DIR": tmp_path / "cache"}
    assert run(tmp_path, SMALL_JOB, env | {"NUMBA_LOOP_VECTORIZE": 0})[1] == "3"
    assert run(tmp_path, SMALL_JOB, env)[1] == "3"


@pytest.mark.parametrize(
    "change",
    [
        "import numba.core.ccallback; del numba.core.caching.NullCache",
        "numba.core.compiler.CompileResult._rebuild = None",
        "del numba.core.cpu.CPUTargetOptions.__base__.no_cfunc_wrapper",
    ],
)
def test_kernels_compile_without_numbas_private_parts(change, tmp_path):
    job = "import fastelm; print(fastelm.gmean([0, 0, 1, 0, 1, 1], [0, 0, 0, 0, 0, 1]))"
    script = f"import numba.core.caching, numba.core.cpu; {change}; {job}"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.startswith("0.577"), result.stderr


def test_lapack_with_64_bit_integers_is_refused(monkeypatch):
    capsule = '<capsule object "void (char *, npy_int64 *, double *, npy_int64 *, npy_int64 *)">'
    monkeypatch.setitem(cython_lapack.__pyx_capi__, "dpotrf", capsule)
    with pytest.raises(RuntimeError, match=r"32-bit integers.*LP64"):
        _intrinsics._register(cython_lapack.__name__, "dpotrf")
