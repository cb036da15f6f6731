"""Whole fits and predictions: time, memory, start-up and held-out accuracy.

With BENCH_METHOD=balanced or boosted in the environment, the benchmarks of the default measure that
method in its place. Add `--dry-run` then, or asv records the results as the default's.
"""

import io
import os
import tempfile
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

import fastelm
from fastelm.kernels import warm_up
from . import real_tables, regression_sets, workloads
from .methods import DEFAULT, OURS, fit_ours

warnings.filterwarnings("ignore", ".*(no validation rows|lack a class)")

METHOD = os.environ.get("BENCH_METHOD", DEFAULT)


def _unit(unit: str) -> Callable[[Any], Any]:
    def mark(benchmark: Any) -> Any:
        benchmark.unit = unit
        return benchmark

    return mark


def _average_precision(model: fastelm.Model, X: Any, y: np.ndarray) -> float:
    from sklearn.metrics import average_precision_score  # late, to stay out of the memory peaks

    return 100 * float(average_precision_score(y, model.predict_proba(X)[:, 1]))


class _Long:
    rounds = number = 1
    repeat = (1, 3, 8.0)
    warmup_time = 0
    timeout = 600

    def setup(self, *_: Any) -> None:
        warm_up()


class Keel(_Long):
    def setup(self, *_: Any) -> None:
        warm_up()
        self.tasks = {name: workloads.keel(name) for name in workloads.KEEL_TASKS}

    def time_stratified_on_the_published_13(self) -> None:
        for name, nodes in workloads.PUBLISHED_NODES.items():
            fastelm.fit(*self.tasks[name], method="stratified", n_hidden=nodes, random_state=0)

    def time_default_on_the_100(self) -> None:
        for task in self.tasks.values():
            fit_ours(METHOD, *task)

    @_unit("G-mean %")
    def track_default_on_the_100(self) -> float:
        options = dict(OURS[METHOD], random_state=0)
        scores = [fastelm.evaluate(*task, **options).gmean for task in self.tasks.values()]
        return 100 * float(np.mean(scores))

    @_unit("G-mean %")
    def track_stratified_on_the_published_13(self) -> float:
        results = [
            fastelm.evaluate(*self.tasks[name], method="stratified", n_hidden=nodes, random_state=0)
            for name, nodes in workloads.PUBLISHED_NODES.items()
        ]
        return 100 * float(np.mean([result.gmean for result in results]))


class Stratified200k(_Long):
    params = ((1, 2), ("float64", "float32"))
    param_names = ("n_jobs", "dtype")

    def setup(self, *_: Any) -> None:
        warm_up()
        self.task = workloads.normal_rows()

    def time_fit(self, n_jobs: int, dtype: str) -> None:
        options: dict[str, Any] = dict(n_hidden=256, n_jobs=n_jobs, dtype=dtype, random_state=0)
        fastelm.fit(*self.task, method="stratified", **options)


class Regression(_Long):
    params = ("auto", "balanced")
    param_names = ("method",)

    def setup(self, *_: Any) -> None:
        warm_up()
        self.X, self.y = regression_sets.load("compactiv")

    def time_fit(self, method: str) -> None:
        fastelm.fit_regressor(self.X, self.y, method=method, random_state=0)

    @_unit("R² %")
    def track_r2(self, method: str) -> float:
        options: dict[str, Any] = dict(method=method, random_state=0)
        return 100 * fastelm.evaluate(self.X, self.y, 3, task="regression", **options).r2


class SharedLabels(_Long):
    def setup(self, *_: Any) -> None:
        warm_up()
        self.X, self.Y = workloads.many_labels(5_000)
        self.model = fastelm.fit(self.X, self.Y, method="balanced", random_state=0)

    def time_fit(self) -> None:
        fastelm.fit(self.X, self.Y, method="balanced", random_state=0)

    def time_predict(self) -> None:
        self.model.predict(self.X)


