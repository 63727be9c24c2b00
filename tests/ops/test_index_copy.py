"""index_copy and its gradient, against loops in NumPy."""

import numpy as np
import pytest
import smalti
from support.graphs import Graph, check

DTYPES = ["?", "i1", "u2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", ">f4", "M8[s]", "S3", "i2,f4"]


def copied(old, index, new, axis):
    result = old.copy()
    for position, row in enumerate(index):
        np.moveaxis(result, axis, 0)[row] = np.moveaxis(new, axis, 0)[position]
    return result


def gradients(grad, index, axis):
    """Undoes the writes from the last to the first."""
    of_old, of_new = grad.copy(), np.take(grad, np.asarray(index, int), axis)
    rows = np.moveaxis(of_old, axis, 0)
    for position in reversed(range(len(index))):
        np.moveaxis(of_new, axis, 0)[position] = rows[index[position]]
        rows[index[position]] = np.zeros((), grad.dtype)
    return of_old, of_new


def problem(seed, shape=None, axis=None, count=None, dtype="f4"):
    random = np.random.default_rng(seed)
    shape = shape or tuple(random.integers(1, 9, random.integers(1, 5)))
    axis = int(random.integers(-len(shape), len(shape))) if axis is None else axis
    index = random.integers(
        -shape[axis], shape[axis], random.integers(12) if count is None else count
    )
    new_shape = list(shape)
    new_shape[axis] = len(index)
    old, new = (random.integers(100, size=one).astype(dtype) for one in (shape, new_shape))
    return old, index, new, axis


def assert_all_forms(old, index, new, axis):
    def same(actual, expected):
        np.testing.assert_array_equal(actual, expected, strict=True)

    expected = copied(old, index, new, axis)
    same(smalti.index_copy(old, index, new, axis=axis), expected)
    for out, source in [(np.empty_like(old), old), (old.copy(),) * 2]:
        assert smalti.index_copy(source, index, new, axis=axis, out=out) is out
        same(out, expected)
    of_old, of_new = gradients(old, index, axis)
    in_place = old.copy(), np.empty_like(new)
    smalti.index_copy_backward(in_place[0], index, axis=axis, out=in_place)
    for actual in (smalti.index_copy_backward(old, index, axis=axis), in_place):
        same(actual[0], of_old)
        same(actual[1], of_new)


def test_reference_case():
    new = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
    result = smalti.index_copy(np.zeros((5, 3), np.float32), [0, 4, 2], new)
    assert result.tolist() == [[1, 2, 3], [0, 0, 0], [7, 8, 9], [0, 0, 0], [4, 5, 6]]
    of_old, of_new = smalti.index_copy_backward(np.ones((5, 3), np.float32), [0, 4, 2])
    assert of_old.tolist() == [[row] * 3 for row in (0, 1, 0, 1, 0)]
    assert of_new.tolist() == [[1] * 3] * 3


@pytest.mark.parametrize("dtype", DTYPES)
def test_any_axis_and_type_with_negative_and_repeated_indices(dtype):
    for seed in range(25):
        assert_all_forms(*problem(seed, dtype=dtype))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3000, 300), 0), ((9000, 800), 0), ((3, 700, 129), 1), ((400_000, 3), 0), ((2000, 600), 1)],
)
def test_last_duplicate_wins_on_arrays_large_enough_for_threads(shape, axis):
    assert_all_forms(*problem(0, shape, axis, count=4000))


