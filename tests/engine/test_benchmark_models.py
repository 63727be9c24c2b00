"""The benchmark's networks give ONNX Runtime's answers, in the same bits however they are run."""

import numpy as np
import onnxruntime
import pytest
import smalti

from bench.models import WORKLOADS, onnx_file
from bench.workload import INPUT, OUTPUT

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("name", WORKLOADS)
def test_model_matches_onnx_runtime_at_any_threads_and_batch(name):
    path, workload = onnx_file(name), WORKLOADS[name]
    x = workload.input(batch=max(3, workload.batch))
    [expected] = onnxruntime.InferenceSession(path).run(None, {INPUT: x})
    scale = np.abs(expected).max()
    # Otherwise the output hardly depends on the input, and agreement would mean little.
    assert np.abs(expected[0] - expected[1]).max() > 1e-2 * scale

    serial, parallel = smalti.load(path, threads=1), smalti.load(path, threads=2)
    together = serial.run({INPUT: x})[OUTPUT]
    np.testing.assert_allclose(together, expected, rtol=0, atol=1e-4 * scale, strict=True)

    assert_same_bits(parallel.run({INPUT: x})[OUTPUT], together)
    assert_same_bits(serial.run({INPUT: x[:1]})[OUTPUT], together[:1])
    assert_same_bits(parallel.run({INPUT: x[-1:]})[OUTPUT], together[-1:])


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32), strict=True)
