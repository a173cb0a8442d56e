"""How much CLEVER's scores move with the seed, on the same ten inputs.

python benchmarks/clever_spread.py [SEEDS] [BATCHES] [POINTS_PER_BATCH]
"""

import sys
import time
from pathlib import Path

import numpy as np

import auditor

ROOT = Path(__file__).parents[1]
SPEC = {
    "model": ROOT / "tests" / "fixtures" / "lenet5.onnx",
    "preprocess": {"scale": "1/255", "mean": [0.286], "std": [0.353]},
    "input_range": [0, 1],
}


def main(seeds: int = 8, batches: int | None = None, points: int | None = None) -> None:
    with np.load(ROOT / "auditor" / "demo" / "test.npz") as arrays:
        test = arrays["x"][:10], arrays["y"][:10]
    checks = {"clever": {"batches": batches, "points_per_batch": points}}
    started, runs = time.process_time(), []
    for seed in range(seeds):
        report = auditor.run(SPEC | {"checks": checks, "seed": seed}, test=test, device="cpu")
        runs.append([row[2:4] for row in report.checks["clever"].views[0].rows])
    for norm, scores in zip(("l1", "l2", "linf"), np.moveaxis(runs, 0, 2), strict=True):
        for name, row in zip(("score", "without the fit"), scores, strict=True):
            print(
                f"{norm} {name}: mean {row.mean():.4g}, from {row.min():.4g} to {row.max():.4g}, "
                f"deviation {row.std(ddof=1) / row.mean():.1%} of the mean"
            )
    print(f"{(time.process_time() - started) / seeds:.0f} s of CPU for each seed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
