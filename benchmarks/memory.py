"""Measure the peak memory of whole audits, each in a process of its own (Linux).

    python scripts/export_pretrained.py FOLDER resnet18
    python benchmarks/memory.py FOLDER

It writes about 3 GB of temporary files.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

DEMO = Path(__file__).resolve().parent.parent / "auditor" / "demo"
WIDTH, LAYERS = 8192, 9


def measure(title: str, folder: Path, spec: dict[str, object]) -> None:
    (folder / "spec.yaml").write_text(json.dumps(spec, default=str))
    command = [sys.executable, "-m", "auditor", "run", "spec.yaml", "--out", "out", "--no-cache"]
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{title}: the audit failed")
    checks = json.loads((folder / "out" / "report.json").read_text())["checks"]
    done = ", ".join(name for name, result in checks.items() if result["status"] == "ok")
    print(f"{title}: {usage.ru_maxrss / 1024:,.0f} MiB, {seconds:.1f} s ({done})")


def resnet18(folder: Path, models: Path) -> None:
    data = {
        "reference": {"path": DEMO / "reference.npz", "samples": 500},
        "test": {"path": DEMO / "test.npz", "samples": 500},
    }
    preprocess = {"scale": "1/255", "resize": 224, "mean": 0.45, "std": 0.225}
    spec = {"model": models.resolve() / "resnet18.onnx", "data": data, "preprocess": preprocess}
    measure("ResNet-18, 1,000 images", folder, spec)


def growing_data(folder: Path) -> None:
    with np.load(DEMO / "test.npz") as arrays:
        x, y = arrays["x"], arrays["y"]
    for copies in (10, 100):
        np.savez(folder / "data.npz", x=np.tile(x, (copies, 1, 1)), y=np.tile(y, copies))
        spec = {
            "model": DEMO / "resnet8.onnx",
            "data": {"reference": DEMO / "reference.npz", "test": "data.npz"},
            "preprocess": {"scale": "1/255", "mean": 0.286, "std": 0.353},
        }
        measure(f"Demo model, {copies * len(x):,} test images", folder, spec)


def over_two_gigabytes(folder: Path) -> None:
    nodes = " ".join(f"z{i} = MatMul(h{i}, w{i}) h{i + 1} = Relu(z{i})" for i in range(LAYERS))
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g (float[N,{WIDTH}] h0) '
        f"=> (float[N,{WIDTH}] h{LAYERS}) {{ {nodes} }}"
    )
    random = np.random.default_rng(0)
    with (folder / "weights.bin").open("wb") as file:
        for layer in range(LAYERS):
            tensor = model.graph.initializer.add(name=f"w{layer}", dims=[WIDTH, WIDTH])
            tensor.data_type, tensor.data_location = tensor.FLOAT, tensor.EXTERNAL
            place = {"location": "weights.bin", "offset": file.tell(), "length": 4 * WIDTH**2}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            for _ in range(8):  # In pieces: a child process starts at its parent's peak.
                (random.standard_normal((WIDTH // 8, WIDTH), np.float32) / 64).tofile(file)
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    np.save(folder / "rows.npy", random.standard_normal((64, WIDTH), np.float32))
    spec = {"model": "large.onnx", "data": {"test": "rows.npy"}}
    measure(f"Dense model of {4 * LAYERS * WIDTH**2 / 1e9:.1f} GB", folder, spec)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        resnet18(Path(scratch), Path(sys.argv[1]))
        growing_data(Path(scratch))
        over_two_gigabytes(Path(scratch))
