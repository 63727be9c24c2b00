"""The `smalti` command."""

import os
import signal
import sys
from pathlib import Path


def main() -> int:
    # Python would only note a Ctrl-C, and raise it once the command had returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.argv[1:2] == ["run"]:
        from smalti.compat._run import run

        return run(sys.argv[2:])
    if sys.argv[1:2] == ["studio"]:
        from smalti._studio.command import studio

        return studio(sys.argv[2:])
    from smalti import _data as data
    from smalti._hub import locate, tokenize

    def locate_as_typed(path: Path) -> str | os.PathLike[str]:
        # A Path has lost the "./" that says that it is no name, and a URI's second slash.
        return locate(next(word for word in sys.argv[1:] if Path(word) == path))

    return data.main([os.fsencode(word) for word in sys.argv[1:]], locate_as_typed, tokenize)


if __name__ == "__main__":
    sys.exit(main())
