import concurrent.futures
import json

import numpy as np
import pytest
import smalti
from support.graphs import Graph


@pytest.fixture
def g():
    g = Graph()
    x = g.Tanh(g.input("x", ["batch", 16, None, 8]), name='odd "name"\n')
    g.output = g.Relu(g.conv(x, 16, 16, 3, 3, pads=[1] * 4, name="stem"))
    g.feeds = {"x": g.normal(2, 16, 8, 8)}
    return g


def test_inputs_and_outputs_are_described(g):
    model = g.load(g.output)
    assert model.inputs == [("x", np.float32, ("batch", 16, None, 8))]
    assert model.outputs == [(g.output, np.float32, None)]


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, r'"x" is missing; the model takes "x" float32\[batch,16,\?,8\]'),
        ({"y": 0}, 'no input "y"; it takes "x"'),
        ({"x": np.zeros((1, 16, 2, 8))}, r"must be float32\[batch,16,\?,8\], but is float64\[1,"),
        ({"x": np.zeros((1, 3, 2, 8), np.float32)}, r"but is float32\[1,3,2,8\]"),
        ({"x": "text"}, 'the input "x": expected an array of real numbers'),
        (np.zeros(1), r"by name, as \{'x': array\}"),
    ],
)
def test_wrong_inputs_say_what_the_model_expects(g, feeds, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        g.load(g.output).run(feeds)


def test_a_shape_that_fails_inside_names_the_node():
    g = Graph()
    model = g.load(g.conv(g.input("x", None), 3, 4, 1, 1, name="stem.0"))
    message = r'Conv "stem.0" on float32\[8,1,2,2\], .*expect 3 input channels, but the input has 1'
    with pytest.raises(smalti.InvalidInputError, match=message):
        model.run({"x": g.normal(8, 1, 2, 2)})


class OnlyDLPack:
    """An array of another library, which NumPy cannot take in any other way."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_scalars_of_every_kind_are_arrays_of_rank_0():
    g = Graph()
    model = g.load(g.Neg(g.input("x", [], np.int64)))
    for scalar in (np.array(3), np.int64(3), 3, OnlyDLPack(np.array(3))):
        [y] = model.run({"x": scalar}).values()
        assert (y.shape, y) == ((), -3)


def test_arrays_as_users_hold_them(g):
    model = g.load(g.output)
    x = g.feeds["x"]
    read_only = x.copy()
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for variant in (
        np.asfortranarray(x),
        x[::-1].copy()[::-1],
        x.astype(">f4"),
        read_only,
        unaligned,
        np.repeat(x, 2, axis=3)[..., ::2],
        OnlyDLPack(x),
        OnlyDLPack(np.asfortranarray(x)),
    ):
        np.testing.assert_array_equal(
            model.run({"x": variant})[g.output], model.run(g.feeds)[g.output]
        )
    assert model.run({"x": x[:0]})[g.output].shape == (0, 16, 8, 8)


def test_outputs_belong_to_the_caller():
    g = Graph()
    x = g.input("x", [2])
    doubled = g.Add(x, x)
    model = g.load(g.Identity(x), g.Identity([1.0, 2.0]), doubled, g.Reshape(doubled, [1, 2]))
    values = np.float32([1, 2])
    for _ in range(2):
        for output, expected in zip(model.run({"x": values}).values(), (3, 3, 6, 6), strict=True):
            assert output.sum() == expected
            output[:] = 0


def test_prepare_checks_its_shapes(g):
    model = g.load(g.output)
    model.prepare({"x": (1, 16, 4, 8)})
    with pytest.raises(smalti.InvalidInputError, match="its shape must be given"):
        model.prepare()
    with pytest.raises(smalti.InvalidInputError, match='no input "y"'):
        model.prepare({"y": (1,)})


def test_op_threads_by_operator_and_by_name(g):
    def threads(**op_threads):
        steps = g.load(g.output, op_threads=op_threads).profile(g.feeds, runs=1).steps
        return {step.operators[0]: step.threads for step in steps}

    pool = g.load(g.output).threads
    assert threads(Conv=0, Tanh=1) == {"Conv": pool, "Tanh": 1}
    assert threads(Conv=0, stem=1, Tanh=99) == {"Conv": 1, "Tanh": pool}
    with pytest.raises(smalti.InvalidInputError, match='"Cnov", which is neither'):
        threads(Cnov=1)


def test_other_devices_and_negative_threads_are_refused(g):
    with pytest.raises(smalti.UnsupportedError, match='"tpu" is unknown'):
        g.load(g.output, device="tpu")
    with pytest.raises(smalti.InvalidInputError, match="threads must be"):
        g.load(g.output, threads=-1)


def test_a_profile_names_the_nodes_and_its_trace_is_valid_json(g):
    profile = g.load(g.output).profile(g.feeds, runs=3)
    (conv,) = (step for step in profile.steps if step.flops > 1e5)
    assert (conv.nodes[0], conv.operators) == ("stem", ["Conv", "Relu"])
    assert conv.flops == 2 * g.feeds["x"].size * 16 * 9
    assert 0 < sum(step.seconds for step in profile.steps) <= profile.seconds
    events = json.loads(profile.trace)["traceEvents"]
    assert sum(event["name"].startswith('odd "name"\n') for event in events) >= 3


def test_futures_carry_results_errors_and_times(g):
    model = g.load(g.output)
    futures = [model.submit(g.feeds) for _ in range(200)]
    withdrawn = [future for future in futures[::-2] if future.cancel()]
    done, waiting = concurrent.futures.wait(futures, timeout=60)
    assert not waiting
    assert all(future.cancelled() for future in withdrawn)
    expected = model.run(g.feeds)[g.output]
    for future in done - set(withdrawn):
        np.testing.assert_array_equal(future.result()[g.output], expected)
        assert future.timing.queued >= 0
        assert future.timing.compute > future.timing.transfer == 0
    with pytest.raises(smalti.InvalidInputError, match="must be float32"):
        model.submit({"x": np.zeros(3)}).result()
