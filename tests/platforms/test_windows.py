"""What the Windows build installs is all that a user of another compiler needs."""

import re

import pytest
from support.platforms import ROOT, WINDOWS, call, marks_for, output_of

pytestmark = marks_for("windows", WINDOWS)


@pytest.fixture
def prefix(tmp_path):
    output_of("cmake", "--install", WINDOWS, "--prefix", tmp_path)
    return tmp_path


def test_the_dll_exports_only_c_and_needs_only_the_system(prefix):
    tables = output_of("llvm-readobj-14", "--coff-exports", prefix / "bin/smalti.dll")
    headers = "".join(path.read_text() for path in prefix.glob("include/*/*.h"))
    declared = re.findall(r"\b((?:smalti_|MX)\w+)\([\w\s)]", headers)
    assert set(re.findall(r"Name: (\w+)", tables)) == set(declared)

    imports = output_of("llvm-readobj-14", "--coff-imports", prefix / "bin/smalti.dll")
    needed = {name.lower() for name in re.findall(r"Name: (\S+)", imports)}
    assert needed == {"kernel32.dll", "msvcrt.dll", "api-ms-win-core-synch-l1-2-0.dll"}


def test_it_links_by_microsofts_conventions(prefix):
    source, program = ROOT / "tests/platforms/without_runtime.c", prefix / "bin/user.exe"
    target = ["--target=x86_64-pc-windows-msvc", "-ffreestanding", f"-I{prefix}/include"]
    output_of("clang-14", *target, "-c", source, "-o", prefix / "user.obj")
    link = ["/entry:start", "/subsystem:console", "/nodefaultlib", f"/out:{program}"]
    output_of("lld-link-14", *link, "user.obj", "lib/smalti.lib", cwd=prefix)
    assert call("wine", program, timeout=100).returncode == 42
