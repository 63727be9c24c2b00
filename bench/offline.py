"""Importing this keeps the peers from reporting their use, as by default they do.

The benchmark and the tests both import it before any peer.
"""

import os
import sys

os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    RAY_USAGE_STATS_ENABLED="0",
)

# OpenVINO's converter sends an event as it is imported. The runtime works without it.
for _module in ("openvino.tools.ovc", "openvino_telemetry"):
    sys.modules[_module] = None  # type: ignore[assignment]
