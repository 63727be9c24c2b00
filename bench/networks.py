"""The benchmark's networks in PyTorch, and their export."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

from bench.workload import INPUT, OUTPUT, Workload


class TinyConv1d(nn.Module):
    """Little arithmetic over many weights, with small operators between the convolutions."""

    def __init__(self, channels: int = 416, blocks: int = 12) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv1d(channels, channels, 3, padding=2) for _ in range(blocks)
        )

    def forward(self, x: Tensor) -> Tensor:
        for conv in self.convs:
            y = conv(torch.tanh(x))[..., :5]
            x = x + y * torch.tanh(functional.softplus(y))
        return x


class DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        create = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large
        self.network = create(weights_backbone=None)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.network(x)["out"]
        return scores


class StyleTransfer(nn.Module):
    """After Johnson, Alahi and Fei-Fei (2016)."""

    def __init__(self) -> None:
        super().__init__()
        conv, larger = self.conv, nn.Upsample(scale_factor=2)
        self.down = nn.Sequential(conv(3, 32, 9), conv(32, 64, 3, 2), conv(64, 128, 3, 2))
        self.blocks = nn.ModuleList(
            nn.Sequential(conv(128, 128, 3), conv(128, 128, 3)[:-1]) for _ in range(5)
        )
        self.up = nn.Sequential(
            larger, conv(128, 64, 3), larger, conv(64, 32, 3), conv(32, 3, 9)[0]
        )

    @staticmethod
    def conv(channels: int, filters: int, kernel: int, stride: int = 1) -> nn.Sequential:
        layer = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, padding_mode="reflect")
        return nn.Sequential(layer, nn.InstanceNorm2d(filters, affine=True), nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        for block in self.blocks:
            x = x + block(x)
        image: Tensor = self.up(x)
        return image


def _fsrcnn() -> nn.Module:
    """After Dong, Loy and Tang (2016), with sub-pixel upsampling."""
    layers: list[nn.Module] = []
    for channels, filters, kernel in [(1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1)]:
        layers += [nn.Conv2d(channels, filters, kernel, padding=kernel // 2), nn.PReLU(filters)]
    return nn.Sequential(*layers, nn.Conv2d(56, 9, 3, padding=1), nn.PixelShuffle(3))


class FaceBlock(nn.Module):
    def __init__(self, channels: int, hidden: int, filters: int, stride: int = 1) -> None:
        super().__init__()
        unit, self.adds = self.unit, stride == 1
        depthwise = unit(hidden, hidden, 3, stride, hidden)
        self.body = nn.Sequential(unit(channels, hidden), depthwise, unit(hidden, filters)[:-1])

    @staticmethod
    def unit(
        channels: int, filters: int, kernel: int = 1, stride: int = 1, groups: int = 1
    ) -> nn.Sequential:
        layer = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, groups=groups)
        return nn.Sequential(layer, nn.BatchNorm2d(filters), nn.PReLU(filters))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        return x + y if self.adds else y


def _mobilefacenet() -> nn.Module:
    """After Chen, Liu, Gao and Han (2018)."""
    layers: list[nn.Module] = [FaceBlock.unit(3, 64, 3, 2), FaceBlock.unit(64, 64, 3, 1, 64)]
    for channels, hidden, filters, more in [
        (64, 128, 64, 4),
        (64, 256, 128, 6),
        (128, 512, 128, 2),
    ]:
        layers.append(FaceBlock(channels, hidden, filters, 2))
        layers += [FaceBlock(filters, 2 * filters, filters) for _ in range(more)]
    pool = nn.Conv2d(512, 512, 7, groups=512)
    return nn.Sequential(*layers, FaceBlock.unit(128, 512), pool, nn.Conv2d(512, 128, 1))


class EncoderLayer(nn.Module):
    """A transformer layer written as BERT is, so that it exports to the graph engines expect."""

    def __init__(self, width: int = 384, heads: int = 12, hidden: int = 1536) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.expand, self.project = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.attention_norm, self.output_norm = (nn.LayerNorm(width, eps=1e-12) for _ in range(2))

    def split_heads(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:-1], self.heads, self.head_width).permute(0, 2, 1, 3)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (self.split_heads(f(x)) for f in (self.query, self.key, self.value))
        scores = query @ key.transpose(-1, -2) / math.sqrt(self.head_width)
        context = (scores.softmax(-1) @ value).permute(0, 2, 1, 3).contiguous()
        context = context.view(*context.shape[:-2], self.heads * self.head_width)
        x = self.attention_norm(self.mix(context) + x)
        output: Tensor = self.output_norm(self.project(functional.gelu(self.expand(x))) + x)
        return output


_SPECIAL: dict[str, Callable[[], nn.Module]] = {
    "deeplab": DeepLab,
    "fsrcnn": _fsrcnn,
    "mobilefacenet": _mobilefacenet,
    "style_transfer": StyleTransfer,
    "convmixer": lambda: timm.models.ConvMixer(768, 8, kernel_size=7, act_layer=nn.ReLU),
    "tiny_conv1d": TinyConv1d,
    "encoder": lambda: nn.Sequential(nn.LayerNorm(384), *(EncoderLayer() for _ in range(6))),
    "googlenet": lambda: torchvision.models.googlenet(aux_logits=False, init_weights=False),
    "convnext_atto": lambda: timm.create_model("convnext_atto", ls_init_value=0.5),
    "resnet26_dilated": lambda: timm.create_model("resnet26", output_stride=8),
    "resnext26": lambda: torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck, [2, 2, 2, 2], groups=32, width_per_group=4
    ),
}


def _construct(name: str) -> nn.Module:
    if name in _SPECIAL:
        return _SPECIAL[name]()
    from_torchvision = name in torchvision.models.list_models()
    create = torchvision.models.get_model if from_torchvision else timm.create_model
    network: nn.Module = create(name)
    return network


@torch.no_grad()
def build(workload: Workload) -> nn.Module:
    """The seeded network, ready for inference."""
    torch.manual_seed(0)
    network = _construct(workload.network).eval()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d | nn.InstanceNorm2d | nn.LayerNorm):
            module.weight.uniform_(0.5, 1.0)
            module.bias.uniform_(0.0, 0.5)
        # With the initial statistics activations vanish, and then any output matches any other.
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.momentum = None
            module.train()
    network(torch.randn(4, *workload.sample))
    return network.eval()


def export_onnx(workload: Workload, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            build(workload),
            (torch.from_numpy(workload.input(batch=1)),),
            path,
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "batch"}, OUTPUT: {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )
