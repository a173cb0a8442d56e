import numpy as np
import pytest

from auditor.data import Preprocess, Source, open_split
from auditor.graph.inputs import Input


@pytest.fixture
def load(tmp_path):
    """Opens a source for a model with one input of this shape, or with these inputs."""

    def load(source, shape, dtype="float32", seed=0, **preprocess):
        inputs = shape if isinstance(shape, list) else [Input("in", np.dtype(dtype), shape)]
        source, preprocess = Source.model_validate(source), Preprocess(**preprocess)
        return open_split("test", source, preprocess, inputs, base=tmp_path, seed=seed)

    return load


@pytest.fixture
def read(load):
    """The whole of a source: the input's rows, and the labels."""

    def read(*args, **keys):
        split = load(*args, **keys)
        batch = split.read(0, len(split))
        return batch.inputs[split.primary], batch.labels

    return read
