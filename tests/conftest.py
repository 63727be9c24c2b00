import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.isolated import can_isolate

# PyTorch loads Triton if it can, whose copy of LLVM aborts a process that has TensorFlow's.
sys.modules["triton"] = None

# A shell starts background jobs with SIGINT ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


# In CI, a test may skip only for hardware that is absent, or a model that the hub refuses that day.
GOOD_EXCUSES = r"no GPU|no nvcc|processor lacks|MXNet does not run|Hugging Face did not serve"


def has_test_data():
    return Path(os.environ.get("SMALTI_TEST_DATA") or __file__).is_dir()


def pytest_collection_modifyitems(config, items):
    """CI selects no test for which the machine lacks the outside files, or a namespace."""

    def is_possible(item):
        if "test_data" in item.fixturenames and not has_test_data():
            return False
        return not item.get_closest_marker("isolated") or can_isolate()

    if os.environ.get("CI"):
        config.hook.pytest_deselected(items=[item for item in items if not is_possible(item)])
        items[:] = filter(is_possible, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("CI") and not re.search(GOOD_EXCUSES, report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"CI allows no such skip. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def test_data():
    """The folder of real files that the project does not ship."""
    if not has_test_data():
        pytest.skip("SMALTI_TEST_DATA does not name the folder of outside test files")
    return Path(os.environ["SMALTI_TEST_DATA"])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)
