"""Each family and task on the device "cuda", against the CPU. test_cuda.py runs it."""

import importlib
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import smalti
import tokenizers
from PIL import Image
from support.checkpoints import assert_near, photos

timm_cases = importlib.import_module("import.test_timm")
cases = importlib.import_module("import.test_transformers")


def assert_both_agree(folder, feeds, **options):
    on_gpu, on_cpu = (smalti.load(folder, device=d, **options).run(feeds) for d in ("cuda", "cpu"))
    for name in on_cpu:
        assert_near(on_gpu[name], on_cpu[name], name)


def pixels_for(folder):
    sides = [side if isinstance(side, int) else 64 for side in smalti.load(folder).inputs[0].shape]
    return {"pixel_values": np.random.default_rng(0).standard_normal((2, 3, *sides[2:]), "f")}


@pytest.mark.parametrize(("name", "config"), [case[:2] for case in cases.CASES])
def test_family_of_transformers(name, config, tmp_path):
    cases.built(name, config).save_pretrained(tmp_path)
    assert_both_agree(tmp_path, pixels_for(tmp_path))


@pytest.mark.parametrize("name", timm_cases.SOME.split())
def test_family_of_timm(name, tmp_path):
    smaller = timm_cases.SMALLER.get(timm_cases.FAMILIES[name], {})
    timm_cases.saved(name, tmp_path, num_classes=7, **smaller)
    assert_both_agree(tmp_path, pixels_for(tmp_path))


@pytest.mark.parametrize(("name", "end"), [("CLIPModel", 7), ("CLIPModel", 2), ("SiglipModel", 7)])
def test_text_tower(name, end, tmp_path):
    config = {"vision_config": cases.VIT, "text_config": cases.TEXT | {"eos_token_id": end}}
    cases.built(name, config).save_pretrained(tmp_path)
    ids = np.array([[3, 9, 40, 7, 1, 7, 1, 1], [3, 30, 4, 5, 6, 8, 9, 7]])
    assert_both_agree(tmp_path, {"input_ids": ids}, outputs=["text_embedding"])


def with_words(folder):
    words = {word: number for number, word in enumerate(["?", "cat", "dog", "owl"], start=8)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words | {"<end>": 7}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A <end>", special_tokens=[("<end>", 7)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text("{}")


CONFIGS = {name: config for name, config, _ in cases.CASES}
CONFIGS["CLIPModel"] = {"vision_config": cases.VIT, "text_config": cases.TEXT | {"eos_token_id": 7}}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ResNetForImageClassification", {"task": "classify"}),
        ("Dinov2Model", {"task": "embed"}),
        ("CLIPModel", {"task": "zero-shot", "classes": ["cat", "dog", "owl"]}),
        ("DetrForObjectDetection", {"task": "detect", "threshold": 0.01}),
        ("SegformerForSemanticSegmentation", {"task": "segment"}),
    ],
)
def test_task(name, options, tmp_path):
    cases.built(name, CONFIGS[name]).save_pretrained(tmp_path)
    with_words(tmp_path)
    size = {"shortest_edge": 64, "longest_edge": 96} if "Detr" in name else 64
    recipe = {"do_resize": True, "size": size} | ({"crop_size": 64} if "CLIP" in name else {})
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(recipe))
    photos(tmp_path / "photos")

    def rows(device):
        output = tmp_path / f"{device}.parquet"
        smalti.predict(smalti.load(tmp_path, device=device), tmp_path / "photos", output, **options)
        return pq.read_table(output).to_pylist()

    for actual, expected in zip(rows("cuda"), rows("cpu"), strict=True):
        assert expected["error"] is None
        for column, value in expected.items():
            if column == "mask":
                one, other = (
                    np.asarray(Image.open(io.BytesIO(m))) for m in (actual[column], value)
                )
                assert np.mean(one != other) < 1e-3  # where two classes tie
            elif np.asarray(value).dtype.kind == "f":
                assert_near(np.asarray(actual[column]), value, column)
            else:
                assert actual[column] == value
