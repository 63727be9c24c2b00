"""Loops, branches, sequences and model-local functions."""

import numpy as np
import onnx
import onnx.parser
import pytest
import smalti
from support.graphs import assert_close, oracle, steps_of

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


def parse(text):
    header = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
    function_header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    return onnx.parser.parse_model(header + text.replace("function", function_header))


def load(text):
    return smalti.load(parse(text).SerializeToString())


def check(text, *all_feeds):
    model, session = load(text), oracle(parse(text))
    for feeds in all_feeds:
        assert_close(model.run(feeds), session.run(None, feeds))
    return model


def test_a_loop_ends_by_its_condition_or_its_count_and_its_state_may_grow():
    text = """
    g (float[3,4] x, int64 most, float bound) => (float[?,4] rows, float[?] sums) {
      yes = Constant<value = bool {1}>()
      rows, sums = Loop(most, yes, x) <body = b (int64 i, bool go, float[?,4] r)
                                                => (bool more, float[?,4] longer, float sum) {
        f = CastLike(i, x)
        scaled = Mul(x, f)
        longer = Concat<axis = 0>(r, scaled)
        sum = ReduceL1<keepdims = 0>(longer)
        more = Less(sum, bound)
      }>
    }"""
    limits = [(0, 1e9), (1, 1e9), (5, 1e9), (50, 100)]
    check(
        text, *({"x": X, "most": np.array(n), "bound": np.array(b, np.float32)} for n, b in limits)
    )


def test_a_scan_follows_its_axes_and_directions():
    text = """
    g (float[3,4] x, float[3] start) => (float[3] last, float[3,4] totals) {
      last, totals = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
          scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
          body = b (float[3] sum, float[3] column) => (float[3] next, float[3] shown) {
        next = Add(sum, column)
        shown = Tanh(next)
      }>
    }"""
    check(text, {"x": X, "start": X[:, 0].copy()})


def test_a_branch_that_shapes_decide_is_fused_with_its_surroundings():
    text = """
    g (float[n,4] x, float[4,4] w) => (float[n,4] y) {
      size = Size(x)
      four = Constant<value = int64 {4}>()
      is_one_row = Equal(size, four)
      product = If(is_one_row) <
        then_branch = t () => (float[n,4] a) { a = Identity(x) },
        else_branch = e () => (float[n,4] b) { b = MatMul(x, w) }>
      y = Relu(product)
    }"""
    feeds = {"x": X, "w": X.T @ X}
    model = check(text, feeds, feeds | {"x": X[:1]})
    assert steps_of(model, feeds) == ["MatMul+Relu"]


def test_functions_nest_and_pass_on_attributes_defaults_and_absent_inputs():
    text = """
    g (float[3,4] x, bool flag) => (float[3,4] a, float[3,4] b) {
      a = local.Outer<slope = 0.5>(x, flag)
      limit = Constant<value = float {0.1}>()
      b = local.Outer(a, flag, limit)
    }
    function Outer <slope: float = 0.25> (x, flag, limit) => (y) {
      y = If(flag) <
        then_branch = t () => (float[3,4] a) { a = local.Inner<alpha: float = @slope>(x, limit) },
        else_branch = e () => (float[3,4] b) { b = local.Inner(x) }>
    }
    function Inner <alpha> (x, limit) => (y) {
      leaky = LeakyRelu<alpha: float = @alpha>(x)
      y = Clip(leaky, "", limit)
    }"""

    def leaky(x, slope):
        return np.where(x < 0, x * np.float32(slope), x)

    taken, other = (load(text).run({"x": X, "flag": np.array(flag)}) for flag in (True, False))
    assert_close(taken, [leaky(X, 0.5), np.minimum(leaky(X, 0.125), np.float32(0.1))])
    assert_close(other, [leaky(X, 0.01), leaky(X, 0.0001)])


def test_functions_that_recurse_or_multiply_without_end_are_refused():
    main = "g (float x) => (float y) { y = local.F0(x) }"
    with pytest.raises(smalti.LimitError, match="SMALTI_MAX_NESTING"):
        load(main + "function F0 (x) => (y) { y = local.F0(x) }")
    doubling = "function F{0} (x) => (y) {{ t = local.F{1}(x) y = local.F{1}(t) }}"
    functions = "".join(doubling.format(level, level + 1) for level in range(28))
    with pytest.raises(smalti.LimitError, match="SMALTI_MAX_NODES"):
        load(main + functions + "function F28 (x) => (y) { y = Neg(x) }")


def test_sequences_are_lists_that_belong_to_the_caller():
    model = load("""
    g (seq(float[?,4]) given, float[3,4] x) => (seq(float[?,4]) more, float[?,4] joined) {
      more = SequenceInsert(given, x)
      joined = ConcatFromSequence<axis = 0>(more)
    }""")
    assert [value.is_sequence for value in model.inputs + model.outputs] == [True, False] * 2
    y = model.run({"given": [X[:1], X[:0]], "x": X})
    assert [item.shape for item in y["more"]] == [(1, 4), (0, 4), (3, 4)]
    assert not any(np.shares_memory(item, X) for item in y["more"])
    np.testing.assert_array_equal(y["joined"], np.vstack([X[:1], X]))
    with pytest.raises(smalti.InvalidInputError, match='"given": expected a list of arrays'):
        model.run({"given": X, "x": X})
    with pytest.raises(smalti.InvalidInputError, match=r"cannot join \[4,3\] and \[3,4\]"):
        model.run({"given": [X.T], "x": X})


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x) y = Relu(s)", "must not be a sequence"),
        ("y = ConcatFromSequence<axis = 0>(x)", "must be a sequence"),
        (
            """y = Loop("", "", x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
                 d = Identity(c) w = Identity(v) }>""",
            "cannot end",
        ),
        (
            """y = Loop("", "", x) <body = b (int64 i, bool c, float v) => (bool d, int64 w) {
                 d = Identity(c) w = Identity(i) }>""",
            "changes the type",
        ),
    ],
)
def test_a_malformed_model_gets_a_clear_error(nodes, message):
    with pytest.raises(smalti.InvalidInputError, match=message):
        load(f"g (float[3,4] x) => (float y) {{ {nodes} }}").run({"x": X})
