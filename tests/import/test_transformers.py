"""Seeded checkpoints that transformers saves give its answers."""

import numpy as np
import pytest
import smalti
from support.checkpoints import assert_near, seeded

pytestmark = pytest.mark.heavy

ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VIT = ENCODER | {"intermediate_size": 48, "image_size": 64, "patch_size": 16}
DINO = ENCODER | {"image_size": 96, "patch_size": 16}
CONVNEXT = {"hidden_sizes": [8, 16, 16, 24], "depths": [1, 1, 2, 1]}
RESNET = CONVNEXT | {"embedding_size": 8}
TEXT = ENCODER | {"intermediate_size": 48, "vocab_size": 50, "max_position_embeddings": 8}
DETR = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "num_queries": 9, "num_labels": 4}
EFFICIENTNET = {"width_coefficient": 0.25, "depth_coefficient": 1.0, "hidden_dim": 320}
SEGFORMER = {"hidden_sizes": [8, 16, 20, 32], "decoder_hidden_size": 16, "num_labels": 5}


def first_token(outputs):
    return outputs.last_hidden_state[:, 0]


# The class, its config, and the field of its outputs that each of ours equals.
CASES = [
    ("ResNetForImageClassification", RESNET, {"logits": "logits"}),
    ("ResNetForImageClassification", RESNET | {"layer_type": "basic"}, {"logits": "logits"}),
    (
        "ResNetModel",
        RESNET | {"downsample_in_bottleneck": True, "downsample_in_first_stage": True},
        {"embedding": lambda outputs: outputs.pooler_output.flatten(1)},
    ),
    ("ConvNextModel", CONVNEXT, {"embedding": "pooler_output"}),
    ("ConvNextV2ForImageClassification", CONVNEXT, {"logits": "logits"}),
    (
        "ViTModel",
        VIT | {"qkv_bias": False},
        {"embedding": first_token, "pooler_output": "pooler_output"},
    ),
    ("ViTForImageClassification", VIT | {"hidden_act": "gelu_new"}, {"logits": "logits"}),
    ("DeiTForImageClassification", VIT, {"logits": "logits"}),
    ("DeiTForImageClassificationWithTeacher", VIT, {"logits": "logits"}),
    ("Dinov2Model", DINO | {"use_swiglu_ffn": True}, {"embedding": "pooler_output"}),
    ("Dinov2ForImageClassification", DINO | {"image_size": 32}, {"logits": "logits"}),
    ("Dinov2WithRegistersForImageClassification", DINO, {"logits": "logits"}),
    ("Dinov2WithRegistersModel", DINO | {"image_size": 48}, {"embedding": "pooler_output"}),
    ("CLIPVisionModelWithProjection", VIT, {"embedding": "image_embeds"}),
    ("CLIPVisionModel", VIT, {"embedding": "pooler_output"}),
    ("SiglipVisionModel", VIT, {"embedding": "pooler_output"}),
    ("CLIPForImageClassification", {"vision_config": VIT}, {"logits": "logits"}),
    ("SiglipForImageClassification", {"vision_config": VIT}, {"logits": "logits"}),
    ("MobileNetV2ForImageClassification", {"depth_multiplier": 0.35}, {"logits": "logits"}),
    (
        "MobileNetV2Model",
        {"depth_multiplier": 0.35, "tf_padding": False, "first_layer_is_expansion": False},
        {"embedding": "pooler_output"},
    ),
    ("EfficientNetForImageClassification", EFFICIENTNET, {"logits": "logits"}),
    (
        "EfficientNetModel",
        EFFICIENTNET | {"depth_coefficient": 1.1, "depthwise_padding": [5, 8]},
        {"embedding": "pooler_output"},
    ),
    (
        "DetrForObjectDetection",
        DETR | {"backbone_config": RESNET | {"model_type": "resnet", "out_features": ["stage4"]}},
        {"logits": "logits", "pred_boxes": "pred_boxes"},
    ),
    ("SegformerForSemanticSegmentation", SEGFORMER, {"logits": "logits"}),
    ("SegformerForImageClassification", SEGFORMER, {"logits": "logits"}),
]


def built(name, config):
    import transformers

    kind = getattr(transformers, name)
    return seeded(kind(kind.config_class(**config)))


@pytest.mark.parametrize(("name", "config", "fields"), CASES, ids=[case[0] for case in CASES])
def test_family_equals_transformers(name, config, fields, tmp_path):
    import torch

    reference = built(name, config)
    reference.save_pretrained(tmp_path)
    model = smalti.load(tmp_path)
    shape = (2, 3, 64, 64) if model.inputs[0].shape[2] == 64 else (2, 3, 64, 97)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    with torch.no_grad():
        expected = reference(torch.from_numpy(x))
    outputs = model.run({"pixel_values": x})
    for ours, theirs in fields.items():
        assert_near(outputs[ours], theirs(expected) if callable(theirs) else expected[theirs], ours)


@pytest.mark.parametrize(("name", "end"), [("CLIPModel", 7), ("CLIPModel", 2), ("SiglipModel", 7)])
def test_both_towers_equal_transformers(name, end, tmp_path):
    import torch

    reference = built(name, {"vision_config": VIT, "text_config": TEXT | {"eos_token_id": end}})
    reference.save_pretrained(tmp_path)
    x = np.random.default_rng(0).standard_normal((2, 3, 64, 64), np.float32)
    ids = np.array([[3, 9, 40, 7, 1, 7, 1, 1], [3, 30, 4, 5, 6, 8, 9, 7]])
    with torch.no_grad():
        expected = reference(pixel_values=torch.from_numpy(x), input_ids=torch.from_numpy(ids))
    [images] = smalti.load(tmp_path).run({"pixel_values": x}).values()
    tower = smalti.load(tmp_path, outputs=["text_embedding", "text_scale_and_bias"])
    texts, [(scale, bias), _] = tower.run({"input_ids": ids}).values()
    images, texts = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (images, texts))
    assert_near(texts, expected.text_embeds)
    assert_near(images @ texts.T * scale + bias, expected.logits_per_image)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_weights_in_shards_are_widened(dtype, tmp_path):
    import torch

    reference = built("ViTForImageClassification", VIT).to(getattr(torch, dtype))
    reference.save_pretrained(tmp_path, max_shard_size="30KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    x = np.random.default_rng(0).standard_normal((1, 3, 64, 64), np.float32)
    with torch.no_grad():
        expected = reference.float()(torch.from_numpy(x)).logits
    assert_near(smalti.load(tmp_path).run({"pixel_values": x})["logits"], expected)
