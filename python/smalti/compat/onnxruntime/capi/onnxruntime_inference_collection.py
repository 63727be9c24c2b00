from smalti.compat.onnxruntime import *  # noqa: F403
