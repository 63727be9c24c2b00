"""Rewrites the table of what timm's names for architectures stand for.

    ./dev run python tools/timm_table.py

A checkpoint of timm's gives only a name, and its weights give only shapes. The rest is read here
from the models that timm builds. One with a layer that its family lacks is left out, and so is
refused by name. `pytest tests/import/test_timm.py` with SMALTI_TIMM=all then checks each row.
"""

import json
from pathlib import Path
from typing import Any

import timm
import torch

TABLE = Path(__file__).parent.parent / "src/import/checkpoint/timm_architectures.inc"
Facts = dict[str, Any]

ACTIVATIONS = {
    "ReLU": "relu",
    "ReLU6": "relu6",
    "GELU": "gelu",
    "GELUTanh": "gelu_pytorch_tanh",
    "QuickGELU": "quick_gelu",
    "SiLU": "silu",
    "Hardswish": "hardswish",
    "Hardsigmoid": "hardsigmoid",
    "Sigmoid": "sigmoid",
}
COMMON = """Sequential Identity Dropout DropPath Flatten Linear Conv2d SelectAdaptivePool2d
    AdaptiveAvgPool2d"""
LAYERS = {
    "resnet": """ResNet BasicBlock Bottleneck BatchNorm2d MaxPool2d AvgPool2d SEModule EcaModule
        Conv1d""",
    "efficientnet": """EfficientNet MobileNetV3 Conv2dSame BatchNormAct2d DepthwiseSeparableConv
        InvertedResidual EdgeResidual ConvBnAct SqueezeExcite""",
    "convnext": """ConvNeXt ConvNeXtStage ConvNeXtBlock LayerNorm LayerNorm2d Mlp GlobalResponseNorm
        GlobalResponseNormMlp NormMlpClassifierHead""",
    "vit": """VisionTransformer VisionTransformerDistilled PatchEmbed Block Attention LayerNorm
        LayerScale Mlp GluMlp AttentionPoolLatent""",
}
MODULES = {"resnet": "resnet", "efficientnet": "efficientnet", "mobilenetv3": "efficientnet"}
MODULES |= {"hardcorenas": "efficientnet", "convnext": "convnext"}
MODULES |= {"vision_transformer": "vit", "deit": "vit"}


def only(values: Any, otherwise: Any = None) -> Any:
    """The one value that all share."""
    (value,) = set(values) or [otherwise]
    return value


def act(layer: Any) -> str:
    return ACTIVATIONS[type(layer).__name__]


def resnet(model: Any) -> Facts:
    stages = [model.layer1, model.layer2, model.layer3, model.layer4]
    assert not any(isinstance(getattr(b, "aa", 0), torch.nn.AvgPool2d) for s in stages for b in s)
    return {"hidden_act": act(model.act1), "depths": [len(stage) for stage in stages]}


def stride_of(block: Any) -> int:
    return max(int(m.stride[0]) for m in block.modules() if isinstance(m, torch.nn.Conv2d))


def could_skip(block: Any) -> bool:
    convs = [m for m in block.modules() if isinstance(m, torch.nn.Conv2d)]
    return stride_of(block) == 1 and bool(convs[0].in_channels == convs[-1].out_channels)


def efficientnet(model: Any) -> Facts:
    stages = list(model.blocks)
    blocks = [block for stage in stages for block in stage]
    assert all(stride_of(block) == 1 for stage in stages for block in stage[1:])
    assert all(getattr(block, "conv_s2d", None) is None for block in blocks)
    last_norms = [getattr(block, "bn3", getattr(block, "bn2", None)) for block in blocks]
    assert all(isinstance(norm.act, torch.nn.Identity) for norm in last_norms if norm)
    excitations = [[b.se for b in s if hasattr(getattr(b, "se", 0), "gate")] for s in stages]
    head = model.bn2.act if hasattr(model, "bn2") else model.act2
    return {
        "hidden_act": only([act(model.bn1.act), act(head)]),
        "batch_norm_eps": model.bn1.eps,
        "tf_padding": type(model.conv_stem).__name__ == "Conv2dSame",
        "head_bias": model.conv_head.bias is not None,
        "strides": [stride_of(stage[0]) for stage in stages],
        "skips": [only((bool(b.has_skip) for b in s if could_skip(b)), True) for s in stages],
        "activations": [only(act(block.bn1.act) for block in stage) for stage in stages],
        "squeeze_activations": [only((act(se.act1) for se in s), "") for s in excitations],
        "gate": only((act(se.gate) for stage in excitations for se in stage), ""),
    }


def convnext(model: Any) -> Facts:
    assert not any(type(layer).__name__ in ACTIVATIONS for layer in model.stem)
    block = model.stages[0].blocks[0]
    return {
        "hidden_act": act(block.mlp.act),
        "depths": [len(stage.blocks) for stage in model.stages],
        "block_norm_eps": block.norm.eps,
        "layer_norm_eps": block.norm.eps,
    }


def vit(model: Any) -> Facts:
    block = model.blocks[0]
    assert not model.pool_include_prefix
    absent = [block.attn.q_norm, block.attn.norm, model.patch_embed.norm]
    assert all(isinstance(norm, torch.nn.Identity) for norm in absent)
    assert any(isinstance(norm, torch.nn.LayerNorm) for norm in (model.norm, model.fc_norm))
    norms = [m for m in model.modules() if isinstance(m, torch.nn.LayerNorm)]
    facts = {
        "hidden_act": act(block.mlp.act),
        "layer_norm_eps": only(norm.eps for norm in norms),
        "num_heads": block.attn.num_heads,
        "qkv_bias": block.attn.qkv.bias is not None,
        "no_embed_class": model.no_embed_class,
        "global_pool": model.global_pool,
    }
    return facts | ({"pool_act": act(model.attn_pool.mlp.act)} if model.attn_pool else {})


def facts_of(name: str, family: str) -> Facts:
    with torch.device("meta"):
        model = timm.create_model(name, num_classes=0)
    known = {*ACTIVATIONS, *COMMON.split(), *LAYERS[family].split()}
    assert {type(layer).__name__ for layer in model.modules()} <= known
    weights = [key for key in model.state_dict() if not key.endswith("num_batches_tracked")]
    read = {"resnet": resnet, "efficientnet": efficientnet, "convnext": convnext, "vit": vit}
    return {"weights": len(weights), "global_pool": "avg"} | read[family](model)


def main() -> None:
    lines = [f"// Generated by tools/timm_table.py from timm {timm.__version__}.\n"]
    for module, family in MODULES.items():
        for name in timm.list_models(module=module):
            try:
                facts = json.dumps(facts_of(name, family), separators=(",", ":"))
            except (AssertionError, AttributeError, KeyError, ValueError):
                print(f"left out: {name}")
            else:
                lines.append(f'{{"{name}", {family}, R"({facts})"}},\n')
    TABLE.write_text("".join(lines))


if __name__ == "__main__":
    main()
