"""Time the whole `lipschitz` check, and measure its peak memory, in a process of its own (Linux).

    python scripts/export_pretrained.py FOLDER resnet50
    python benchmarks/lipschitz.py FOLDER/resnet50.onnx

The target for ResNet-50 is 60 s and 3 GB, with the search for the lower bound.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "crop": 224}


def measure(title: str, spec: dict[str, object]) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "spec.yaml").write_text(json.dumps(spec))
        command = [sys.executable, "-m", "auditor", "run", "spec.yaml", "--out", "out"]
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit(f"{title}: the audit failed")
        report = json.loads((folder / "out" / "report.json").read_text())
    print(
        f"{title}: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:,.0f} MiB"
    )
    for name, metric in report["checks"]["lipschitz"]["metrics"].items():
        print(f"  {name}: {metric['reason'] or round(metric['value'], 2)}")


if __name__ == "__main__":
    model = str(Path(sys.argv[1]).resolve())
    spec = {"model": model, "preprocess": IMAGENET, "input_range": [0, 1]}
    measure("Upper and lower bounds", {**spec, "checks": {"lipschitz": {}}})
