"""Settings. Those that tune ONNX Runtime's insides are kept, and change nothing."""

from dataclasses import dataclass, field
from enum import IntEnum

from smalti._engine import InvalidInputError


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    # Smalti's own, as for `smalti.load`.
    op_threads: dict[str, int] = field(default_factory=dict)

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """The key "smalti.op_threads" takes such as "Conv=0,*=1", and ONNX Runtime ignores it."""
        if key == "smalti.op_threads":
            pairs = [one.rpartition("=") for one in value.split(",")]
            if not all(name.strip() and count.strip().isdecimal() for name, _, count in pairs):
                raise InvalidInputError(f'{key} must be such as "Conv=0,*=1", but is {value!r}')
            self.op_threads = {name.strip(): int(count) for name, _, count in pairs}
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise InvalidInputError(f"the options have no entry {key!r}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Every plan is made for concrete sizes anyway."""


@dataclass(slots=True)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    terminate: bool = False

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """None has an effect."""
