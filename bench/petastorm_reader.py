"""Runs in Petastorm's environment: URL POOL WORKERS. For each line of input, it reads the dataset
once and prints a sum of its pixels."""

import contextlib
import sys
import time

from petastorm import make_reader

if __name__ == "__main__":
    url, pool, workers = sys.argv[1:]
    for _ in sys.stdin:
        with (
            contextlib.redirect_stdout(None),  # It prints as it closes.
            make_reader(url, reader_pool_type=pool, workers_count=int(workers)) as reader,
        ):
            # Asked for a row before it has handed out its work, it may end the epoch empty.
            time.sleep(0.05)
            total = sum(int(row.frame[-1, -1, 0]) for row in reader)
        assert total > 0, "Petastorm read nothing"
        print(total, flush=True)
