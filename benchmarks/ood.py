"""Score the six detectors on MNIST given to LeNet-5, and check AUROC against scikit-learn.

python benchmarks/ood.py FASHION_MNIST_FOLDER MNIST_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import auditor

MODEL = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "lenet5.onnx"


def images(folder: Path, part: str) -> dict[str, Path]:
    [inputs], [labels] = (folder.glob(f"*{part}-{kind}-*") for kind in ("images", "labels"))
    return {"path": inputs.resolve(), "labels": labels.resolve()}


def main(fashion: Path, mnist: Path) -> None:
    data = {
        "reference": images(fashion, "train"),
        "test": images(fashion, "t10k"),
        "ood": {"mnist": images(mnist, "t10k")},
    }
    checks = {
        "ood": {"csv": True},
        "penultimate": {
            "check": "ood",
            "detectors": ["mahalanobis"],
            "mahalanobis": {"features": "penultimate"},
            "csv": True,
        },
        "all_layers": {
            "check": "ood",
            "detectors": ["nac"],
            "nac": {"layers": {"/*": 100}},
            "csv": True,
        },
    }
    preprocess = {"scale": "1/255", "mean": 0.286, "std": 0.353}
    report = auditor.run({"model": MODEL, "data": data, "preprocess": preprocess, "checks": checks})
    for check, result in report.checks.items():
        foreign = [row[0] == "mnist" for row in result.sheet.rows]
        scores = np.array([row[3:] for row in result.sheet.rows])
        for detector, column in zip(result.sheet.columns[3:], scores.T, strict=True):
            area, accepted = (result.metrics[f"mnist.{detector}.{m}"] for m in ("auroc", "fpr95"))
            print(
                f"{check:12}{detector:12} AUROC {area.value:.4f} ({area.interval.low:.4f} to "
                f"{area.interval.high:.4f}), FPR95 {accepted.value:.3f}, "
                f"{abs(area.value - roc_auc_score(foreign, column)):.0e} from scikit-learn"
            )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
