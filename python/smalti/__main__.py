"""The `smalti` command."""

import os
import signal
import sys


def main() -> int:
    # Python would only note a Ctrl-C, and raise it once the command had returned.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from smalti._native import data

    return data.main([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
