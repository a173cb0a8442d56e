"""Measure SNAC and K-SNAC against the sizes of both sets, and with crafted images added."""

import argparse
from itertools import product
from pathlib import Path

from studies.ksnac.datasets import DATASETS
from studies.snac.experiments import by_injection, by_size, injection_table, size_table
from studies.tables import read_rows, write_rows

_ROOT = Path(__file__).parents[2]
_MODELS = (_ROOT / "tests/fixtures/lenet5.onnx", _ROOT / "auditor/demo/resnet8.onnx")
_SIZES = list(product((1000, 5000, 20_000), (1000, 5000)))
_RATIOS = (0.1, 0.25, 0.5, 1)


def main() -> None:
    parser = argparse.ArgumentParser("python -m studies.snac", description=__doc__)
    parser.add_argument("--fashion", type=Path, required=True, metavar="DIR", help="its IDX files")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--seeds", type=int, default=5, help="draws of each pair of sizes")
    parser.add_argument("--levels", type=int, default=8, help="the step, in grey levels")
    arguments = parser.parse_args()
    data = [DATASETS["fashion"].read(arguments.fashion, train)[0] for train in (True, False)]
    experiments = (
        ("sizes.csv", by_size, (_SIZES, arguments.seeds), size_table),
        ("injection.csv", by_injection, (_RATIOS, arguments.levels), injection_table),
    )
    for name, experiment, settings, table in experiments:
        rows = [row for model in _MODELS for row in experiment(model, *data, *settings)]
        write_rows(arguments.out / name, rows)
        print(table(read_rows(arguments.out / name)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
