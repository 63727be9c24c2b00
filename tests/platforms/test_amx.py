"""The code for AMX, on a processor without one. Each instruction is a signal, so few tests run."""

import os
import subprocess
import sys

import pytest
from support.platforms import ROOT, output_of

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    library = tmp_path_factory.mktemp("amx") / "amx.so"
    facts = output_of("smalti", "doctor")
    if "avx512" not in facts or "with vnni" not in facts:
        pytest.skip("the processor lacks the AVX-512 and VNNI that the emulation needs, or has AMX")
    source = ROOT / "tests/platforms/amx_emulation.c"
    subprocess.run(["cc", "-O3", "-mavx2", "-shared", "-fPIC", source, "-o", library], check=True)
    variables = {"LD_PRELOAD": os.fspath(library)}
    if "amx" not in output_of("smalti", "doctor", variables=variables):
        pytest.skip("the processor lacks a way to make CPUID fault")
    return variables


def test_the_kernels_match_their_references(emulated):
    cases = "--gtest_filter=*LowPrecision*avx512:*Head*avx512"
    assert "OK ]" in output_of(ROOT / "build/dev/bin/kernels_test", cases, variables=emulated)


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("passes/test_attention_precision.py", "near_float32"),
        ("predict/test_precision.py", "evened_out"),
        ("ops/test_quantized_models.py", "run_in_integers and QDQ-all"),
    ],
)
def test_models_pass_their_tests(file, words, emulated):
    command = [sys.executable, "-m", "pytest", "-p", "no:faulthandler", ROOT / "tests" / file]
    output_of(*command, "-k", words, variables=emulated)
