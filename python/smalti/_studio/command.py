"""The command's arguments, and its life until Ctrl-C."""

import argparse
import contextlib
import importlib.util
import os
import signal
import sys
import tempfile
import webbrowser
from pathlib import Path

from smalti._engine import Error


def _parsed(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "smalti studio", description="Make a photomosaic on a local page, with a live preview."
    )
    parser.add_argument("tiles", metavar="TILES", help="any dataset of photos, or a saved library")
    parser.add_argument("target", metavar="TARGET", nargs="?", help="the photo to start with")
    parser.add_argument("--port", type=int, default=0, help="on loopback; by default a free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    arguments = parser.parse_args(words)
    if not 0 <= arguments.port < 1 << 16:
        parser.error("--port: expected 0 to 65535")
    return arguments


def studio(words: list[str]) -> int:
    arguments = _parsed(words)
    if importlib.util.find_spec("flask") is None:
        print("smalti: the studio needs Flask: pip install 'smalti[studio]'", file=sys.stderr)
        return 1
    from smalti._studio.server import listen
    from smalti._studio.session import Session

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)  # so that the folder is removed
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as folder:
        try:
            target = arguments.target and Path(arguments.target).read_bytes()
            session = Session(arguments.tiles, Path(folder))
            if arguments.target:
                session.set_target(arguments.target, target)
            server, address = listen(session, arguments.port)
        except (Error, OSError) as error:
            name = getattr(error, "filename", None)
            reason = f"cannot open {name}: {os.strerror(error.args[0])}" if name else error
            print(f"smalti: {reason}", file=sys.stderr)
            return 1
        print(address, flush=True)
        print("The studio is open at that address. Ctrl-C closes it.", file=sys.stderr)
        if not arguments.no_browser:
            # By way of a private file, as other users can read a program's arguments.
            (start := Path(folder, "start.html")).write_text(
                f'<meta http-equiv="refresh" content="0;url={address}">'
            )
            webbrowser.open(start.as_uri())
        server.serve_forever()
        session.cancel()
    return 0
