import re

import onnx
import pytest
import smalti
from support.hub import needs_hub


@pytest.mark.heavy
def test_demo_recognises_its_photos_and_can_run_again(run_example, tmp_path):
    with needs_hub():
        smalti.load("timm/resnet18.a1_in1k")
    for _ in range(2):
        printed = run_example("demo.py", "--folder", tmp_path).stdout
        assert "$ smalti predict timm/resnet18.a1_in1k photos/" in printed
        assert re.search(r'chelsea.png.*labels":\["(tabby|tiger cat|Egyptian cat)', printed)
        assert re.search(r'coffee.png.*labels":\["(espresso|cup)', printed)
        assert "decode" in printed


def test_demo_without_the_hub_asks_for_a_model_and_takes_one(run_example, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    folder = ["--folder", tmp_path / "demo"]
    assert "--model FILE" in run_example("demo.py", *folder, status=1, **offline).stderr

    text = """
        <ir_version: 8, opset_import: ["": 17]>
        colours (float[batch, 3, 224, 224] image) => (float[batch, 6] scores) {
            pooled = GlobalAveragePool(image)
            mean = Flatten(pooled)
            half = Constant<value = float {0.5}>()
            halved = Mul(mean, half)
            scores = Concat<axis = 1>(mean, halved)
        }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "own.onnx")
    (tmp_path / "own.txt").write_text("red\ngreen\nblue\nreddish\ngreenish\nbluish\n")
    own = ["--model", tmp_path / "own.onnx", "--labels", tmp_path / "own.txt"]
    printed = run_example("demo.py", *folder, *own, **offline).stdout
    assert re.search(r'coffee.png.*labels":\["red"', printed)
