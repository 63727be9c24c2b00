"""The `smalti` command."""

import os
import signal
import sys


def main() -> int:
    # Python would only note a Ctrl-C, and raise it once the command had returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from smalti._hub import locate, tokenize
    from smalti._native import data

    arguments = [os.fsencode(argument) for argument in sys.argv[1:]]

    def locate_as_typed(path: os.PathLike[str]) -> str | os.PathLike[str]:
        # A Path has lost the "./" that says that it is no name.
        return locate(os.fspath(path)) if os.fsencode(path) in arguments else path

    return data.main(arguments, locate_as_typed, tokenize)


if __name__ == "__main__":
    sys.exit(main())
