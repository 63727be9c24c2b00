from smalti.compat.onnxruntime import *  # noqa: F403
from smalti.compat.onnxruntime._errors import *  # noqa: F403
