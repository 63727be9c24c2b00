"""What a benchmark runs a network on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

INPUT, OUTPUT = "input", "output"


@dataclass(frozen=True)
class Workload:
    """A network, as bench.networks names it, and the input that it is timed on."""

    network: str
    sample: tuple[int, ...] = (3, 224, 224)
    batch: int = 1
    # Whether ONNX Runtime's transformer optimiser knows its form of attention.
    like_bert: bool = False

    @property
    def takes_images(self) -> bool:
        return len(self.sample) == 3

    def input(self, batch: int | None = None) -> NDArray[np.float32]:
        shape = (batch or self.batch, *self.sample)
        return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
