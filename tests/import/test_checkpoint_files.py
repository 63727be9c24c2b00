"""What a checkpoint's folder may hold, and how a name leads to one."""

import json
import struct

import numpy as np
import pytest
import smalti
from onnx.helper import make_node
from safetensors.numpy import save
from support.checkpoints import photos, save_checkpoint, tiny_vit
from support.jobs import report, run, save_model

CONFIG, WEIGHTS = tiny_vit()


def test_card_and_description(tmp_path):
    model = smalti.load(save_checkpoint(tmp_path, CONFIG, WEIGHTS))
    assert (model.card.task, model.card.labels) == ("classify", ["ant", "=bee", "cat, house"])
    assert (model.card.source, model.card.revision) == (str(tmp_path.resolve()), None)
    assert model.card.recipe.shape == (3, 8, 8)
    assert [value.shape for value in model.inputs + model.outputs] == [
        ("batch", 3, 8, 8),
        ("batch", 3),
        ("batch", 4),
    ]
    assert "vit.layernorm" in [value.name for value in model.values()]
    assert report("inspect", tmp_path)["card"]["architecture"] == "vit"


@pytest.mark.parametrize("name", WEIGHTS)
def test_any_missing_weight_is_an_error(name, tmp_path):
    save_checkpoint(tmp_path, CONFIG, {k: v for k, v in WEIGHTS.items() if k != name})
    with pytest.raises(smalti.InvalidInputError, match=r"the weight .* is missing"):
        smalti.load(tmp_path)


@pytest.mark.parametrize(
    ("config", "weights", "message"),
    [
        ({}, {"vit.extra": np.ones(1, np.float32)}, '"vit.extra" has no place'),
        ({}, {"classifier.bias": np.ones(4, np.float32)}, r'"classifier.bias": expected \[3\]'),
        ({}, {"classifier.bias": np.ones(3, np.int8)}, "but it is I8"),
        ({}, {"classifier.weight": None, "classifier.bias": None}, "the head are missing"),
        ({"num_hidden_layers": 2}, {}, r'"vit.encoder.layer.1.* is missing'),
        ({"hidden_act": "mish"}, {}, '"mish" is not supported'),
        ({"auto_map": {"AutoModel": "own.Model"}}, {}, "never run"),
        ({"quantization_config": {"bits": 4}}, {}, "quantization_config"),
        ({"model_type": "swin"}, {}, '"swin".*optimum-cli export onnx'),
    ],
)
def test_what_cannot_be_reproduced_is_refused(config, weights, message, tmp_path):
    stored = {name: value for name, value in (WEIGHTS | weights).items() if value is not None}
    with pytest.raises(smalti.Error, match=message):
        smalti.load(save_checkpoint(tmp_path, CONFIG | config, stored))


def with_header(text, data):
    return struct.pack("<Q", len(text)) + text.encode() + data


ENTRY = '"%s": {"dtype": "F32", "shape": [1], "data_offsets": [%d, %d]}'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (save(WEIGHTS)[:-1], "cut short"),
        (save(WEIGHTS) + b"1", "gap"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"PK\3\4" + b"\xff" * 20, "not in the safetensors format"),
        (with_header(f"{{{ENTRY % ('a', 0, 4)}, {ENTRY % ('a', 4, 8)}}}", bytes(8)), "gap"),
        (with_header(f"{{{ENTRY % ('a', 0, 4)}, {ENTRY % ('b', 2, 6)}}}", bytes(6)), "overlap"),
    ],
    ids=range(6),
)
def test_damaged_weights_are_explained(content, message, tmp_path):
    (save_checkpoint(tmp_path, CONFIG, None) / "model.safetensors").write_bytes(content)
    with pytest.raises(smalti.InvalidInputError, match=message):
        smalti.load(tmp_path)


def test_pickles_and_shards_elsewhere_are_never_read(tmp_path):
    folder = save_checkpoint(tmp_path / "model", CONFIG, None)
    (folder / "pytorch_model.bin").touch()
    with pytest.raises(smalti.UnsupportedError, match="Pickled weights"):
        smalti.load(folder)
    save_checkpoint(tmp_path, CONFIG, WEIGHTS)
    index = {"weight_map": dict.fromkeys(WEIGHTS, "../model.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(smalti.InvalidInputError, match="must lie beside"):
        smalti.load(folder)


def test_another_family_runs_from_its_onnx_file_with_its_card(tmp_path):
    folder = save_checkpoint(tmp_path / "model", CONFIG | {"model_type": "net"}, None)
    recipe = {"image_processor_type": "ViTImageProcessor", "size": 8}
    (folder / "preprocessor_config.json").write_text(json.dumps(recipe))
    nodes = [make_node("GlobalAveragePool", ["x"], ["m"]), make_node("Flatten", ["m"], ["logits"])]
    save_model(folder / "model.onnx", nodes, ["n", 3, 8, 8], {"logits": ["n", 3]})
    photos(tmp_path / "photos")
    [batch] = smalti.predict_batches(folder, tmp_path / "photos")
    assert sorted(batch["top_labels"][0]) == ["=bee", "ant", "cat, house"]


def test_names_come_from_the_hubs_cache_and_paths_win(tmp_path, monkeypatch):
    commit = "1" * 40
    repository = tmp_path / "cache/models--org--net"
    save_checkpoint(repository / "snapshots" / commit, CONFIG, WEIGHTS)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)

    for name in ("org/net", "org/net@main", f"org/net@{commit}"):
        card = report("inspect", name)["card"]
        assert (card["source"], card["revision"]) == ("org/net", commit)
    message = run("inspect", "org/nett", status=1).stderr
    assert "no file or folder org/nett, and the Hugging Face Hub" in message
    assert "Traceback" not in message
    for path in ("./org/net", "org/net.onnx", "cache/net"):
        assert "Hub" not in run("inspect", path, status=1).stderr
    save_checkpoint(tmp_path / "org/net", CONFIG, WEIGHTS)
    assert report("inspect", "org/net")["card"]["revision"] == ""
