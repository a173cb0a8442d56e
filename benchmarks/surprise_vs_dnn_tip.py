"""Compare the `surprise` check with dnn-tip on LeNet-5's traces.

    pip install scikit-learn tqdm psutil && pip install --no-deps dnn-tip
    python benchmarks/surprise_vs_dnn_tip.py FASHION_MNIST_FOLDER

dnn-tip is given traces from a plain onnxruntime session, so the tap is compared too.
"""

import contextlib
import gzip
import io
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from dnn_tip.surprise import DSA, LSA, MDSA, MultiModalSA

import auditor
from auditor.runtime.library import ort

MODEL = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "lenet5.onnx"
REFERENCE_ROWS, TEST_ROWS = 10_000, 500


def images(folder: Path, part: str, rows: int) -> np.ndarray:
    content = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    pixels = np.frombuffer(content, np.uint8, rows * 784, 16).reshape(rows, 1, 28, 28)
    return ((pixels / 255 - 0.286) / 0.353).astype(np.float32)


def traced(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    model = onnx.load(MODEL)
    last = [node for node in model.graph.node if node.op_type == "Gemm"][-1]
    model.graph.output.add(name=last.input[0])
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    logits, traces = session.run(None, {model.graph.input[0].name: x})
    return traces.astype(np.float64), logits.argmax(axis=1)


def dnn_tip(reference: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    (fitted, classes), (traces, predicted) = traced(reference), traced(test)
    # dnn-tip has no rule for features that are constant in a class, and fails on them.
    kept = np.min([fitted[classes == c].var(axis=0) for c in set(classes)], axis=0) >= 1e-5
    lsa = MultiModalSA.build_by_class(fitted[:, kept], classes, lambda a, _: LSA(a))
    mdsa = MultiModalSA.build_by_class(fitted, classes, lambda a, _: MDSA(a))
    return {
        "lsa": lsa(traces[:, kept], predicted),
        "dsa": DSA(fitted, classes)(traces, predicted),
        "mdsa": np.sqrt(mdsa(traces, predicted)),  # It gives the square.
    }


def main(folder: Path) -> None:
    reference, test = images(folder, "train", REFERENCE_ROWS), images(folder, "t10k", TEST_ROWS)
    # With the ranges given, no reference row is held out.
    settings = {"csv": True, "ranges": {name: [0, 1] for name in ("lsa", "dsa", "mdsa")}}
    spec = {"model": MODEL, "checks": {"surprise": settings}}
    sheet = auditor.run(spec, reference=reference, test=test).checks["surprise"].sheet
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        theirs = dnn_tip(reference, test)
    for name, other in theirs.items():
        own = np.array([row[sheet.columns.index(name)] for row in sheet.rows])
        finite = np.isfinite(other)
        gap = np.abs(own - other)[finite] / np.maximum(1, np.abs(other[finite]))
        print(f"{name}: largest relative difference {gap.max():.1e} on {finite.sum()} inputs")
        if not finite.all():
            print(
                f"  dnn-tip overflows on the other {(~finite).sum()}, where ours is at least "
                f"{own[~finite].min():.0f}"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
