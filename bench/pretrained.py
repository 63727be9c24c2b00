"""Pretrained models from Hugging Face, exported unless they come as ONNX, and their inputs."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import TOLERANCE, Array
from bench.paths import cached

Feeds = dict[str, Array]


@dataclass(frozen=True)
class Pretrained:
    repository: str
    # Takes 0 for the inputs that are timed, and 1 for some of another shape.
    inputs: Callable[[int], Feeds]
    # Either the ONNX file that the repository holds, or how to export the model.
    file: str = ""
    transformers_class: str = "AutoModel"
    part: str = ""
    outputs: tuple[str, ...] = ("last_hidden_state",)
    dynamo: bool = False
    free_axes: dict[int, str] = field(default_factory=lambda: {0: "batch"})
    # For ONNX Runtime's transformer optimiser: the kind of model, its heads and its width.
    optimiser: tuple[str, int, int] | None = None
    tolerance: float = TOLERANCE


def _noise(name: str, *shapes: tuple[int, ...]) -> Callable[[int], Feeds]:
    return lambda i: {name: np.random.default_rng(i).standard_normal(shapes[i], np.float32)}


def _photos(*shapes: tuple[int, int, int]) -> Callable[[int], Feeds]:
    """Batches of a given size, height and width."""

    def inputs(index: int) -> Feeds:
        import skimage.data
        from PIL import Image

        batch, height, width = shapes[index]
        photos = [getattr(skimage.data, name)() for name in ("astronaut", "chelsea")[:batch]]
        pixels = np.stack([np.array(Image.fromarray(p).resize((width, height))) for p in photos])
        return {"pixel_values": (pixels.transpose(0, 3, 1, 2) / 57.6 - 2).astype(np.float32, "C")}

    return inputs


def padded_tokens(*lengths: int) -> Feeds:
    """A batch for BERT."""
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    tokens = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def phonemes(count: int) -> Feeds:
    """Letters between Piper's marks of padding. With no noise, its voice is repeatable."""
    letters = np.random.default_rng(0).integers(14, 39, count)
    tokens = np.array([[1, 0, *(token for letter in letters for token in (letter, 0)), 2]])
    scales = np.array([0, 1, 0], np.float32)
    return {"input": tokens, "input_lengths": np.array([tokens.size]), "scales": scales}


CLASSIFIER: dict[str, Any] = {
    "transformers_class": "AutoModelForImageClassification",
    "outputs": ("logits",),
}
IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

PRETRAINED = {
    "resnet-50": Pretrained(
        "microsoft/resnet-50", _photos((1, 224, 224), (2, 224, 224)), dynamo=True, **CLASSIFIER
    ),
    "vit": Pretrained(
        "google/vit-base-patch16-224",
        _photos((1, 224, 224), (2, 224, 224)),
        optimiser=("vit", 12, 768),
        **CLASSIFIER,
    ),
    "dinov2": Pretrained(
        "facebook/dinov2-small",
        _photos((1, 224, 224), (2, 154, 196)),
        free_axes=IMAGE_AXES,
        optimiser=("vit", 6, 384),
    ),
    "detr": Pretrained(
        "facebook/detr-resnet-50",
        _photos((1, 480, 640), (2, 250, 333)),
        transformers_class="AutoModelForObjectDetection",
        outputs=("logits", "pred_boxes"),
        free_axes=IMAGE_AXES,
    ),
    "minilm": Pretrained(
        "Xenova/all-MiniLM-L6-v2",
        lambda i: padded_tokens(*[(48, 31, 12, 40), (5, 17)][i]),
        file="onnx/model.onnx",
        optimiser=("bert", 12, 384),
    ),
    "whisper-encoder": Pretrained(
        "openai/whisper-tiny",
        _noise("input_features", (1, 80, 3000), (2, 80, 3000)),
        part="encoder",
        dynamo=True,
        optimiser=("bart", 6, 384),
    ),
    "wav2vec2": Pretrained(
        "facebook/wav2vec2-base-960h",
        _noise("input_values", (1, 48000), (2, 9001)),
        transformers_class="AutoModelForCTC",
        outputs=("logits",),
        free_axes={0: "batch", 1: "samples"},
        optimiser=("bert", 12, 768),
    ),
    # Its vocoder magnifies rounding: OpenVINO and ONNX Runtime differ by 1.8e-4 on these inputs.
    "piper": Pretrained(
        "rhasspy/piper-voices", lambda i: phonemes((30, 11)[i]), file=VOICE, tolerance=3e-4
    ),
}


def export(model: Pretrained, path: Path) -> None:
    import torch
    import transformers

    network = getattr(transformers, model.transformers_class).from_pretrained(model.repository)
    network = getattr(network, model.part) if model.part else network

    def forward(_: object, x: Any) -> tuple[Any, ...]:
        result = network(x)
        return tuple(result[name] for name in model.outputs)

    wrapper = type("Wrapper", (torch.nn.Module,), {"forward": forward})()
    wrapper.network = network
    # An axis that has the size 1 in the example would be fixed at that.
    [(name, example)] = model.inputs(1).items()
    axes = model.free_axes
    options = (
        {"dynamic_shapes": [axes], "verbose": False}
        if model.dynamo
        else {"dynamic_axes": {name: axes}, "opset_version": 17}
    )
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            wrapper.eval(),
            (torch.from_numpy(example),),
            path,
            input_names=[name],
            output_names=list(model.outputs),
            dynamo=model.dynamo,
            **options,
        )


def pretrained_file(name: str) -> Path:
    """The model in ONNX. Raises OSError if Hugging Face cannot be reached."""
    from huggingface_hub import hf_hub_download

    model = PRETRAINED[name]
    if model.file:
        return Path(hf_hub_download(model.repository, model.file))

    def make(folder: Path) -> None:
        folder.mkdir()
        export(model, folder / "model.onnx")

    return cached(f"pretrained/{name}", make) / "model.onnx"


def optimised_file(name: str) -> Path:
    """The model after ONNX Runtime's offline optimiser, which fuses attention where it can."""

    def optimise(path: Path) -> None:
        from onnxruntime.transformers.optimizer import optimize_model

        optimised = optimize_model(str(pretrained_file(name)), *(PRETRAINED[name].optimiser or ()))
        optimised.save_model_to_file(str(path))

    return cached(f"pretrained/{name}.optimised.onnx", optimise)
