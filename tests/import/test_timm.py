"""Seeded checkpoints that timm saves give its answers. SMALTI_TIMM=all tries every name."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import smalti
from support.checkpoints import assert_near, seeded
from support.jobs import run
from support.pictures import assert_same_bits, picture

pytestmark = pytest.mark.heavy

TABLE = Path(__file__).parents[2] / "src/import/checkpoint/timm_architectures.inc"
FAMILIES = dict(re.findall(r'^\{"(\w+)", (\w+)', TABLE.read_text(), re.M))
SOME = """resnet18 resnetrs50 seresnext26t_32x4d ecaresnet26t mobilenetv2_050 mobilenetv3_small_100
    tf_efficientnetv2_b0 convnext_atto_ols convnextv2_atto vit_tiny_patch16_224
    deit_tiny_distilled_patch16_224 vit_small_patch14_reg4_dinov2 vit_base_patch16_siglip_224
    vit_base_patch32_clip_quickgelu_224 vit_wee_patch16_reg1_gap_256"""
# Fewer blocks and pixels try the same layers sooner.
SMALLER = {
    "vit": {"depth": 2, "img_size": 64},
    "convnext": {"depths": (1, 2, 1, 1)},
    "resnet": {"layers": (2, 1, 1, 1)},
}


def saved(name, folder, **arguments):
    import timm

    model = seeded(timm.create_model(name, **arguments))
    timm.models._hub.save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    return model


@pytest.mark.parametrize("name", FAMILIES if os.environ.get("SMALTI_TIMM") else SOME.split())
def test_architecture_equals_timms(name, tmp_path):
    import torch

    reference = saved(name, tmp_path, num_classes=7, **SMALLER.get(FAMILIES[name], {}))
    shape = (2, 3, *(reference.patch_embed.img_size if FAMILIES[name] == "vit" else (70, 65)))
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    outputs = smalti.load(tmp_path).run({"pixel_values": x})
    (tmp_path / "model.safetensors").unlink()
    with torch.no_grad():
        features = reference.forward_features(torch.from_numpy(x))
        assert_near(outputs["logits"], reference.forward_head(features))
        assert_near(outputs["embedding"], reference.forward_head(features, pre_logits=True))


def test_the_table_covers_550_pretrained_names():
    import timm

    assert sum(name.split(".")[0] in FAMILIES for name in timm.list_pretrained()) >= 550


def test_each_recipe_is_timms_bit_for_bit():
    import timm

    seen = set()
    for name in timm.list_pretrained():
        if name.split(".")[0] not in FAMILIES:
            continue
        card = timm.get_pretrained_cfg(name).to_dict()
        options = timm.data.resolve_data_config(pretrained_cfg=card)
        if (key := json.dumps(options)) in seen:
            continue
        seen.add(key)
        recipe = smalti.Preprocess({"architecture": name, "pretrained_cfg": json.loads(key)})
        image = picture(150, 97)
        assert_same_bits(recipe(image)[0], timm.data.create_transform(**options)(image), name)
    assert len(seen) > 50


def test_what_timm_would_build_otherwise_is_refused(tmp_path):
    from safetensors.numpy import load_file, save_file

    saved("resnet10t", tmp_path, output_stride=16)
    with pytest.raises(smalti.UnsupportedError, match=r"model_args\.output_stride"):
        smalti.load(tmp_path)
    saved("resnet10t", tmp_path, global_pool="max")
    with pytest.raises(smalti.InvalidInputError, match="global_pool"):
        smalti.load(tmp_path)
    saved("lcnet_035", tmp_path)
    with pytest.raises(smalti.UnsupportedError, match=r'"lcnet_035".*optimum-cli export'):
        smalti.load(tmp_path)

    saved("mobilenetv3_small_050", tmp_path)
    assert smalti.load(tmp_path).card.labels[0] == "tench, Tinca tinca"
    weights = load_file(tmp_path / "model.safetensors")
    kept = {name: weight for name, weight in weights.items() if "blocks.3.1." not in name}
    save_file(kept, tmp_path / "model.safetensors")
    with pytest.raises(smalti.InvalidInputError, match="but the checkpoint has"):
        smalti.load(tmp_path)


def test_timing_takes_its_shape_from_the_recipe(tmp_path):
    saved("resnet10t", tmp_path)
    assert "float32[1,3,176,176]" in run("bench", tmp_path, "--runs", 1).stdout