@pytest.mark.parametrize("shape", [(5, 7001, 200), (9001, 3, 260), (3, 5, 450_000)])
def test_several_matrices_too_large_for_the_cache(shape):
    assert_all_forms(*problem(0, shape, 1, count=shape[1] // 2))


def test_offsets_beyond_32_bits():
    old = np.zeros((5, 1 << 30), np.uint8)  # Only the pages that are touched exist.
    flat = old.reshape(-1, 16)
    smalti.index_copy(flat, [-1], np.full((1, 16), 7, np.uint8), out=flat)
    assert old[4, -17:].tolist() == [0] + [7] * 16
    of_new = np.empty((1, 16), np.uint8)
    smalti.index_copy_backward(flat, [len(flat) - 1], out=(None, of_new))
    assert of_new.tolist() == [[7] * 16]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u8"])
def test_index_of_any_integer_type(dtype):
    assert smalti.index_copy([1, 2, 3], np.array([2, 0], dtype), [8, 9]).tolist() == [9, 2, 8]


def test_empty_index_and_empty_array():
    old = np.arange(6.0).reshape(2, 3)
    assert smalti.index_copy(old, [], np.empty((0, 3))).tolist() == old.tolist()
    of_old, of_new = smalti.index_copy_backward(old, [])
    assert (of_old.tolist(), of_new.shape) == (old.tolist(), (0, 3))
    assert smalti.index_copy(np.empty((2, 0)), [1], np.empty((1, 0))).shape == (2, 0)


@pytest.mark.parametrize("stray", [5, -6, np.uint64(2**64 - 1)])
def test_stray_index_is_named_and_nothing_changes(stray):
    old, index = np.ones((5, 3)), np.array([0, 1, stray], type(stray))
    message = f"index {stray} at position 2 is out of range for axis 0 of size 5"
    with pytest.raises(smalti.InvalidInputError, match=message):
        smalti.index_copy(old, index, np.zeros((3, 3)), out=old)
    with pytest.raises(smalti.InvalidInputError, match=message):
        smalti.index_copy_backward(np.zeros((5, 3)), index, out=(old, None))
    assert (old == 1).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"index": [0.0, 1.0]}, r"vector of integers, but is float64\[2\]"),
        ({"index": [[0, 1]]}, r"vector of integers, but is int64\[1,2\]"),
        ({"new": np.ones((3, 3))}, r"new array must be float64\[2,3\], but is float64\[3,3\]"),
        ({"new": np.ones((2, 3), "f4")}, r"must be float64\[2,3\], but is float32\[2,3\]"),
        ({"axis": 2}, "axis 2 is out of range for rank 2"),
        ({"out": np.ones((5, 2))}, r"output must be float64\[5,3\]"),
        ({"out": np.ones((5, 3), ">f8")}, "must have one type"),
        ({"out": np.broadcast_to(1.0, (5, 3))}, "must be a writable NumPy array"),
        ({"old": np.ones((5, 3), object), "new": np.ones((2, 3), object)}, "Python objects"),
    ],
)
def test_what_does_not_fit_is_refused(changes, message):
    arguments = {"old": np.ones((5, 3)), "index": [0, 1], "new": np.ones((2, 3))}
    with pytest.raises(smalti.Error, match=message):
        smalti.index_copy(**arguments | changes)


def test_output_may_be_strided_or_overlap_the_inputs():
    array = np.arange(12).reshape(3, 4)
    smalti.index_copy(array[:, ::2], [0], [[-1, -2]], out=array[:, ::2])
    assert array[0].tolist() == [-1, 1, -2, 3]

    array = np.array([1, 2, 3, 0])
    assert smalti.index_copy(array, array, array, out=array).tolist() == [0, 1, 2, 3]
    array = np.arange(6)
    smalti.index_copy(array[:5], [1], [9], out=array[1:])
    assert array.tolist() == [0, 0, 9, 2, 3, 4]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "c8"])
@pytest.mark.parametrize("accumulate", [True, (True, False), (False, True)])
def test_each_gradient_is_written_accumulated_or_skipped(dtype, accumulate):
    grad, index, new, axis = problem(1, (4, 6, 3), 1, 9, dtype)
    flags = (accumulate,) * 2 if accumulate is True else accumulate
    for wanted in [(0, 1), (0,), (1,)]:
        out = [np.full_like(like, 3) if i in wanted else None for i, like in enumerate((grad, new))]
        smalti.index_copy_backward(grad, index, axis=axis, out=tuple(out), accumulate=accumulate)
        for i in wanted:
            np.testing.assert_array_equal(out[i], gradients(grad, index, axis)[i] + 3 * flags[i])


def test_accumulating_leaves_replaced_rows_alone():
    of_old = np.array([1e-3, 1e-3], np.float32)
    grad = np.array([np.inf, 1], np.float32)
    smalti.index_copy_backward(grad, [0, 0], out=(of_old, None), accumulate=True)
    assert of_old.tolist() == [np.float32(1e-3), np.float32(1e-3) + 1]


