"""Trained checkpoints, with transformers' own preprocessing and their exports to ONNX."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from bench import data
from bench.harness import in_new_process
from bench.paths import cached


class Checkpoint(NamedTuple):
    title: str
    name: str
    # In transformers: the class, the field that is compared, and the pipeline.
    kind: str = "AutoModelForImageClassification"
    field: str = "logits"
    pipeline: str = "image-classification"
    rows_a_cpu: int = 12


_EMBEDS = ("AutoModel", "pooler_output", "image-feature-extraction")
CHECKPOINTS = {
    "resnet50": Checkpoint("ResNet-50", "timm/resnet50.a1_in1k", rows_a_cpu=32),
    "dinov2": Checkpoint("DINOv2-Small", "facebook/dinov2-small", *_EMBEDS),
    "vit": Checkpoint("ViT-Base", "google/vit-base-patch16-224"),
    "siglip": Checkpoint("SigLIP-Base", "google/siglip-base-patch16-224", *_EMBEDS),
    "detr": Checkpoint(
        "DETR",
        "facebook/detr-resnet-50",
        "AutoModelForObjectDetection",
        "logits",
        "object-detection",
        6,
    ),
}


def _save_image_tower(name: str, folder: Path) -> None:
    import transformers

    transformers.SiglipVisionModel.from_pretrained(name).save_pretrained(folder)
    transformers.AutoImageProcessor.from_pretrained(name).save_pretrained(folder)


def source_of(checkpoint: Checkpoint) -> str:
    if "siglip" not in checkpoint.name:
        return checkpoint.name
    # transformers' pipeline would ask the whole model for a text too.
    return str(cached("pretrained/siglip-tower", partial(_save_image_tower, checkpoint.name)))


def processor_of(checkpoint: Checkpoint) -> Any:
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(source_of(checkpoint))
    return lambda cell: processor(Image.open(io.BytesIO(cell)))["pixel_values"][0].numpy()[None]


def _export(checkpoint: Checkpoint, path: Path) -> None:
    import torch
    import transformers

    methods = {"forward": lambda self, x: self.network(x)[checkpoint.field]}
    wrapper = type("Wrapper", (torch.nn.Module,), methods)()
    wrapper.network = getattr(transformers, checkpoint.kind).from_pretrained(source_of(checkpoint))
    example = torch.from_numpy(processor_of(checkpoint)(data.images("photos", 1)[0]))
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(wrapper.eval(), (example,), path, output_names=["logits"], dynamo=False)


def made_apart(name: str, write: Callable[[Path], None]) -> Path:
    """Cached, and written by a process of its own, as its libraries start threads."""
    return cached(f"pretrained/{name}", lambda path: in_new_process(partial(write, path)))


def export_of(key: str) -> Path:
    return made_apart(f"{key}.job.onnx", partial(_export, CHECKPOINTS[key]))
