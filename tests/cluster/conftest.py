import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from support.jobs import classifier, images, write

ROWS = 1200


@dataclass
class Job:
    """It takes long enough for a worker to be killed in the middle."""

    model: Path
    dataset: Path
    recipe: str
    # From one machine.
    expected: pa.Table


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    folder, recipe = tmp_path_factory.mktemp("job"), json.dumps({"size": 96})
    model = classifier(folder / "model.onnx", side=96, channels=64)
    cells = [*images(48), b"damaged", None] * (ROWS // 50)
    dataset = write(folder / "in.parquet", {"id": range(ROWS), "image": cells}, row_group_size=333)
    smalti.predict(model, dataset, folder / "whole.parquet", preprocess=recipe)
    return Job(model, dataset, recipe, pq.read_table(folder / "whole.parquet"))
