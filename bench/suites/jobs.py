"""From a folder of photos to a checkpoint's answers, in each precision and beside its library."""

import io
import math
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from bench import data
from bench.engines import OPENVINO, Settings, openvino_engine
from bench.harness import SMALTI, Array, Contestant, Task, in_new_process, race
from bench.options import Options
from bench.paths import cached
from bench.quantizers import write_with_nncf
from bench.report import Table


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
        2,
    ),
}


def _save_image_tower(name: str, folder: Path) -> None:
    import transformers

    transformers.SiglipVisionModel.from_pretrained(name).save_pretrained(folder)
    transformers.AutoImageProcessor.from_pretrained(name).save_pretrained(folder)


def _source(checkpoint: Checkpoint) -> str:
    if "siglip" not in checkpoint.name:
        return checkpoint.name
    # transformers' pipeline would ask the whole model for a text too.
    return str(cached("pretrained/siglip-tower", partial(_save_image_tower, checkpoint.name)))


def _processor(checkpoint: Checkpoint) -> Any:
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(_source(checkpoint))
    return lambda cell: processor(Image.open(io.BytesIO(cell)))["pixel_values"][0].numpy()[None]


def _export(checkpoint: Checkpoint, path: Path) -> None:
    import torch
    import transformers

    methods = {"forward": lambda self, x: self.network(x)[checkpoint.field]}
    wrapper = type("Wrapper", (torch.nn.Module,), methods)()
    wrapper.network = getattr(transformers, checkpoint.kind).from_pretrained(_source(checkpoint))
    example = torch.from_numpy(_processor(checkpoint)(data.images("photos", 1)[0]))
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(wrapper.eval(), (example,), path, output_names=["logits"], dynamo=False)


def _quantize(checkpoint: Checkpoint, source: Path, folder: Path) -> None:
    samples = list(map(_processor(checkpoint), data.images("photos", 100)[-32:]))
    write_with_nncf(source, samples, "resnet" not in checkpoint.name, folder)


def _smalti(checkpoint: Checkpoint, export: Path | None, rows: int, precision: Any = None) -> Task:
    import smalti

    dataset, recipe = data.dataset("photos", rows), smalti.Preprocess(_source(checkpoint))
    if export and checkpoint.pipeline == "object-detection":  # It has only these photos' size.
        recipe = smalti.Preprocess(recipe, size=(800, 1066), fit="stretch")
    name = "logits" if export or checkpoint.field == "logits" else "embedding"
    job: dict[str, Any] = {"preprocess": recipe, "outputs": [name]}
    record = precision and smalti.calibrate(
        _source(checkpoint), dataset, precision=precision, **job
    )
    # With the job's output, or each short job would plan anew, which the peer does only at load.
    model = smalti.load(export or _source(checkpoint), calibration=record, outputs=[name])
    return Task(
        lambda: np.concatenate([one[name] for one in smalti.predict_batches(model, dataset, **job)])
    )


def _openvino(checkpoint: Checkpoint, rows: int, cpus: int, file: Path, bfloat16: bool) -> Task:
    import torch

    torch.set_num_threads(1)
    prepare = _processor(checkpoint)
    infer = openvino_engine(Settings(file, callers=cpus, bfloat16=bfloat16))
    pool, cells = ThreadPoolExecutor(cpus), data.images("photos", rows)
    return Task(lambda: np.concatenate(list(pool.map(lambda one: infer(prepare(one)), cells))))


def _pipeline(checkpoint: Checkpoint, rows: int) -> Task:
    import transformers

    pipeline = transformers.pipeline(checkpoint.pipeline, _source(checkpoint))
    extra = {"return_tensors": True} if checkpoint.field != "logits" else {}
    cells = data.images("photos", rows)
    return Task(
        lambda: pipeline([Image.open(io.BytesIO(one)) for one in cells], batch_size=4, **extra),
        output=lambda _: np.zeros(0),
    )


def _least_cosine(actual: Array, expected: Array) -> str:
    mean = expected.reshape(len(expected), -1).mean(1, keepdims=True)
    a, b = (rows.reshape(len(rows), -1) - mean for rows in (actual, expected))
    return f"{min((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)):.3f}"


def jobs(options: Options) -> Table:
    """checkpoints' jobs in each precision, against transformers' pipeline, OpenVINO and NNCF"""
    columns = ["Model", "Precision", "Smalti, images/s", OPENVINO, "Ratio", "Smalti's least cosine"]
    columns += ["OpenVINO's", "Smalti on the export", "Pipeline"]
    table = Table(f"A checkpoint's job on {options.cpus} CPUs", columns)
    has_bfloat16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    has_bfloat16 &= "bf16" not in os.environ.get("SMALTI_DISABLE", "")
    for key in options.chosen(CHECKPOINTS):
        checkpoint = CHECKPOINTS[key]
        rows = options.size(checkpoint.rows_a_cpu * options.cpus, 2)

        def made(name: str, write: Any) -> Path:
            return cached(f"pretrained/{name}", lambda path: in_new_process(partial(write, path)))

        export = made(f"{key}.job.onnx", partial(_export, checkpoint))
        smalti = partial(_smalti, checkpoint, None, rows)
        openvino = partial(_openvino, checkpoint, rows, options.cpus)
        pairs = {"float32": (smalti, partial(openvino, export, False))}
        if has_bfloat16:
            pairs["bfloat16"] = (partial(smalti, "bfloat16"), partial(openvino, export, True))
        if key != "detr":  # Its check finds int8 too coarse.
            nncf = made(f"{key}.nncf", partial(_quantize, checkpoint, export)) / "model.xml"
            pairs["int8"] = (partial(smalti, "int8"), partial(openvino, nncf, has_bfloat16))
        ways = {
            "export": partial(_smalti, checkpoint, export, rows),
            "pipeline": partial(_pipeline, checkpoint, rows),
        }
        for precision, pair in pairs.items():
            ways |= {f"{SMALTI} {precision}": pair[0], f"{OPENVINO} {precision}": pair[1]}
        contestants = [Contestant(who, set_up, tolerance=math.inf) for who, set_up in ways.items()]
        results = {r.contestant.name: r for r in race(contestants, options.cpus, options.pace(3))}
        rates = {who: rows / result.median for who, result in results.items()}
        exact = results[f"{SMALTI} float32"].output
        for precision in pairs:
            both = [f"{who} {precision}" for who in (SMALTI, OPENVINO)]
            ours, theirs = (rates[who] for who in both)
            cosines = [_least_cosine(results[who].output, exact) for who in both]
            others = [
                rates[who] if precision == "float32" else None for who in ("export", "pipeline")
            ]
            table.rows.append(
                [checkpoint.title, precision, ours, theirs, ours / theirs, *cosines, *others]
            )
            table.bars[f"{checkpoint.title}, {precision}"] = ours / theirs
    return table
