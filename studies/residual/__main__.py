"""Compare the bounds of a plain and a residual network, at each scale and with two optimisers."""

import argparse
from itertools import product
from pathlib import Path

from studies.residual.experiment import OPTIMISERS, SCALES, table, trial
from studies.tables import read_rows, write_rows


def main() -> None:
    parser = argparse.ArgumentParser("python -m studies.residual", description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="at each scale")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    arguments = parser.parse_args()
    path = arguments.out / "runs.csv"
    write_rows(path, [trial(*case) for case in product(OPTIMISERS, SCALES, range(arguments.runs))])
    print(table(read_rows(path)))


if __name__ == "__main__":
    main()
