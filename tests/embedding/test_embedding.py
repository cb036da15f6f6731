"""Being a guest in someone else's job, tested with real processes and threads."""

import gc
import logging
import os
import random
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from processes import finish, run, start
from samples import blobs, further
from threadpoolctl import threadpool_info, threadpool_limits

import fastelm
from fastelm._base import resources
from fastelm.kernels import projection

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and affinity")


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


@linux_only
def test_fit_fork_and_fit_again_even_while_other_threads_fit(tmp_path):
    script = """
        import threading
        from threadpoolctl import threadpool_info

        settings = [info["num_threads"] for info in threadpool_info()]
        expected, stop = fingerprint(2), threading.Event()

        def keep_fitting():
            while not stop.is_set():
                fingerprint(2)

        busy = threading.Thread(target=keep_fitting)
        for attempt in range(6):
            if attempt == 1:
                busy.start()
            if (child := os.fork()) == 0:
                same = fingerprint(2) == expected
                restored = [info["num_threads"] for info in threadpool_info()] == settings
                os._exit(0 if same and restored else 1)
            print(os.waitpid(child, 0)[1], flush=True)
        stop.set()
    """
    assert run(tmp_path, script) == ["0"] * 6


@linux_only
def test_a_child_fits_although_a_thread_was_caught_in_a_first_prediction(tmp_path):
    """The thread stops inside each cached property in turn, with whatever locks it holds."""
    script = """
        import pickle, signal, threading

        def work():
            model = pickle.loads(saved)
            model.explain(X[:1]), model.predict(X[:1])
            return model.predict(X[:9])

        def pause(frame, event, argument):
            if event == "call" and frame.f_back and "fastelm" in frame.f_code.co_filename:
                if frame.f_back.f_code.co_name == "__get__" and frame.f_code not in seen:
                    seen.add(frame.f_code)  # a property that is being cached
                    step.wait(), step.wait()

        def predict():
            sys.setprofile(pause)
            try:
                work()
            finally:
                step.abort()

        options = dict(method="elm", random_state=0, n_jobs=1)
        saved = pickle.dumps(fastelm.fit(X, y, **options))
        expected, seen, step = work(), set(), threading.Barrier(2)
        threading.Thread(target=predict).start()
        try:
            while True:
                step.wait()
                if (child := os.fork()) == 0:
                    signal.alarm(20)
                    os._exit(int((fastelm.fit(X, y, **options).predict(X[:9]) != expected).any()))
                print(os.waitpid(child, 0)[1], flush=True)
                step.wait()
        except threading.BrokenBarrierError:
            pass
    """
    assert set(run(tmp_path, script)) == {"0"}


@linux_only
def test_a_fork_waits_for_every_import_that_a_call_makes(tmp_path):
    """A child would wait for ever for a module that another thread had begun to import."""
    script = """
        import io, pandas as pd
        from fastelm._base.forking import no_fork

        class Finder:
            def find_spec(self, name, *_):
                if not no_fork._is_owned():
                    print(name)

        table = pd.DataFrame(X).assign(shop=np.where(X[:, 2] > 0, "a", "b"))
        row = table[:1].to_dict("records")
        sys.meta_path.insert(0, Finder())
        model = fastelm.fit(table, y, random_state=0, progress=True)
        model.assess(table, y, by="shop"), model.check(table), model.transform(table[:9])
        model.to_onnx(io.BytesIO())
        model.predict(row), model.explain(row).reasons(0)
        print("done")
    """
    assert run(tmp_path, script) == ["done"]


@linux_only
def test_worker_processes_agree_and_use_one_thread_each(tmp_path):
    script = """
        def work(_):
            from fastelm._base.resources import default_threads
            return fingerprint(), default_threads()

        if __name__ == "__main__":
            import multiprocessing, joblib

            expected = [(fingerprint(2), 1)] * 2
            for method in ("fork", "forkserver", "spawn"):
                with multiprocessing.get_context(method).Pool(2) as pool:
                    print(pool.map(work, range(2)) == expected)
            with joblib.parallel_config("loky", inner_max_num_threads=1):
                print(joblib.Parallel(2)(joblib.delayed(work)(i) for i in range(2)) == expected)
    """
    assert run(tmp_path, script) == ["True"] * 4


def test_sixteen_threads_at_once(monkeypatch):
    X, y = blobs((1200, 300))
    options = dict(n_hidden=64, n_networks=4, random_state=0)
    shared = fastelm.fit(X, y, **options)
    expected, settings, before = (
        shared.decision_function(X),
        blas_threads(),
        threading.active_count(),
    )
    inside, counts = threading.Barrier(16), []
    add_grams, state = projection.accumulate_grams, threading.local()

    def watched(*arguments):
        counts.append(threading.active_count())
        return add_grams(*arguments)

    class Together(list):
        """Holds each caller inside `fit` until all of them are."""

        def split(self, X, y, groups):
            inside.wait(120)
            state.settings = blas_threads()
            return self

    def work(_):
        fastelm.fit(X, y, cv=Together([(np.arange(1000), np.arange(1000, 1500))]), **options)
        own = fastelm.fit(X, y, **options)
        return own.decision_function(X), shared.decision_function(X), state.settings

    monkeypatch.setattr(projection, "accumulate_grams", watched)
    with ThreadPoolExecutor(16) as callers:
        for own, common, seen in callers.map(work, range(16)):
            np.testing.assert_array_equal(own, expected)
            np.testing.assert_array_equal(common, expected)
            assert set(seen) == {1}
    assert max(counts) <= before + 16 + 2 * resources.usable_cores()
    assert blas_threads() == settings


