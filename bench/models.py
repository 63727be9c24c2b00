"""The benchmark's models. Each is exported from PyTorch once, with seeded weights."""

import subprocess
import sys
from pathlib import Path

from bench.paths import cached
from bench.workload import Workload

MODELS = {
    "mobilenet_v2": Workload("mobilenet_v2"),
    "resnet18": Workload("resnet18"),
    "resnet50": Workload("resnet50"),
    "tiny_conv1d": Workload("tiny_conv1d", (416, 5)),
    "encoder": Workload("encoder", (128, 384), like_bert=True),
}

# These show whether speed on the models above carries over to other kinds of layer and shape.
FAMILIES = {
    "convmixer": Workload("convmixer"),  # batch norm after the activation
    "convnext_atto": Workload("convnext_atto"),  # 7x7 depthwise, Transpose, layer norm
    "densenet121": Workload("densenet121"),  # Concat, batch norm before the convolution
    "deeplab": Workload("deeplab"),  # dilations as large as the image
    "efficientnet_b0": Workload("efficientnet_b0"),  # 5x5 depthwise, squeeze-excite, SiLU
    "fsrcnn": Workload("fsrcnn", (1, 121, 161)),  # twelve channels, PReLU
    "ghostnet": Workload("ghostnet_100"),  # depthwise on 8 and 12 channels
    "googlenet": Workload("googlenet"),  # Concat, pooling with stride 1
    "mixnet_s": Workload("mixnet_s"),  # Split, depthwise up to 11x11
    "mobilefacenet": Workload("mobilefacenet", (3, 112, 112)),  # PReLU around depthwise layers
    "mobilenet_v3_large": Workload("mobilenet_v3_large"),  # hard swish, squeeze-excite
    "r3d": Workload("r3d_18", (3, 8, 56, 56)),  # three dimensions
    "regnet_y_400mf": Workload("regnet_y_400mf"),  # groups of eight channels
    "resnet26_dilated": Workload("resnet26_dilated"),
    "resnext26": Workload("resnext26"),  # 32 groups
    "shufflenet_v2": Workload("shufflenet_v2_x1_0"),  # Slice, Transpose, odd channel counts
    "squeezenet": Workload("squeezenet1_1"),  # no padding, ceil_mode
    "style_transfer": Workload("style_transfer"),  # instance norm, reflection, three filters
    "alexnet": Workload("alexnet"),  # 11x11 and 5x5, large dense layers
    "vit_tiny": Workload("vit_tiny_patch16_224"),  # attention over 197 tokens
    "mobilenet_v2_odd": Workload("mobilenet_v2", (3, 193, 257)),
    "resnet18_odd": Workload("resnet18", (3, 193, 257)),
    "mobilenet_v2_batch8": Workload("mobilenet_v2", batch=8),
    "resnet18_batch8": Workload("resnet18", batch=8),
}

# So thin that a quantised file's roundings are much of its work.
THIN = {
    "ghostnet_050": Workload("ghostnet_050"),
    "mobilenet_v3_small_050": Workload("mobilenetv3_small_050"),
    "mobilevit_xxs": Workload("mobilevit_xxs", (3, 256, 256)),
}

WORKLOADS = MODELS | FAMILIES | THIN


def onnx_file(name: str) -> Path:
    """The workload's model in ONNX, with a free batch axis."""

    def export(path: Path) -> None:
        from bench import networks  # PyTorch is slow to import, and only a first run needs it.

        networks.export_onnx(WORKLOADS[name], path)

    return cached(f"models/{name}.onnx", export)


def optimised_transformer_file(name: str) -> Path:
    """The model after ONNX Runtime's offline optimiser, which fuses attention."""

    def optimise(path: Path) -> None:
        from onnxruntime.transformers.optimizer import optimize_model

        optimize_model(str(onnx_file(name)), "bert").save_model_to_file(str(path))

    return cached(f"models/{name}.optimised.onnx", optimise)


def ncnn_folder(name: str) -> Path:
    """A folder with the workload's model as model.ncnn.param and model.ncnn.bin."""

    def convert(folder: Path) -> None:
        folder.mkdir()
        (folder / "model.onnx").symlink_to(onnx_file(name))
        shape = ",".join(map(str, WORKLOADS[name].input().shape))
        # pnnx is ncnn's own converter. By default it would round the weights to fp16.
        pnnx = Path(sys.executable).with_name("pnnx")
        command = [str(pnnx), "model.onnx", f"inputshape=[{shape}]", "fp16=0"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        for file in folder.iterdir():
            if not file.name.startswith("model.ncnn."):
                file.unlink()

    return cached(f"models/{name}.ncnn", convert)
