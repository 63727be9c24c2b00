"""MXNet's predict API, and each of its quirks that Smalti mends."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_void_p

import numpy as np
import pytest
import smalti
from support.symbols import Symbol, assert_near, classifier, classify, normal

from bench.harness import memory_mb
from bench.mxnet_peer import real_model
from bench.predict_api import CallError, Predictor, smalti_library

IMAGES = normal(2, 3, 8, 8)
SHAPES = {"data": IMAGES.shape}
EXPECTED = classify(classifier().stored, IMAGES)


@pytest.fixture
def predictor():
    with classifier().predictor(SHAPES) as made:
        yield made


def test_library_exports_the_17_functions_and_the_cpp_classes():
    library = f"{smalti.get_library_dir()}/libmxnet_predict.so"
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", "--demangle", library]
    names = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    functions = ["Create", "CreateEx", "CreatePartialOut", "CreateMultiThread", "Reshape", "Free"]
    functions += ["GetOutputShape", "GetOutputType", "GetOutput", "SetInput", "SetMonitorCallback"]
    functions += ["Forward", "PartialForward"]
    others = {"MXGetLastError", "MXNDListCreate", "MXNDListGet", "MXNDListFree"}
    plain = {name for name in names if not name.startswith("mxnet::cpp::")}
    assert plain == {f"MXPred{name}" for name in functions} | others


def test_forward_does_the_work_and_inputs_persist(predictor):
    assert predictor.output_shapes() == [(2, 5)]
    with pytest.raises(CallError, match="no outputs until MXPredForward"):
        predictor.outputs()
    [first] = predictor.run({"data": IMAGES})
    assert_near(first, EXPECTED["prob"])

    predictor.set_input("data", IMAGES[::-1])
    np.testing.assert_array_equal(predictor.outputs()[0], first)
    for _ in range(2):
        predictor.forward()
        np.testing.assert_array_equal(predictor.outputs()[0], first[::-1])


def test_partial_forward_ends_after_one_step(predictor):
    predictor.set_input("data", IMAGES)
    for step in (0, 7):
        left = c_int(9)
        predictor.call("MXPredPartialForward", predictor.handle, step, byref(left))
        assert left.value == 0
        assert_near(predictor.outputs()[0], EXPECTED["prob"])


def test_label_is_accepted_and_never_matters():
    with classifier().predictor(SHAPES | {"prob_label": (2,)}) as predictor:
        [y] = predictor.run({"data": IMAGES, "prob_label": normal(2)})
        with predictor.reshape({"data": (1, 3, 8, 8)}) as single:
            [first] = single.run({"data": IMAGES[:1], "prob_label": normal(1)})
    np.testing.assert_array_equal(first, y[:1])


def test_setting_a_weight_changes_one_handle_alone(predictor):
    stored = classifier().stored | {"arg:conv_weight": normal(4, 3, 3, 3, seed=1)}
    with predictor.reshape({}) as other:
        [y] = predictor.run({"data": IMAGES, "conv_weight": stored["arg:conv_weight"]})
        assert_near(y, classify(stored, IMAGES)["prob"])
        assert_near(other.run({"data": IMAGES})[0], EXPECTED["prob"])


def test_weight_that_is_given_a_shape_starts_as_stored():
    with classifier().predictor(SHAPES | {"fc_bias": (5,)}) as predictor:
        assert_near(predictor.run({"data": IMAGES})[0], EXPECTED["prob"])
        [y] = predictor.run({"fc_bias": np.array([0, 0, 99, 0, 0], np.float32)})
        assert y.argmax(1).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ({"image": IMAGES.shape}, {}, 'no input "image"; it has "data", "prob_label"'),
        ({}, {}, '"data" is not among the weights, nor given as an input'),
        ({"data": (2, 1, 8, 8)}, {}, r'"conv_weight" is \[4,3,3,3\], .* needs \[4,1,3,3\]'),
        ({"data": (2, 3, 9, 9)}, {}, r'"fc_weight" is \[5,144\], .* needs \[5,196\]'),
        (SHAPES | {"fc_bias": (6,)}, {}, r'"fc_bias" is stored as \[5\], .* shape \[6\]'),
        (SHAPES, {"outputs": ["fc9"]}, 'no node or output "fc9"'),
        (SHAPES, {"device": 4}, "device type 4 is unknown"),
    ],
)
def test_creation_explains_its_failure(shapes, options, message):
    with pytest.raises(CallError, match=message):
        classifier().predictor(shapes, **options)


def test_weight_that_does_not_fit_its_layer_is_named_with_both_shapes():
    s = classifier()
    s.stored["arg:fc_bias"] = normal(6)
    with pytest.raises(CallError, match=r'"fc_bias" must be \[5\], but is stored as \[6\]'):
        s.predictor(SHAPES)


def test_bad_calls_fail_and_leave_their_results_alone(predictor):
    call, handle = predictor.call, c_void_p(7)
    with pytest.raises(CallError, match="invalid JSON"):
        call("MXPredCreate", b"{", None, 0, 1, 0, 0, None, None, None, byref(handle))
    assert handle.value == 7
    with pytest.raises(CallError, match="has 384 elements, but the size given is 192"):
        predictor.set_input("data", IMAGES[0])
    with pytest.raises(CallError, match="auxiliary state"):
        predictor.set_input("bn_moving_var", normal(4))
    with pytest.raises(CallError, match="the handle is NULL"):
        call("MXPredForward", None)
    call("MXPredFree", None)
    call("MXNDListFree", None)


def test_partial_outputs_reach_variables_splits_and_full_names():
    s = Symbol()
    parts = s.op("SliceChannel", s.variable("data"), name="cut", num_outputs=3)
    s.op("relu", parts, name="last")
    with s.predictor(SHAPES, outputs=["cut_output2", "data", "last_output", "last"]) as predictor:
        outputs = predictor.run({"data": IMAGES})
    rectified = np.maximum(IMAGES[:, :1], 0)
    for actual, expected in zip(
        outputs, [IMAGES[:, 2:], IMAGES, rectified, rectified], strict=True
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_other_types_pass_unconverted_and_the_type_is_stored_first():
    s = Symbol()
    data = s.variable("data")
    symbol = s.json(s.op("Cast", data, dtype="float32"), s.op("Cast", data, dtype="int32"))
    pixels = np.array([[3, 250]], np.uint8)
    options = {"shapes": {"data": (1, 2)}, "dtypes": {"data": pixels.dtype}}
    with Predictor.create(smalti_library(), symbol, b"", **options) as predictor:
        codes = (c_int * 2)(-1, -1)
        predictor.call("MXPredGetOutputType", predictor.handle, 1, codes)
        assert list(codes) == [4, -1]
        assert [y.tolist() for y in predictor.run({"data": pixels})] == [[[3, 250]]] * 2


@pytest.mark.parametrize("everything", [False, True])
def test_monitor_sees_each_output(predictor, everything):
    seen = {}
    predictor.monitor(
        lambda name, array: seen.update({name: predictor.call.list_item(array, 0)[1]}),
        everything=everything,
    )
    predictor.run({"data": IMAGES})
    expected = {f"{name}_output": value for name, value in EXPECTED.items()}
    if everything:
        expected |= {name[4:]: x for name, x in classifier().stored.items()} | {"data": IMAGES}
    assert seen.keys() == expected.keys()
    for name, value in expected.items():
        assert_near(seen[name], value)


def test_handles_for_threads_have_inputs_of_their_own():
    s = classifier()
    predictors = Predictor.create_many(smalti_library(), s.json(), s.params(), SHAPES, 4)
    images = [normal(*IMAGES.shape, seed=seed) for seed in range(4)]
    for predictor, x in zip(predictors, images, strict=True):
        assert predictor.output_shapes() == [(2, 5)]
        predictor.set_input("data", x)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda one: [one.run({}) for _ in range(50)], predictors))
    for predictor, x, runs in zip(predictors, images, results, strict=True):
        assert_near(runs[0][0], classify(s.stored, x)["prob"])
        assert np.ptp(runs, axis=0).max() == 0
        predictor.free()


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        ("mtcnn_det2", (7, 3, 24, 24), [(7, 4), (7, 2)]),
        ("mtcnn_det1", (1, 3, 31, 50), [(1, 4, 11, 20), (1, 2, 11, 20)]),
    ],
)
def test_reshaped_handle_needs_no_label_and_is_independent(test_data, name, shape, expected):
    model, library = real_model(test_data, name), smalti_library()
    first, second = {"data": model.input()}, {"data": normal(*shape)}
    old = Predictor.create(library, *model.contents(), {"data": first["data"].shape})
    before = old.run(first)
    with old.reshape({"data": shape}) as new:
        assert new.output_shapes() == expected
        new.run(second)
        np.testing.assert_equal(old.run({}), before)
        old.free()
        np.testing.assert_equal(new.run({}), list(smalti.load(model.symbol).run(second).values()))


def test_thousands_of_handles_passed_among_threads_leave_memory_flat():
    s, library = classifier(), smalti_library()
    files = s.json(), s.params()

    def finish(old):
        with old, old.reshape({"data": (1, 3, 8, 8)}) as new:
            return new.run({"data": IMAGES[:1]})[0].argmax()

    def cycle(pool, count):
        for _ in range(count // 4):
            made = pool.map(lambda _: Predictor.create(library, *files, SHAPES), range(4))
            assert set(pool.map(finish, made)) == {EXPECTED["prob"][0].argmax()}
        return memory_mb("VmRSS")

    with ThreadPoolExecutor(3) as pool:
        settled = cycle(pool, 400)
        assert cycle(pool, 2000) - settled < 3