class LargeTask(_Long):
    def setup_cache(self) -> None:
        """Saved as files, since peak memory would count the copies that making the data takes."""
        (X, y), (test_X, test_y) = workloads.large_task()
        for name, array in dict(X=X, y=y, test_X=test_X, test_y=test_y).items():
            np.save(name, array)
        fit_ours(METHOD, X, y).save("default.elm")
        fastelm.fit(X[:20_000], y[:20_000], method="elm", n_hidden=256, random_state=0).save(
            "one.elm"
        )

    def setup(self, *_: Any) -> None:
        warm_up()
        self.X, self.y = np.load("X.npy"), np.load("y.npy")
        self.default, self.one_network = fastelm.load("default.elm"), fastelm.load("one.elm")

    def time_default_fit(self) -> None:
        fit_ours(METHOD, self.X, self.y)

    def peakmem_default_fit(self) -> None:
        self.time_default_fit()

    def peakmem_stratified_fit(self) -> None:
        fastelm.fit(self.X, self.y, method="stratified", random_state=0)

    def time_default_predict(self) -> None:
        self.default.predict(self.X)

    def time_one_network_predict(self) -> None:
        self.one_network.predict(self.X)

    def peakmem_one_network_predict(self) -> None:
        self.time_one_network_predict()

    @_unit("G-mean %")
    def track_default(self) -> float:
        predicted = self.default.predict(np.load("test_X.npy"))
        return 100 * fastelm.gmean(np.load("test_y.npy"), predicted)

    @_unit("average precision %")
    def track_default_average_precision(self) -> float:
        return _average_precision(self.default, np.load("test_X.npy"), np.load("test_y.npy"))


class AllRows(_Long):
    """300,000 rows of tasks on which rules do most of the learning."""

    params = ("payments", "bumps")
    param_names = ("task",)

    def setup(self, task: str) -> None:
        from . import large_tasks  # late, to keep pandas out of the memory peaks

        warm_up()
        self.train, self.test = (getattr(large_tasks, task)(300_000, part) for part in (0, -1))

    def time_default_fit(self, _: str) -> None:
        fit_ours(METHOD, *self.train)

    @_unit("average precision %")
    def track_default_average_precision(self, _: str) -> float:
        return _average_precision(fit_ours(METHOD, *self.train), *self.test)


class MixedTable(_Long):
    """A pandas table of 100,000 rows, with gaps and many-level text columns."""

    def setup_cache(self) -> None:
        fit_ours(METHOD, *workloads.mixed_table(100_000)).save("mixed.elm")

    def setup(self, *_: Any) -> None:
        warm_up()
        self.train, self.test = (workloads.mixed_table(100_000, seed) for seed in (0, 1))
        self.model, self.row = fastelm.load("mixed.elm"), self.test[0].iloc[:1]
        self.model.predict(self.row)  # the first table pays for imports

    def time_default_fit(self) -> None:
        fit_ours(METHOD, *self.train)

    def peakmem_default_fit(self) -> None:
        self.time_default_fit()

    def time_default_predict(self) -> None:
        self.model.predict(self.test[0])

    def time_explain_2000_rows(self) -> None:
        self.model.explain(self.test[0].iloc[:2000])

    def time_assess(self) -> None:
        self.model.assess(*self.test)

    def time_check(self) -> None:
        self.model.check(self.test[0])

    def time_default_predict_one_row_100_times(self) -> None:
        for _ in range(100):
            self.model.predict(self.row)

    @_unit("G-mean %")
    def track_default(self) -> float:
        return 100 * fastelm.gmean(self.test[1], self.model.predict(self.test[0]))

    @_unit("average precision %")
    def track_default_average_precision(self) -> float:
        return _average_precision(self.model, *self.test)


