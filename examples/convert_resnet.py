"""Writes one of timm's ResNet-18 or ResNet-34 checkpoints as an ONNX file, without PyTorch.

python examples/convert_resnet.py timm/resnet18.a1_in1k resnet18.onnx
"""

import argparse
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file


class ResNetGraph:
    """Lays out the nodes. Each method returns the name of the value that it computes."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv_and_norm(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = self.weights[f"{conv}.weight"].shape[-1] // 2
        x = self.node("Conv", conv, x, f"{conv}.weight", strides=[stride] * 2, pads=[pad] * 4)
        parameters = (f"{norm}.{p}" for p in ("weight", "bias", "running_mean", "running_var"))
        return self.node("BatchNormalization", norm, x, *parameters)

    def block(self, x: str, name: str) -> str:
        downsamples = f"{name}.downsample.0.weight" in self.weights
        y = self.conv_and_norm(x, f"{name}.conv1", f"{name}.bn1", stride=2 if downsamples else 1)
        y = self.node("Relu", f"{name}.act1", y)
        y = self.conv_and_norm(y, f"{name}.conv2", f"{name}.bn2")
        if downsamples:
            x = self.conv_and_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride=2)
        return self.node("Relu", f"{name}.act2", self.node("Add", f"{name}.add", x, y))

    def network(self, image: str) -> str:
        x = self.node("Relu", "act1", self.conv_and_norm(image, "conv1", "bn1", stride=2))
        x = self.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        blocks = {key.removesuffix(".conv2.weight") for key in self.weights if ".conv2." in key}
        for name in sorted(blocks):
            x = self.block(x, name)
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pool", x))
        return self.node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)


def convert(repository: str, path: Path) -> None:
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    if "layer1.0.conv3.weight" in weights or "layer1.0.conv2.weight" not in weights:
        raise ValueError(f"{repository} is not a ResNet of basic blocks")
    resnet = ResNetGraph(weights)
    logits, classes = resnet.network("image"), len(weights["fc.bias"])
    used = [name for node in resnet.nodes for name in node.input if name in weights]
    graph = helper.make_graph(
        resnet.nodes,
        repository,
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, ["batch", classes])],
        [numpy_helper.from_array(weights[name], name) for name in used],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a ResNet of timm's as an ONNX file.")
    parser.add_argument("repository", help="on Hugging Face, such as timm/resnet18.a1_in1k")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    convert(arguments.repository, arguments.output)
