"""Flat networks that several labels share, against a fit for each label.

python -m bench.labels
"""

from typing import Any

import numpy as np

import fastelm
from bench.output import print_machine, print_row, print_table
from bench.speed.timing import timed
from bench.suite.workloads import many_labels


def measure(method: str, columns: list[np.ndarray], X: np.ndarray, test: Any) -> list[float]:
    """Seconds to fit and to predict, and the mean G-mean, with a fit for each of `columns`."""
    options: dict[str, Any] = dict(method=method, random_state=0, n_jobs=1)
    fitting, models = timed(lambda: [fastelm.fit(X, y, **options) for y in columns], 2)
    predicting, each = timed(lambda: [model.predict(test[0], n_jobs=1) for model in models], 2)
    gmeans = list(map(fastelm.gmean, test[1].T, np.column_stack(each).T))
    return [fitting, predicting, 100 * float(np.mean(gmeans))]


def main() -> None:
    print_machine()
    header = ["Rows", "Method", "Fit, shared / apart", "Predict", "Mean G-mean"]
    print_table("20 labels, one thread", header)
    for n_rows in 2_000, 20_000:
        (X, Y), test = many_labels(n_rows), many_labels(20_000, seed=1)
        for method in "balanced", "stratified":
            shared, apart = (measure(method, columns, X, test) for columns in ([Y], list(Y.T)))
            times = (f"{shared[at]:.2f} s / {apart[at]:.2f} s" for at in (0, 1))
            print_row(f"{n_rows:,}", f'`"{method}"`', *times, f"{shared[2]:.1f} / {apart[2]:.1f}")
        fitting, predicting, gmean = measure("auto", [Y], X, test)
        print_row(
            f"{n_rows:,}", '`"auto"`', f"{fitting:.2f} s", f"{predicting:.2f} s", f"{gmean:.1f}"
        )


if __name__ == "__main__":
    main()
