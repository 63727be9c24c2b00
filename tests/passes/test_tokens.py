"""Strassen's algorithm pairs only rows that attention mixes anyway."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.graphs import Graph, check
from support.jobs import report

WIDTH = 384


def encoder(g, tokens, mask=None, is_batch_first=True):
    def linear(x):
        return g.Add(g.MatMul(x, g.normal(WIDTH, WIDTH, scale=0.05)), g.normal(WIDTH))

    def heads(*order):
        split = g.Reshape(linear(x), [0, 0, 6, -1])
        return g.Transpose(
            split if is_batch_first else g.Transpose(split, perm=[1, 0, 2, 3]), perm=order
        )

    x = g.input("x", ["n", tokens, WIDTH] if is_batch_first else [tokens, "n", WIDTH])
    scores = g.Mul(g.MatMul(heads(0, 2, 1, 3), heads(0, 2, 3, 1)), 0.1)
    mixed = g.MatMul(g.Softmax(mask(g, scores) if mask else scores), heads(0, 2, 1, 3))
    if tokens % 2:  # as PyTorch exports it
        mixed = g.Reshape(mixed, [-1, 6, tokens, 64])
    joined = g.Transpose(mixed, perm=[0, 2, 1, 3] if is_batch_first else [2, 0, 1, 3])
    return g.Add(linear(g.Gelu(linear(g.Reshape(joined, [0, 0, -1])))), x)


def count_steps(model, feeds, kernel="gemm strassen"):
    return [step.kernel for step in model.profile(feeds, runs=1).steps].count(kernel)


@pytest.mark.parametrize("tokens", [96, 99, 257])
def test_a_sample_has_the_same_bits_in_any_batch_and_on_any_threads(tokens):
    g = Graph(opset=20)
    y, x = encoder(g, tokens), g.normal(3, tokens, WIDTH)
    model = check(g, y, {"x": x}, threads=1)
    is_wide = report("doctor")["instruction_set"] in ("avx2", "avx512")
    paired = count_steps(model, {"x": x}, "gemm paired")  # which Zen 5 prefers
    assert count_steps(model, {"x": x}) == 5 * is_wide - paired
    together = model.run({"x": x})[y]
    for threads in (2, 3, 7):
        shared = g.load(y, threads=threads, op_threads={"MatMul": 0})
        np.testing.assert_array_equal(shared.run({"x": x})[y], together)
        np.testing.assert_array_equal(shared.run({"x": x[1:2]})[y], together[1:2])


CAUSAL = np.tri(96, dtype=bool)


@pytest.mark.parametrize(
    "options",
    [
        {"mask": lambda g, scores: g.Add(scores, np.where(CAUSAL, 0, -1e9).astype(np.float32))},
        {"mask": lambda g, scores: g.Where(CAUSAL, scores, -1e9)},
        {"is_batch_first": False},
    ],
)
def test_masked_tokens_and_the_samples_of_a_batch_are_not_paired(options):
    g = Graph(opset=20)
    y, feeds = encoder(g, 96, **options), {"x": g.normal(96, 96, WIDTH)}
    assert count_steps(check(g, y, feeds), feeds) == 0


@pytest.mark.parametrize("isa", ["avx2", "avx512"])
def test_all_of_that_holds_elsewhere(isa):
    if isa not in report("doctor")["available_instruction_sets"]:
        pytest.skip(f"the processor lacks {isa}")
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not elsewhere"]
    settings = {"SMALTI_ISA": isa, "SMALTI_DISABLE": "adders"}
    subprocess.run(command, env=os.environ | settings, check=True)
