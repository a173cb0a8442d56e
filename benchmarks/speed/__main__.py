"""Time the auditor beside its peers, and print the table of docs/scaling.md.

    python benchmarks/speed FASHION_MNIST_FOLDER MODELS_FOLDER [CASE ...]

It needs torch, transformers, foolbox, adversarial-robustness-toolbox, dnn-tip and GNU time.
`scripts/export_pretrained.py MODELS_FOLDER resnet18` makes the large model.
"""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "scripts"))

import coverage_cases
import robustness_cases
from timing import Folders

CASES = {
    case.__name__: case
    for case in (
        coverage_cases.resnet,
        coverage_cases.small_models,
        robustness_cases.pgd_resnet,
        robustness_cases.pgd_lenet,
        robustness_cases.clever_lenet,
        coverage_cases.tenfold,
    )
}

if len(sys.argv) < 3 or set(sys.argv[3:]) - set(CASES):
    sys.exit(f"{__doc__}\nCases: {', '.join(CASES)}")
print("| Work | Beside | Auditor | Peer | Ratio | Target | |\n" + "| --- " * 7 + "|")
with tempfile.TemporaryDirectory() as scratch:
    for name in sys.argv[3:] or CASES:
        CASES[name](Folders(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch)))