def test_gradient_matches_finite_differences_with_duplicates():
    old, _, new, _ = problem(2, (5, 2), 0, 4, "f8")
    index, weights = [3, 0, 3, -2], np.random.default_rng(0).normal(size=old.shape)
    of_each = smalti.index_copy_backward(weights, index)
    for array, gradient in zip((old, new), of_each, strict=True):
        for at in np.ndindex(array.shape):
            before = (smalti.index_copy(old, index, new) * weights).sum()
            array[at] += 1e-3
            slope = ((smalti.index_copy(old, index, new) * weights).sum() - before) / 1e-3
            assert slope == pytest.approx(gradient[at], abs=1e-8)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_scatter_nd_matches_onnx_runtime(reduction, depth):
    g, shape = Graph(), (7, 5, 3)
    tuples = np.argwhere(np.ones(shape[:depth]))[g.random.permutation(7)[:6]]
    if reduction != "none":
        tuples[3:] = tuples[:3] - shape[:depth]
    data = g.Transpose(g.input("x", shape[::-1]))
    y = g.ScatterND(
        data, tuples.reshape(2, 3, depth), g.normal(2, 3, *shape[depth:]), reduction=reduction
    )
    check(g, y, {"x": g.normal(*shape[::-1])})


def test_scatter_nd_names_a_stray_index():
    g = Graph()
    model = g.load(g.ScatterND(g.input("x", [4]), np.array([[1], [4]]), g.normal(2)))
    with pytest.raises(smalti.InvalidInputError, match="index 4 at position 1 is out of range"):
        model.run({"x": g.normal(4)})


@pytest.mark.heavy
class TestTorch:
    @pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "complex64"])
    def test_values_and_gradients_match_pytorch_without_duplicates(self, dtype):
        import smalti.torch
        import torch

        index, dtype = torch.tensor([4, 0, 2]), getattr(torch, dtype)
        old, new, grad = (torch.randn(2, rows, 3).to(dtype) for rows in (5, 3, 5))
        inputs = [old.requires_grad_(), new.requires_grad_()]
        ours, theirs = (
            smalti.torch.index_copy(old, index, new, axis=1),
            old.index_copy(1, index, new),
        )
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        ours, theirs = (torch.autograd.grad(y, inputs, grad) for y in (ours, theirs))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)

    def test_it_is_an_operator_to_func_vmap_and_compile(self):
        import smalti.torch
        import torch

        def loss(copy):
            return lambda old, index, new: copy(old, index, new).sin().sum()

        ours = loss(lambda *tensors: smalti.torch.index_copy(*tensors, axis=1))
        theirs = loss(lambda old, index, new: old.index_copy(1, index, new))
        old, new = torch.randn(4, 2, 5), torch.randn(4, 2, 3)
        indices = torch.stack([torch.randperm(5)[:3] for _ in range(4)])
        for axes, arguments in [
            ((0, None, 0), (old, indices[0], new)),
            ((None, None, 1), (old[0], indices[0], new.transpose(0, 1))),
            ((0, 0, None), (old, indices, new[0])),
        ]:
            both = [
                torch.vmap(torch.func.grad(f, (0, 2)), axes)(*arguments) for f in (ours, theirs)
            ]
            torch.testing.assert_close(*both)

        inputs = (old[0].requires_grad_(), indices[0], new[0].requires_grad_())
        compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
        both = [torch.autograd.grad(f(*inputs), inputs[::2]) for f in (compiled, theirs)]
        torch.testing.assert_close(*both)
        torch.library.opcheck(torch.ops.smalti.index_copy.default, (*inputs, 1))
        torch.library.opcheck(torch.ops.smalti.index_copy_backward.default, (*inputs[:2], 1))

    @pytest.mark.parametrize("needed", [(True, True), (True, False), (False, True)])
    def test_gradcheck_passes_with_duplicates(self, needed):
        import smalti.torch
        import torch

        old, new = (torch.randn(4, 2, dtype=torch.float64, requires_grad=one) for one in needed)
        for agrees in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
            assert agrees(smalti.torch.index_copy, (old, torch.tensor([1, 3, 1, -1]), new))
