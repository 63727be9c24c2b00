"""Files that are quantised already."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from bench import data, engines
from bench.engines import ONNX_RUNTIME, OPENVINO, Engine, Settings, inference_task
from bench.exports import CHECKPOINTS, export_of, processor_of
from bench.harness import SMALTI, Array, Contestant, in_new_process, race
from bench.models import THIN, WORKLOADS, onnx_file
from bench.options import Options
from bench.quantizers import quantized_export, quantized_file
from bench.report import Table

_FILES = ["mobilenet_v2", "resnet18", "resnet50", "encoder"]
# OpenVINO fails on the files of ConvNeXt, GhostNet and MixNet.
_FAMILIES = ["convmixer", "deeplab", "efficientnet_b0", "googlenet", "mobilenet_v3_large", "r3d"]
_FAMILIES += ["regnet_y_400mf", "resnext26", "shufflenet_v2", "squeezenet", "style_transfer"]
_FAMILIES += ["fsrcnn", "mobilefacenet"]
_OTHER_FORMS = ["vit_tiny/QDQ", "vit_tiny/QOperator"]
_OTHER_FORMS += ["mobilenet_v2/NNCF", "mobilenet_v3_large/NNCF", "efficientnet_b0/NNCF"]
_OTHER_FORMS += ["mobilefacenet/NNCF"]
# Without VNNI, speed depends on how large the activations are, so these get a real photo.
_TRAINED = ["trained/resnet50", "trained/dinov2"]
# A peer whose error is this much above the least has sums that saturate.
_MOST_ERROR = 1.25


def _photo_for(key: str) -> Array:
    return np.asarray(processor_of(CHECKPOINTS[key])(data.images("photos", 1)[0]))


def _files_and_input(name: str) -> tuple[Path, Path, Array]:
    if name not in _TRAINED:
        network = name.partition("/")[0]
        return onnx_file(network), quantized_file(name), WORKLOADS[network].input()
    key = name.removeprefix("trained/")
    return export_of(key), quantized_export(key), in_new_process(partial(_photo_for, key))


def files(options: Options) -> Table:
    """quantised ONNX files, against their float originals, ONNX Runtime and OpenVINO"""
    columns = ["Model", "Threads", SMALTI, "Original / Smalti", "Best right peer", "Ratio"]
    columns += ["Its error / ours", "Fastest peer", "Ratio to that", "That one's error / ours"]
    table = Table("Quantised files: milliseconds a run", columns)
    ways: dict[str, Engine] = {
        SMALTI: engines.smalti_engine,
        ONNX_RUNTIME: engines.onnx_runtime_engine,
        f"{ONNX_RUNTIME}, exact": partial(engines.onnx_runtime_engine, saturates=False),
        OPENVINO: engines.openvino_engine,
    }
    for name in options.chosen([*_FILES, *_FAMILIES, *THIN, *_OTHER_FORMS, *_TRAINED]):
        float_file, file, x = _files_and_input(name)
        entries: list[tuple[str, Engine, Path]] = [("Original", engines.smalti_engine, float_file)]
        entries += [(who, engine, file) for who, engine in ways.items()]
        if name.endswith("QOperator") or name in THIN:  # OpenVINO cannot load all of these.
            entries.pop()
        for count in options.threads:
            contestants = [
                Contestant(
                    who,
                    partial(inference_task, engine, Settings(path, threads=count), x),
                    tolerance=math.inf,
                )
                for who, engine, path in entries
            ]
            pace = options.pace(7, 0.2, warm_up_runs=30 if count > 1 else 2)
            results = {one.contestant.name: one for one in race(contestants, count, pace)}
            original = results.pop("Original")
            errors = {who: np.linalg.norm(r.output - original.output) for who, r in results.items()}
            ours = results.pop(SMALTI).median
            bound = _MOST_ERROR * min(errors[who] for who in results)
            row: list[str | int | float | None] = [name, count, ours * 1e3, original.median / ours]
            for peer in (next(who for who in results if errors[who] <= bound), next(iter(results))):
                row += [peer, results[peer].median / ours, float(errors[peer] / errors[SMALTI])]
            table.rows.append(row)
    return table
