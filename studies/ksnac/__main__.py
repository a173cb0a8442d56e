"""Train the grid, audit it with `auditor study`, and put the correlations beside the paper's."""

import argparse
from pathlib import Path

import numpy as np

from studies.ksnac.datasets import DATASETS
from studies.ksnac.grid import Recipe, members
from studies.ksnac.published import DESIGNS, table


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m studies.ksnac", description=__doc__)
    for name in DATASETS:
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help="its standard files")
    parser.add_argument("--work", type=Path, default=Path("reports/ksnac"), help="for the models")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--width", type=int, default=Recipe.width, help="64 is the standard one")
    parser.add_argument("--stem-stride", type=int, default=Recipe.stem_stride)
    parser.add_argument("--epochs", type=int, default=Recipe.epochs)
    parser.add_argument("--batch", type=int, default=Recipe.batch)
    parser.add_argument("--jobs", type=int, default=1, help="how many models to train at once")
    parser.add_argument("--train-only", action="store_true", help="needs no onnx-auditor")
    parser.add_argument("--step", type=int, default=3000, help="between sizes: 1000 in the paper")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="audit on a Dask cluster")
    arguments = parser.parse_args()
    if not any(getattr(arguments, name) for name in DATASETS):
        parser.error(f"name the folder of at least one data set: --{', --'.join(DATASETS)}")
    return arguments


def _convert(name: str, source: Path, work: Path) -> None:
    (work / name).mkdir(parents=True, exist_ok=True)
    for split in ("train", "test"):
        images, labels = DATASETS[name].read(source, split == "train")
        np.savez(work / name / f"{split}.npz", x=images, y=labels)


def main() -> None:
    arguments = _arguments()
    work, given = arguments.work, [name for name in DATASETS if getattr(arguments, name)]
    for name in given:
        _convert(name, getattr(arguments, name), work)
    grid = members(given)
    # Each half imports late, so that it can run on a machine that lacks the other's packages.
    if missing := [member for member in grid if not (work / member.model).exists()]:
        from studies.ksnac.training import train_all

        recipe = Recipe(arguments.width, arguments.stem_stride, arguments.epochs, arguments.batch)
        train_all(missing, work, recipe, arguments.jobs)
    if not arguments.train_only:
        from studies.ksnac.auditing import audit_grid

        audit_grid(grid, work, arguments.out, arguments.step, arguments.scheduler)
        print(*(table(design, arguments.out) for design in DESIGNS), sep="\n\n")


if __name__ == "__main__":
    main()
