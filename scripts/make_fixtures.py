"""Make the test models, and their coverage as PyTorch hooks measure it.

    python scripts/make_fixtures.py FOLDER

FOLDER holds Fashion-MNIST's four IDX files. Needs torch and onnx. Nothing here imports the
auditor: the criteria are written out one input and one neuron at a time, as a second opinion.
"""

import json
import math
import statistics
import sys
from pathlib import Path

import numpy as np
import torch
from networks import ResNet8, export, fashion_mnist, lenet5, normalised, train
from torch import Tensor, nn

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
REFERENCE_ROWS, TEST_ROWS = 1000, 200
SECTIONS, TOP_K, THRESHOLD = 1000, 2, 0.75

Layer = list[list[float]]  # [input][neuron]


def hooked(network: nn.Module, inputs: Tensor) -> tuple[list[Layer], int]:
    """Each ReLU's input averaged per channel, then the logits; and the count of dead channels."""
    layers, dead = [], []

    def record(_module: nn.Module, arguments: tuple[Tensor]) -> None:
        positions = arguments[0].double().reshape(*arguments[0].shape[:2], -1)
        layers.append(positions.mean(2).tolist())
        dead.append(int((positions.amax((0, 2)) <= 0).sum()))

    relus = [module for module in network.modules() if isinstance(module, nn.ReLU)]
    hooks = [relu.register_forward_pre_hook(record) for relu in relus]
    with torch.no_grad():
        logits = network(inputs)
    for hook in hooks:
        hook.remove()
    return [*layers, logits.double().tolist()], sum(dead)


def neuron_counts(seen: tuple[float, ...], tested: tuple[float, ...]) -> dict[str, float]:
    low, high = min(seen), max(seen)
    mean, deviation = statistics.fmean(seen), statistics.pstdev(seen)
    inside = [a for a in tested if low <= a <= high and low < high]
    hit = {min(SECTIONS - 1, math.floor(SECTIONS * (a - low) / (high - low))) for a in inside}
    return {
        "kmnc": len(hit) / SECTIONS,
        "snac": max(tested) > high,
        "nbc": ((max(tested) > high) + (min(tested) < low)) / 2,
        "ksnac95": max(tested) > mean + 1.645 * deviation,
        "ksnac99": max(tested) > mean + 2.326 * deviation,
    }


def coverage(reference: list[Layer], test: list[Layer]) -> dict[str, float]:
    neurons = [
        neuron_counts(seen, tested)
        for seen_rows, tested_rows in zip(reference, test, strict=True)
        for seen, tested in zip(
            zip(*seen_rows, strict=True), zip(*tested_rows, strict=True), strict=True
        )
    ]
    scores = {name: statistics.fmean(n[name] for n in neurons) for name in neurons[0]}
    active, top, patterns = set(), set(), set()
    for row in range(len(test[0])):
        pattern = set()
        for depth, layer in enumerate(test):
            values = layer[row]
            low, high = min(values), max(values)
            active |= {
                (depth, i) for i, a in enumerate(values) if (a - low) / (high - low) > THRESHOLD
            }
            ranked = sorted((-a, i) for i, a in enumerate(values))
            pattern |= {(depth, i) for _, i in ranked[:TOP_K]}
        top |= pattern
        patterns.add(frozenset(pattern))
    count = len(neurons)
    scores |= {"nc": len(active) / count, "tknc": len(top) / count}
    return scores | {"tknp": len(patterns), "neurons": count}


def main(folder: Path) -> None:
    images, labels = fashion_mnist(folder, "train")
    reference = normalised(np.load(ROOT / "auditor/demo/reference.npz")["x"][:REFERENCE_ROWS])
    test = normalised(np.load(ROOT / "auditor/demo/test.npz")["x"][:TEST_ROWS])
    expected = {}
    for name, build, epochs in [("lenet5", lenet5, 4), ("resnet8", lambda: ResNet8(8), 1)]:
        torch.manual_seed(0)
        network = build()
        train(network, images, labels, epochs)
        export(network, FIXTURES / f"{name}.onnx", fold=False)
        seen, dead = hooked(network, reference)
        expected[name] = coverage(seen, hooked(network, test)[0]) | {"dead_neurons": dead}
    rows = {"reference_rows": REFERENCE_ROWS, "test_rows": TEST_ROWS}
    text = json.dumps(rows | {"models": expected}, indent=2)
    (FIXTURES / "hook_coverage.json").write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
