"""Whole networks on the device "cuda", against ONNX Runtime and the CPU. test_cuda.py runs it."""

import numpy as np
import pytest
import smalti
from support.graphs import assert_close, oracle

from bench.models import MODELS, WORKLOADS, onnx_file
from bench.workload import INPUT

FAMILIES = ["convnext_atto", "efficientnet_b0", "mixnet_s", "regnet_y_400mf", "shufflenet_v2"]


@pytest.mark.parametrize("name", [*MODELS, *FAMILIES, "squeezenet", "vit_tiny"])
def test_benchmark_model_is_within_1e_4(name):
    path, feeds = onnx_file(name), {INPUT: WORKLOADS[name].input()}
    outputs = smalti.load(path, device="cuda").run(feeds)
    assert_close(outputs, oracle(path).run(None, feeds), 1e-4)
    assert_close(outputs, smalti.load(path).run(feeds).values(), 1e-4)


@pytest.mark.parametrize(("name", "side"), [("det1", 40), ("det3", 48)])
def test_real_mxnet_model_is_within_1e_4(name, side, test_data):
    [symbol] = test_data.glob(f"mxnet-models/**/{name}-symbol.json")
    feeds = {"data": np.random.default_rng(0).standard_normal((2, 3, side, side), np.float32)}
    outputs = smalti.load(symbol, device="cuda").run(feeds)
    assert_close(outputs, smalti.load(symbol).run(feeds).values(), 1e-4)
