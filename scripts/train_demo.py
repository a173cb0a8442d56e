"""Train the model that `auditor demo` audits, and cut the subset of images shipped with it.

    python scripts/train_demo.py FOLDER

FOLDER holds Fashion-MNIST's four IDX files (Debian's package is dataset-fashion-mnist).
Needs torch and onnx.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from networks import ResNet8, export, fashion_mnist, normalised, train

DEMO = Path(__file__).parent.parent / "auditor" / "demo"


def save_subset(name: str, images: np.ndarray, labels: np.ndarray, count: int) -> None:
    rows = np.sort(np.random.default_rng(0).permutation(len(images))[:count])
    np.savez_compressed(DEMO / name, x=images[rows], y=labels[rows])


def main(folder: Path) -> None:
    torch.manual_seed(0)
    training, test = fashion_mnist(folder, "train"), fashion_mnist(folder, "t10k")
    save_subset("reference.npz", *training, count=3000)
    save_subset("test.npz", *test, count=1000)

    network = ResNet8()
    train(network, *training, epochs=6)
    export(network, DEMO / "resnet8.onnx")
    with torch.no_grad():
        predicted = torch.cat([network(x).argmax(1) for x in normalised(test[0]).split(500)])
    print(f"accuracy on all 10,000 test images: {(predicted.numpy() == test[1]).mean():.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
