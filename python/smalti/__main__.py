"""The `smalti` command."""

import sys

from smalti._native import data


def main() -> int:
    return data.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
