"""ONNX's own cases. Each is either refused by name or right; none may give a wrong number."""

from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
import smalti
from onnx import numpy_helper

DATA = Path(onnx.backend.test.__file__).parent / "data"
CASES = sorted(path.parent for path in DATA.glob("*/*/model.onnx"))

MUST_PASS = 849  # So that refusing more is a failure too.


def tensors(folder, kind):
    paths = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda p: (len(p.name), p))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def passes(folder, constant_weights):
    proto = onnx.load(folder / "model.onnx")
    try:
        model = smalti.load(proto.SerializeToString())
        feeds = dict(zip([v.name for v in model.inputs], tensors(folder, "input"), strict=True))
        if constant_weights:
            for name in list(feeds)[1:]:
                proto.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
            model = smalti.load(proto.SerializeToString())
        outputs = model.run(feeds)
    except smalti.UnsupportedError:
        return False
    for actual, expected in zip(outputs.values(), tensors(folder, "output"), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, strict=True)
    return True


@pytest.mark.parametrize("constant_weights", [False, True])
def test_each_case_is_right_or_refused(constant_weights):
    passed, wrong = 0, []
    for folder in CASES:
        try:
            passed += passes(folder, constant_weights)
        except (AssertionError, smalti.Error) as error:
            wrong.append(f"{folder.name}: {str(error)[:300]}")
    assert not wrong, "\n".join(wrong)
    assert passed >= MUST_PASS
