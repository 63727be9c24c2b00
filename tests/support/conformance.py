"""Reading ONNX's own test cases."""

from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
from onnx import numpy_helper

DATA = Path(onnx.backend.test.__file__).parent / "data"
CASES = sorted(path.parent for path in DATA.glob("*/*/model.onnx"))


def read(path, declared):
    if declared.is_sequence:
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def values(folder, kind, declared):
    paths = (folder / f"test_data_set_0/{kind}_{index}.pb" for index in range(len(declared)))
    return {value.name: read(path, value) for path, value in zip(paths, declared, strict=True)}


def assert_matches(actual, expected):
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
