"""ONNX's own cases. Each is either refused by name or right; none may give a wrong number."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
import smalti
from onnx import numpy_helper
from support.conformance import CASES, assert_matches, values

from tools import operator_table

# So that refusing more is a failure too.
MUST_PASS = {"node": 1489, "model": 122}


def outcome(folder, constant_weights):
    proto = onnx.load(folder / "model.onnx")
    try:
        model = smalti.load(proto.SerializeToString())
    except smalti.UnsupportedError as error:
        return f"refused: {str(error).splitlines()[1].strip()}"
    feeds = values(folder, "input", model.inputs)
    if constant_weights:
        for name in [value.name for value in model.inputs[1:] if not value.is_sequence]:
            proto.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
        model = smalti.load(proto.SerializeToString())
    actual, expected = model.run(feeds), values(folder, "output", model.outputs)
    if "bernoulli" in folder.name:
        # What is expected is one draw from NumPy's generator in an unknown state.
        for name, drawn in actual.items():
            assert (drawn.dtype, drawn.shape) == (expected[name].dtype, expected[name].shape)
            assert np.isin(drawn, [0, 1]).all()
        return "random"
    if folder.name.startswith("test_dft_inverse"):
        # The stored answer has float32's rounding error, 2e-7, where the true one is 0.
        exact = np.fft.ifft(feeds["x"].astype(np.float64).view(np.complex128), axis=1)
        assert_matches(actual["y"], np.ascontiguousarray(exact).view(np.float64).astype(np.float32))
        return "nearer the truth than the stored answer"
    if "downsample_scales" in folder.name and folder.name.endswith("align_corners"):
        # The stored answer takes the output's length before it is rounded, and so misses a corner.
        peer = onnxruntime.InferenceSession(proto.SerializeToString())
        assert_matches(list(actual.values()), peer.run(None, feeds))
        return "as ONNX Runtime and PyTorch, unlike the stored answer"
    assert_matches(list(actual.values()), list(expected.values()))
    return "passed"


@pytest.mark.parametrize("constant_weights", [False, True])
def test_each_case_is_right_or_refused(constant_weights):
    outcomes, wrong = {kind: Counter() for kind in MUST_PASS}, []
    for folder in CASES:
        try:
            kind = "node" if folder.parent.name == "node" else "model"
            outcomes[kind][outcome(folder, constant_weights)] += 1
        except (AssertionError, smalti.Error) as error:
            wrong.append(f"{folder.name}: {' '.join(str(error).split())[:300]}")
    for kind, counts in outcomes.items():
        print(f"\n{counts.total()} {kind} cases")
        print(*(f"{count:6} {what}" for what, count in counts.most_common()), sep="\n")
    assert not wrong, "\n".join(wrong)
    for kind, counts in outcomes.items():
        assert counts["passed"] >= MUST_PASS[kind]


def test_the_manual_has_the_engines_table_and_these_counts():
    page = operator_table.PAGE.read_text()
    assert page == operator_table.updated(page), "run tools/operator_table.py"
    assert operator_table.INDEX.read_text() == operator_table.index(), "run tools/operator_table.py"
    assert f"| Pass | {MUST_PASS['node']:,} |" in page
