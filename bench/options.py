"""What the command line asks of the suites."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch

from bench.harness import Pace


@dataclass(frozen=True)
class Options:
    # The CPU counts for suites that compare several. The others use the largest.
    threads: list[int]
    only: list[str]
    peers: list[str]
    turns: int | None
    # The least work that shows a suite to run. Its figures mean little.
    smoke: bool

    @property
    def cpus(self) -> int:
        return max(self.threads)

    def chosen(self, workloads: Iterable[str]) -> Iterator[str]:
        """The workloads that the filters let through, announcing each."""
        for name in workloads:
            parts = [name, *name.split("/")]
            if not self.only or any(fnmatch(p, glob) for p in parts for glob in self.only):
                print(f"  {name}", file=sys.stderr, flush=True)
                yield name

    def size(self, full: int, smoke: int) -> int:
        return smoke if self.smoke else full

    def pace(self, turns: int, turn_seconds: float = 0, warm_up_runs: int = 0) -> Pace:
        if self.smoke:
            return Pace(turns=1)
        return Pace(self.turns or turns, turn_seconds, warm_up_runs)
