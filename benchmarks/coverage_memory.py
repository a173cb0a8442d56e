"""Peak memory of coverage and shift with as many neurons and reference rows as ResNet-50 has.

python benchmarks/coverage_memory.py [NEURONS] [REFERENCE_ROWS] [TEST_ROWS]

One wide dense layer stands in for the network, whose own memory is therefore not counted.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

import auditor


def main(neurons: int = 23_000, reference: int = 50_000, test: int = 10_000) -> None:
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g (float[N,16] x) => (float[N,{neurons}] y) '
        "{ z = MatMul(x, w) y = Relu(z) }"
    )
    weights = random.standard_normal((16, neurons), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    rows = random.standard_normal((reference + test, 16), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "wide.onnx"))
        spec = {"model": path, "checks": {"coverage": {}, "shift": {}}}
        report = auditor.run(
            spec, reference=rows[:reference], test=rows[reference:], device="cpu", cache=False
        )
    for name, result in report.checks.items():
        print(f"{name}: {result.reason or result.summary}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 10**6
    print(f"{peak:,.0f} MB at the peak, {time.process_time():.0f} s of processor time")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
