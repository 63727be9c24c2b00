"""From a folder of photos to a checkpoint's answers, in each precision and beside its library."""

import io
import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bench import data
from bench.engines import OPENVINO, Settings, openvino_engine
from bench.exports import CHECKPOINTS, Checkpoint, export_of, made_apart, processor_of, source_of
from bench.harness import SMALTI, Array, Contestant, Task, race
from bench.options import Options
from bench.quantizers import write_with_nncf
from bench.report import Table

# How many photos both contestants calibrate on, and the first. The timed ones come before them.
_SAMPLE = (32, 68)
_MORE_MODELS = {
    "resnet18": Checkpoint("ResNet-18", "timm/resnet18.a1_in1k"),
    "resnext": Checkpoint("ResNeXt-50", "timm/resnext50_32x4d.a1h_in1k"),
    "efficientnet": Checkpoint("EfficientNet-B0", "timm/efficientnet_b0.ra_in1k"),
    "mobilenet": Checkpoint("MobileNetV3-Large", "timm/mobilenetv3_large_100.ra_in1k"),
    "convnext": Checkpoint("ConvNeXt-Atto", "timm/convnext_atto.d2_in1k"),
}


def _quantize(checkpoint: Checkpoint, source: Path, folder: Path) -> None:
    samples = list(map(processor_of(checkpoint), data.images("photos", *_SAMPLE)))
    write_with_nncf(source, samples, "resnet" not in checkpoint.name, folder)


def _smalti(
    checkpoint: Checkpoint, export: Path | None, rows: int, sample: Path, precision: Any = None
) -> Task:
    import smalti

    dataset, recipe = data.dataset("photos", rows), smalti.Preprocess(source_of(checkpoint))
    if export and checkpoint.pipeline == "object-detection":  # It has only these photos' size.
        recipe = smalti.Preprocess(recipe, size=(800, 1066), fit="stretch")
    name = "logits" if export or checkpoint.field == "logits" else "embedding"
    job: dict[str, Any] = {"preprocess": recipe, "outputs": [name]}
    record = precision and smalti.calibrate(
        source_of(checkpoint), sample, precision=precision, **job
    )
    # With the job's output, or each short job would plan anew, which the peer does only at load.
    model = smalti.load(export or source_of(checkpoint), calibration=record, outputs=[name])
    return Task(
        lambda: np.concatenate([one[name] for one in smalti.predict_batches(model, dataset, **job)])
    )


def _openvino(checkpoint: Checkpoint, rows: int, cpus: int, file: Path, bfloat16: bool) -> Task:
    import torch

    torch.set_num_threads(1)
    prepare = processor_of(checkpoint)
    infer = openvino_engine(Settings(file, callers=cpus, bfloat16=bfloat16))
    pool, cells = ThreadPoolExecutor(cpus), data.images("photos", rows)
    return Task(lambda: np.concatenate(list(pool.map(lambda one: infer(prepare(one)), cells))))


def _pipeline(checkpoint: Checkpoint, rows: int) -> Task:
    import transformers

    pipeline = transformers.pipeline(checkpoint.pipeline, source_of(checkpoint))
    extra = {"return_tensors": True} if checkpoint.field != "logits" else {}
    cells = data.images("photos", rows)
    return Task(
        lambda: pipeline([Image.open(io.BytesIO(one)) for one in cells], batch_size=4, **extra),
        output=lambda _: np.zeros(0),
    )


def _cosines(actual: Array, expected: Array) -> Array:
    mean = expected.reshape(len(expected), -1).mean(1, keepdims=True)
    a, b = (rows.reshape(len(rows), -1) - mean for rows in (actual, expected))
    return np.asarray((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


def jobs(options: Options) -> Table:
    """checkpoints' jobs in each precision, against transformers' pipeline, OpenVINO and NNCF"""
    columns = ["Model", "Precision", "Smalti, images/s", OPENVINO, "Ratio", "Smalti's least cosine"]
    columns += ["OpenVINO's", "Smalti on the export", "Pipeline"]
    table = Table(f"A checkpoint's job on {options.cpus} CPUs", columns)
    has_bfloat16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    has_bfloat16 &= "bf16" not in os.environ.get("SMALTI_DISABLE", "")
    # Smalti's check takes one row in 64.
    sample = data.repeated(data.dataset("photos", *_SAMPLE), options.size(64, 1))
    for key in options.chosen(CHECKPOINTS):
        checkpoint = CHECKPOINTS[key]
        rows = options.size(checkpoint.rows_a_cpu * options.cpus, 2)
        export = export_of(key)
        smalti = partial(_smalti, checkpoint, None, rows, sample)
        openvino = partial(_openvino, checkpoint, rows, options.cpus)
        pairs = {"float32": (smalti, partial(openvino, export, False))}
        if has_bfloat16:
            pairs["bfloat16"] = (partial(smalti, "bfloat16"), partial(openvino, export, True))
        if key != "detr":  # Its check finds int8 too coarse.
            nncf = made_apart(f"{key}.nncf", partial(_quantize, checkpoint, export)) / "model.xml"
            pairs["int8"] = (partial(smalti, "int8"), partial(openvino, nncf, has_bfloat16))
        ways = {
            "export": partial(_smalti, checkpoint, export, rows, sample),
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
            cosines = [f"{_cosines(results[who].output, exact).min():.3f}" for who in both]
            others = [
                rates[who] if precision == "float32" else None for who in ("export", "pipeline")
            ]
            table.rows.append(
                [checkpoint.title, precision, ours, theirs, ours / theirs, *cosines, *others]
            )
            table.bars[f"{checkpoint.title}, {precision}"] = ours / theirs
    return table


def agreement(options: Options) -> Table:
    """How near int8 is to float32 on all the photos in the folder SMALTI_PHOTOS"""
    import smalti

    columns = ["Model", "Layers raised", "Mean cosine", "Least", "Below 0.99", "Same best class"]
    table = Table("int8 against float32, after the job's own check", columns)
    folder = os.environ.get("SMALTI_PHOTOS", "")
    models = {key: one for key, one in (_MORE_MODELS | CHECKPOINTS).items() if key != "detr"}
    for key in options.chosen(models if folder and not options.smoke else []):
        source, classifies = source_of(models[key]), models[key].field == "logits"
        name = "logits" if classifies else "embedding"
        job: dict[str, Any] = {"preprocess": smalti.Preprocess(source), "outputs": [name]}
        record = smalti.calibrate(source, folder)
        exact, rounded = (
            np.concatenate([one[name] for one in smalti.predict_batches(model, folder, **job)])
            for model in (smalti.load(source), smalti.load(source, calibration=record))
        )
        if classifies:  # Their softmax cancels a shift.
            exact, rounded = (rows - rows.mean(1, keepdims=True) for rows in (exact, rounded))
        cosines = _cosines(rounded, exact)
        same = np.mean(rounded.argmax(1) == exact.argmax(1))
        row = [str(len(record["float_layers"] + record["bfloat16_layers"]))]
        row += [f"{cosines.mean():.4f}", f"{cosines.min():.3f}", str(sum(cosines < 0.99))]
        table.rows.append([models[key].title, *row, f"{same:.0%}" if classifies else None])
    return table
