"""Re-run both published tables, and draw the scatter chart.

python -m bench.published --leaves FOLDER
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fastelm
from bench.output import print_row, print_table, result_path
from bench.suite import workloads

METHODS = ["elm", "kfold", "stratified"]
# G-means in percent as the paper prints them, in the order of METHODS.
PRINTED = {
    "glass1": (72.95, 73.44, 75.33),
    "haberman": (62.74, 60.58, 62.50),
    "ecoli1": (89.75, 89.57, 91.46),
    "new-thyroid1": (97.10, 96.62, 98.16),
    "glass6": (95.17, 95.63, 95.43),
    "ecoli3": (82.12, 83.53, 83.67),
    "yeast-0-5-6-7-9_vs_4": (68.31, 69.72, 71.30),
    "glass-0-1-6_vs_2": (72.71, 72.72, 72.76),
    "yeast-1_vs_7": (70.11, 70.71, 71.03),
    "page-blocks-1-3_vs_4": (95.49, 96.06, 97.53),
    "glass5": (94.05, 94.28, 96.49),
    "yeast5": (85.16, 86.48, 87.78),
    "yeast6": (77.35, 77.58, 77.61),
}
PRINTED_LEAVES = {30: (84.86, 85.58, 85.58), 50: (91.95, 93.42, 94.15), 80: (98.32, 98.52, 99.24)}
KINDS = ["Printed", "Held-out rows", "Training rows"]


def rerun(task: workloads.Task, nodes: int, repeats: int) -> np.ndarray:
    """(held-out and training, methods): mean G-means over repeated outer stratified 5-folds."""
    X, y = task
    scores = np.empty((repeats, 5, 2, len(METHODS)))
    for repeat in range(repeats):
        folds = fastelm.stratified_folds(y, 5, random_state=repeat)
        for fold in range(5):
            train = folds != fold
            for column, method in enumerate(METHODS):
                seed = 5 * repeat + fold
                model = fastelm.fit(
                    X[train], y[train], method=method, n_hidden=nodes, random_state=seed
                )
                predicted = model.predict(X)
                for kind, rows in enumerate((~train, train)):
                    scores[repeat, fold, kind, column] = fastelm.gmean(y[rows], predicted[rows])
    return 100 * scores.mean(axis=(0, 1))


def print_scores(name: str, nodes: object, scores: np.ndarray) -> None:
    print_row(name, nodes, *(" / ".join(f"{score:.1f}" for score in kind) for kind in scores))


def draw(results: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(11, 5), layout="constrained")
    scores, rows = np.array(list(results.values())), np.arange(len(results))
    for kind, ax in enumerate(figure.subplots(1, 3, sharex=True, sharey=True)):
        for column, (method, marker) in enumerate(zip(METHODS, "os^", strict=True)):
            ax.scatter(
                scores[:, kind, column], rows + 0.2 * (column - 1), 22, marker=marker, label=method
            )
        ax.set(title=KINDS[kind], xlabel="G-mean (%)", ylim=(len(rows) - 0.5, -0.5))
        ax.set_yticks(rows, list(results))
        ax.grid(alpha=0.3)
    figure.axes[0].legend(loc="lower left")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leaves", type=Path, help="Leaves 1999, one folder a species")
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*no validation rows")
    pairs = workloads.leaves(arguments.leaves, color=False) if arguments.leaves else []

    print_table("G-mean in %, as elm / kfold / stratified", ["Data set", "Nodes", *KINDS])
    results = {}
    for name, nodes in workloads.PUBLISHED_NODES.items():
        results[name] = np.vstack(
            [PRINTED[name], rerun(workloads.keel(name), nodes, arguments.repeats)]
        )
        print_scores(name, nodes, results[name])
    print_scores("**Mean of the 13**", "", np.mean(list(results.values()), axis=0))
    for nodes, printed in PRINTED_LEAVES.items() if pairs else ():
        measured = np.mean([rerun(pair, nodes, arguments.repeats) for pair in pairs], axis=0)
        results[f"Leaves, {nodes} nodes"] = scores = np.vstack([printed, measured])
        print_scores("Leaves, grey", nodes, scores)
    draw(results, result_path("published.png"))
    print(f"\nChart: {result_path('published.png')}")


if __name__ == "__main__":
    main()
