"""Time fastelm and each peer side by side, and print the ratios beside the targets.

    python -m bench.speed [PART ...] [--method NAME]

Each peer gets the thread count, and hpelm the batch size, that a short probe finds fastest.
Times are the best of a few runs; a job that takes minutes runs once.
"""

import argparse
import warnings

from bench.output import print_machine, print_table
from bench.speed import default, published, serving
from bench.suite.methods import add_method_option
from fastelm.kernels import warm_up

_OF_PUBLISHED = (
    published.published_13,
    published.rows_200k,
    published.hardware,
    published.one_network,
)
_OF_DEFAULT = (
    default.keel_100,
    default.segments,
    default.large,
    default.two_threads,
    default.start_up,
    default.chart,
    serving.array_row,
    serving.dict_row,
    serving.reasons,
    serving.first_row,
    serving.file_sizes,
    serving.payments,
)
PARTS = {part.__name__: part for part in (*_OF_PUBLISHED, *_OF_DEFAULT)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*PARTS, []], help="default: all")
    add_method_option(parser)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    print_machine("hpelm", "imbalanced-learn", "lightgbm")
    header = ["Work", "Against", "fastelm", "Peer", "Ratio", "Target", "G-mean, ours / peer's"]
    print_table("Speed", header)
    for name in arguments.parts or PARTS:
        PARTS[name](*([arguments.method] if PARTS[name] in _OF_DEFAULT else []))


if __name__ == "__main__":
    main()
