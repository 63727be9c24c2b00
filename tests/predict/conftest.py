import pytest
from support.jobs import classifier, images, write


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "model.onnx")


@pytest.fixture
def dataset(tmp_path):
    return write(tmp_path / "in.parquet", {"id": range(11), "image": images(11)}, row_group_size=4)