@pytest.mark.parametrize("method", ["balanced", "stratified"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_results_are_bit_identical_for_any_n_jobs(method, dtype):
    X, y = blobs((36_000, 4_000), 12)
    options = dict(method=method, dtype=dtype, n_hidden=48, n_networks=3, random_state=0)
    results = []
    for n_jobs in (1, 2, 5, -1):
        model = fastelm.fit(X, y, n_jobs=n_jobs, max_rows=12_000, **options)
        results.append(model.predict_proba(X, n_jobs=n_jobs).tobytes())
    assert len(set(results)) == 1


def host_state():
    return [
        blas_threads(),
        numba.config.NUMBA_NUM_THREADS,
        numba.np.ufunc.parallel._is_initialized,
        np.random.get_state()[1].tobytes(),
        np.random.get_state()[2],
        random.getstate(),
        np.geterr(),
        dict(os.environ),
        (logging.root.level, list(logging.root.handlers)),
        list(warnings.filters),
        signal.getsignal(signal.SIGINT),
        threading.active_count(),
        gc.isenabled(),
    ]


def test_the_host_is_left_as_found_after_success_and_after_errors(monkeypatch):
    X, y = blobs((1200, 300))
    with threadpool_limits(3):
        before = host_state()
        fastelm.fit(X, y, n_jobs=2).predict(X)
        fastelm.evaluate(X, y, 2, method="elm")
        with pytest.raises(ValueError, match="one class"):
            fastelm.fit(X, y * 0)
        monkeypatch.setattr(projection, "accumulate_grams", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fastelm.fit(X, y, n_jobs=2)
        assert host_state() == before


@linux_only
def test_default_threads_follow_affinity_and_the_environment(tmp_path):
    script = """
        from fastelm._base.resources import default_threads, usable_cores
        print(default_threads() == usable_cores())
        os.environ["OMP_NUM_THREADS"] = "1,4"
        print(default_threads())
        os.environ["OMP_NUM_THREADS"] = "many"
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(default_threads())
    """
    assert run(tmp_path, script) == ["True", "1", "1"]


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/job/task", {"job/cpu.max": "250000 100000", "job/task/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "4:cpu,cpuacct:/x",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_default_threads_follow_the_cgroup_quota(membership, files, cores, tmp_path, monkeypatch):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_cgroup_cores", resources._cgroup_cores.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert resources.usable_cores() == cores


@linux_only
@pytest.mark.parametrize("n_jobs", [*further(1), 2])
def test_ctrl_c_stops_boosting_and_the_next_fit_works(n_jobs, tmp_path):
    script = f"""
        import signal
        from dataclasses import replace
        from fastelm._training.boosted import member
        from fastelm._training.train import LEARNERS

        def scores():
            return fastelm.fit(X, y, random_state=0, n_jobs={n_jobs}).decision_function(X)

        def interrupt_and_grow(self):
            if len(self.rounds) == 2 and not signals:
                signals.append(signal.SIGINT)
                os.kill(os.getpid(), signal.SIGINT)
            return grow(self)

        expected, grow, signals, usual = scores(), member.Member.grow, [], LEARNERS["auto"]
        endless = replace(usual.settings, most_rounds=10**9, patience=10**9)
        member.Member.grow, LEARNERS["auto"] = interrupt_and_grow, replace(usual, settings=endless)
        try:
            scores()
        except KeyboardInterrupt:
            LEARNERS["auto"] = usual
            print((scores() == expected).all())
    """
    restore = dict(preexec_fn=lambda: signal.signal(2, signal.default_int_handler))
    assert run(tmp_path, script, **restore) == ["True"]


@linux_only
@pytest.mark.parametrize("n_jobs", [*further(1), 2])
def test_ctrl_c_stops_a_long_fit_and_the_next_one_works(n_jobs, tmp_path):
    script = f"""
        from threadpoolctl import threadpool_info

        expected, settings = fingerprint(method="stratified"), threadpool_info()
        big = rng.normal(size=(300_000, 30))
        print("fitting", flush=True)
        try:
            # Hours of work, so the process ends in time only if it is interrupted.
            fastelm.fit(
                big, big[:, 0] > 1, method="stratified", n_hidden=512, n_networks=500,
                n_jobs={n_jobs},
            )
        except KeyboardInterrupt:
            print(fingerprint(method="stratified") == expected, threadpool_info() == settings)
    """
    process = start(
        tmp_path, script, preexec_fn=lambda: signal.signal(2, signal.default_int_handler)
    )
    assert process.stdout.readline() == "fitting\n"
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    assert finish(process) == ["True", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
@pytest.mark.parametrize(
    "shape, outcome", [((40_000, 2_000), "2000"), *further(((200, 50_000), "True"))]
)
def test_a_wide_array_fits_or_is_refused_under_a_cap_on_memory(shape, outcome, tmp_path):
    script = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (1800 << 20,) * 2)
        X = rng.integers(0, 3, {shape}, dtype="i1")
        try:
            print(fastelm.fit(X, np.arange(len(X)) % 5 == 0, n_jobs=1).n_features)
        except ValueError as error:
            print("GB of memory" in str(error))
    """
    assert run(tmp_path, script, {"OPENBLAS_NUM_THREADS": 1}) == [outcome]