class RealTable(_Long):
    """late-flight: 218,000 training rows, with five text columns of up to 4,000 levels."""

    def setup_cache(self) -> None:
        fit_ours(METHOD, *real_tables.first_fold("late-flight")[0]).save("flights.elm")

    def setup(self, *_: Any) -> None:
        warm_up()
        self.train, self.test = real_tables.first_fold("late-flight")
        self.model, self.rows = fastelm.load("flights.elm"), self.test[0][:100].to_dict("records")
        self.model.predict(self.test[0][:1])  # the first table pays for imports
        self.model.explain(self.rows[:1])  # and the first explanation plans its walks

    def time_default_fit(self, n_jobs: int) -> None:
        fit_ours(METHOD, *self.train, n_jobs=n_jobs)

    time_default_fit.params, time_default_fit.param_names = (1, 2), ("n_jobs",)

    def time_default_predict(self) -> None:
        self.model.predict(self.test[0])

    def time_default_predict_100_dicts_in_turn(self) -> None:
        for row in self.rows:
            self.model.predict([row])

    def time_reasons_for_100_dicts_in_turn(self) -> None:
        for row in self.rows:
            self.model.explain([row]).reasons(0)

    @_unit("× importing numba and scipy.linalg")
    def track_load_and_first_row_with_a_cold_cache(self) -> float:
        script = workloads.first_prediction(os.path.abspath("flights.elm"), self.rows[0])
        with tempfile.TemporaryDirectory() as folder:
            bare = min(workloads.process_seconds(workloads.BARE_IMPORT, folder) for _ in "123")
            return workloads.process_seconds(script, folder) / bare

    @_unit("KB")
    def track_file(self) -> float:
        return os.path.getsize("flights.elm") / 1000

    @_unit("average precision %")
    def track_default_average_precision(self) -> float:
        return _average_precision(self.model, *self.test)


class Effort(_Long):
    """crash-death: 17,000 training rows, with a number that is really a code."""

    def setup(self) -> None:
        warm_up()
        self.train, self.test = real_tables.first_fold("crash-death")

    def time_fit_with_an_effort_of_4(self) -> None:
        fit_ours(DEFAULT, *self.train, effort=4)

    @_unit("average precision %")
    def track_average_precision_with_an_effort_of_4(self) -> float:
        return _average_precision(fit_ours(DEFAULT, *self.train, effort=4), *self.test)


class Segments(_Long):
    """A batch job that fits and saves a model for each of 200 small tables."""

    def setup(self, *_: Any) -> None:
        warm_up()
        self.tasks = workloads.segments()

    def time_fit_and_save(self) -> None:
        for task in self.tasks:
            fit_ours(METHOD, *task, n_jobs=1).save(io.BytesIO())

    @_unit("KB")
    def track_file_of_24_rows(self) -> float:
        fit_ours(METHOD, *self.tasks[0]).save(file := io.BytesIO())
        return len(file.getvalue()) / 1000


class OneRow:
    rounds = 1

    def setup(self) -> None:
        X, y = workloads.keel("yeast5")
        self.model, self.row = fit_ours(METHOD, X, y), X[:1]
        self.time_predict()

    def time_predict(self) -> None:
        self.model.predict(self.row)


class NewProcess(_Long):
    params = ("cold", "warm")
    param_names = ("cache",)

    @_unit("× importing numba and scipy.linalg")
    def track_import_and_first_fit(self, cache: str) -> float:
        script = workloads.first_fit(METHOD)
        with tempfile.TemporaryDirectory() as folder:
            seconds = workloads.process_seconds(script, folder)
            if cache == "warm":
                seconds = min(workloads.process_seconds(script, folder) for _ in "123")
            bare = min(workloads.process_seconds(workloads.BARE_IMPORT, folder) for _ in "123")
        return seconds / bare


def growth_over_fits(n_fits: int) -> tuple[float, int]:
    """Resident megabytes and threads gained over many small fits on two threads."""
    (X, y), process = workloads.normal_rows(600), psutil.Process()

    def usage_after(count: int) -> tuple[float, int]:
        for seed in range(count):
            fastelm.fit(
                X,
                y,
                method="balanced",
                n_hidden=48,
                n_networks=2,
                alpha=1e-3,
                n_jobs=2,
                random_state=seed,
            )
        return process.memory_info().rss / 1e6, threading.active_count()

    (memory, threads), (later_memory, later_threads) = usage_after(200), usage_after(n_fits)
    return later_memory - memory, later_threads - threads


class ManyFits(_Long):
    @_unit("MB")
    def track_memory_gained_in_2000(self) -> float:
        return growth_over_fits(2000)[0]
