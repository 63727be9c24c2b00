"""In a lower precision, attention multiplies in 16 bits: bfloat16, or else whole numbers."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.graphs import Graph

TOKENS = 70
# The first query sees no key.
MASK = np.where(np.tri(TOKENS, k=-1), 0, -np.inf).astype(np.float32)


def attention(g, adjust):
    def heads(name, *order):
        return g.Transpose(g.input(name, ["n", TOKENS, 3, 40]), perm=order)

    weights = g.Softmax(adjust(g, g.MatMul(heads("q", 0, 2, 1, 3), heads("k", 0, 2, 3, 1))))
    return g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), heads("v", 0, 2, 1, 3))


@pytest.mark.parametrize(
    ("adjust", "is_masked"),
    [
        (lambda g, scores: g.Mul(scores, 0.2), False),
        (lambda g, scores: g.Div(scores, 6.0), False),
        (lambda g, scores: g.Add(g.Div(scores, 6.0), MASK), True),
    ],
)
def test_it_is_near_float32_whatever_the_threads_and_neighbours(adjust, is_masked):
    g = Graph()
    y = attention(g, adjust)
    feeds = {name: g.normal(3, TOKENS, 3, 40) for name in "qkv"}
    model = g.load(y, precision="int8", threads=1)
    (step,) = [s.kernel for s in model.profile(feeds, runs=1).steps if s.kernel != "copy"]
    assert step != "attention int16" or not is_masked
    if os.environ.get("SMALTI_ISA") == "ssse3":
        assert step == ("attention" if is_masked else "attention int16")
    together = model.run(feeds)[y]
    tolerance = {"attention": 0, "attention int16": 3e-3, "attention bfloat16": 3e-2}[step]
    np.testing.assert_allclose(together, g.load(y).run(feeds)[y], rtol=0, atol=tolerance)
    shared = g.load(y, precision="int8", threads=5, op_threads={"MatMul": 0})
    alone = shared.run({name: x[1:2] for name, x in feeds.items()})[y]
    np.testing.assert_array_equal(alone, together[1:2])


def test_an_infinite_key_leaves_rows_near_float32_or_nan():
    g = Graph()
    y = attention(g, lambda g, scores: g.Mul(scores, 0.2))
    feeds = {name: g.normal(1, TOKENS, 3, 40) for name in "qkv"}
    feeds["k"][0, 3, 1, 3] = np.inf
    rounded, exact = g.load(y, precision="int8").run(feeds)[y], g.load(y).run(feeds)[y]
    assert not (abs(rounded - exact) > 3e-2).any()
    assert np.isfinite(rounded[0, ::2]).all()


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the processor lacks a tile of words")
def test_that_holds_in_whole_numbers():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "near_float32"]
    subprocess.run(command, env=os.environ | {"SMALTI_ISA": "ssse3"}, check=True)
