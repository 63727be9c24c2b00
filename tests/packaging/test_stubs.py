"""The hand-written stubs describe the extension modules as they are."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from smalti import _data as data
from smalti import _engine

ROOT = Path(__file__).parents[2]
MODULES = pytest.mark.parametrize("module", [_engine, data], ids=["engine", "data"])

# stubtest says these of everything that nanobind makes, whatever the stub has.
OF_NANOBIND = re.compile(
    r"metaclass differs|is a disjoint base|is not a function|staticmethod but runtime is not"
    r"|\.__nb_\w+ |\.__init__ is inconsistent, stub does not have \*args"
)


@pytest.mark.heavy
@MODULES
def test_stub_has_the_names_of_its_module(module):
    options = ["--concise", "--mypy-config-file=pyproject.toml"]
    result = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", *options, module.__name__],
        cwd=ROOT,
        env=os.environ | {"MYPYPATH": "python"},
        capture_output=True,
        text=True,
    )
    assert result.stderr == ""
    assert [line for line in result.stdout.splitlines() if not OF_NANOBIND.search(line)] == []


def functions(stub, runtime):
    """Pairs each function in a stub with nanobind's own text for its first overload."""
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            yield from functions(node, getattr(runtime, node.name))
        elif isinstance(node, ast.FunctionDef):
            signatures = getattr(getattr(runtime, node.name), "__nb_signature__", None)
            if signatures:
                yield node, signatures[0][0]


@MODULES
def test_stub_functions_take_as_many_arguments_as_the_real_ones(module):
    """stubtest cannot see the signatures of nanobind's functions."""
    stub = ROOT / "python" / f"{module.__name__.replace('.', '/')}.pyi"
    pairs = list(functions(ast.parse(stub.read_text()), module))
    assert pairs
    for node, signature in pairs:
        declared = node.args.posonlyargs + node.args.args + node.args.kwonlyargs
        real = re.findall(r"(?:\(|, )(self\b|\w+(?=: ))", signature.split(" -> ")[0])
        assert len(declared) == len(real), signature
