"""Checkpoints with seeded weights."""

import json

import numpy as np
from safetensors.numpy import save_file
from support.pictures import encode, picture

SIZES = [(90, 70), (61, 133), (64, 64)]


def photos(folder, sizes=SIZES):
    """Writes the pictures in the order of their names, and returns them."""
    folder.mkdir()
    pictures = [picture(*size) for size in sizes]
    for number, image in enumerate(pictures):
        (folder / f"{number}.png").write_bytes(encode(image, "PNG"))
    return pictures


def seeded(model):
    """Libraries start many weights at 0 or 1, which would hide a layer that is left out."""
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if not tensor.is_floating_point():
                continue
            is_factor = name.endswith(("running_var", "gamma", "lambda1", "layer_scale_parameter"))
            if is_factor or (tensor.ndim == 1 and name.endswith("weight")):
                tensor.uniform_(0.6, 1.1)
            elif tensor.ndim > 1 and name.endswith("weight") and "position" not in name:
                tensor.normal_(0, tensor[0].numel() ** -0.5)
            else:
                tensor.normal_(0, 0.2)
    return model.eval()


def assert_near(actual, expected, note=""):
    expected = np.asarray(expected)
    assert np.ptp(expected) > 0
    bound = 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=note, strict=True)


def tiny_vit():
    """The config and the weights of a classifier, as transformers would save them."""
    rng = np.random.default_rng(0)
    shapes = {
        "vit.embeddings.cls_token": (1, 1, 4),
        "vit.embeddings.position_embeddings": (1, 5, 4),
    }
    block = "vit.encoder.layer.0"
    layers = {"vit.embeddings.patch_embeddings.projection": (4, 3, 4, 4), "classifier": (3, 4)}
    layers |= {f"{block}.attention.attention.{name}": (4, 4) for name in ("query", "key", "value")}
    layers |= {f"{block}.{n}.dense": (4, 4) for n in ("attention.output", "intermediate", "output")}
    layers |= {f"{block}.layernorm_{name}": (4,) for name in ("before", "after")}
    for name, shape in (layers | {"vit.layernorm": (4,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    config = {
        "model_type": "vit",
        "architectures": ["ViTForImageClassification"],
        "image_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "id2label": {"0": "ant", "1": "=bee", "2": "cat, house"},
    }
    return config, {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def save_checkpoint(folder, config, weights):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text('{"do_resize": true, "size": 8}')
    if weights:
        save_file(weights, folder / "model.safetensors")
    return folder
