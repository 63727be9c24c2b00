import re

import numpy as np
import onnx
import pytest
import smalti


@pytest.mark.heavy
def test_converted_resnet_matches_timm(run_example, tmp_path):
    import timm
    import torch

    run_example("convert_resnet.py", "timm/resnet18.a1_in1k", tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)

    x = np.random.default_rng(0).standard_normal((2, 3, 224, 224), dtype=np.float32)
    with torch.no_grad():
        reference = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        expected = reference(torch.from_numpy(x)).numpy()
    logits = smalti.load(tmp_path / "model.onnx").run({"image": x})["logits"]
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.heavy
def test_demo_recognises_its_photos_and_can_run_again(run_example, tmp_path):
    for _ in range(2):
        printed = run_example("demo.py", "--folder", tmp_path).stdout
        assert "$ smalti predict resnet18.onnx photos.parquet -o predictions.parquet" in printed
        assert re.search(r"^chelsea.png +(tabby|tiger cat|Egyptian cat)", printed, re.M)
        assert re.search(r"^coffee.png +(espresso|cup)", printed, re.M)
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
    assert re.search(r"^coffee.png +red ", printed, re.M)
