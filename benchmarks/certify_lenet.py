"""What each method certifies on an adversarially trained LeNet-5, beside an attack.

python scripts/train_adversarial.py FASHION_MNIST_FOLDER models
python benchmarks/certify_lenet.py models/lenet5_pgd.onnx [SAMPLES]
"""

import sys
from pathlib import Path

import auditor

_TEST = Path(auditor.__file__).parent / "demo" / "test.npz"
_THREATS = (("linf", "2/255"), ("linf", "8/255"), ("linf", "0.1"), ("l2", "0.25"))
_SHARES = ("lipschitz", "interval", "crown", "attacked", "clean")


def main(model: str, samples: str = "200") -> None:
    print(f"{'':>12}", *(f"{name:>9}" for name in _SHARES))
    for norm, epsilon in _THREATS:
        spec = {
            "model": model,
            "data": {"test": _TEST},
            "preprocess": {"scale": "1/255"},
            "input_range": [0, 1],
            "checks": {"certify": {"norm": norm, "epsilon": epsilon, "samples": samples}},
        }
        result = auditor.run(spec, device="cpu").checks["certify"]
        if result.status != "ok":
            sys.exit(result.reason)
        shares = (result.metrics[f"{name}_accuracy"].value for name in _SHARES)
        print(f"{norm:>4} {epsilon:>7}", *(f"{share:>9.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
