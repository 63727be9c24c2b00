"""`smalti run`: a program, unedited, with Smalti's stand-ins under the names of the real packages.

The folder stand_ins/ goes first on PYTHONPATH, which child processes inherit. Each module there
calls `stand_in`, so nothing is loaded until the program asks for it.
"""

import importlib
import importlib.util
import os
import signal
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

USAGE = """usage: smalti run SCRIPT.py | -m MODULE | COMMAND [ARGUMENT...]

Runs a program with Smalti as onnxruntime and petastorm, in its child processes too."""


def run(words: list[str]) -> int:
    """Becomes the program, so signals and the exit status are its own. Returns if it cannot."""
    words = words[1:] if words[:1] == ["--"] else words
    if not words or words[0] in ("-h", "--help"):
        print(USAGE, file=sys.stdout if words else sys.stderr)
        return 0 if words else 2
    if words[0].startswith("-") or words[0].endswith(".py"):
        words = [sys.executable, *words]
    folders = [str(Path(__file__).with_name("stand_ins")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(words[0], words)
    except OSError as error:
        print(f"smalti: cannot run {words[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


def stand_in(package: str) -> None:
    sys.meta_path.insert(0, _Aliases(package))
    sys.modules[package] = importlib.import_module(f"smalti.compat.{package}")


class _Aliases:
    """Gives a package's modules as the very ones of smalti.compat, so no class exists twice."""

    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        found = importlib.util.find_spec(f"smalti.compat.{name}")
        return found and ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"smalti.compat.{module.__name__}")
