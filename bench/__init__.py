"""Times Smalti beside its peers. `./dev bench --help` lists the suites."""

from bench import offline  # noqa: F401
