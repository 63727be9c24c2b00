import pytest

from bench import mxnet_peer
from bench.harness import new_process


@pytest.fixture(scope="module")
def mxnet_outputs():
    """Runs a symbol and its weights through real MXNet's predict API, in another process."""
    if not mxnet_peer.IS_AVAILABLE:
        pytest.skip("MXNet does not run on this machine")
    with new_process(1) as process:
        yield lambda *arguments: process.submit(mxnet_peer.reference_outputs, *arguments).result()
