"""Random networks against ONNX Runtime."""

import pytest
from support.graphs import assert_close, oracle
from support.networks import Network


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_matches_onnx_runtime_with_the_same_bits_for_any_threads_and_batch(first_seed):
    for seed in range(first_seed, first_seed + 100):
        print("seed", seed)
        net = Network(seed)
        x = net.g.normal(3, *net.shape)
        serial = net.g.load(*net.outputs, threads=1)
        outputs = serial.run({"x": x})
        assert_close(outputs, oracle(net.g.model(*net.outputs)).run(None, {"x": x}), 1e-4)

        everywhere = {node.op_type: 0 for node in net.g.nodes}
        parallel = net.g.load(*net.outputs, op_threads=everywhere)
        threaded, single = parallel.run({"x": x}), parallel.run({"x": x[1:2]})
        for name, output in outputs.items():
            assert threaded[name].tobytes() == output.tobytes()
            assert single[name].tobytes() == output[1:2].tobytes()
