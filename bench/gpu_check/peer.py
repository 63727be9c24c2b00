"""PyTorch on a GPU. As a script, it needs only torch and torchvision, and a folder of photos."""

import itertools
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

BATCH = 64


def captured(network: Any, x: Any, channels_last: bool, precision: str) -> Callable[[Any], Any]:
    """Replays a CUDA graph on any input like `x`, and leaves the output on the GPU."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    dtype, resident = getattr(torch, precision), x.cuda()
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network = network.to("cuda", dtype)
    if x.ndim == 4:
        network = network.to(memory_format=layout)

    def forward() -> Any:
        pixels = resident.to(dtype, memory_format=layout)
        if resident.dtype == torch.uint8:
            pixels = (pixels - 114) / 58  # The workers are spared normalising.
        return network(pixels).float()

    with torch.cuda.stream(torch.cuda.Stream()):  # cuDNN must have chosen before the capture.
        for _ in range(3):
            forward()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = forward()

    def run(given: Any) -> Any:
        resident.copy_(given, non_blocking=True)
        graph.replay()
        return output

    return run


def replayed(
    network: Any, x: Any, channels_last: bool, precision: str = "float32"
) -> Callable[[], Any]:
    """One request, from an array in the host's memory to another."""
    run = captured(network, x, channels_last, precision)
    return lambda: run(x).cpu().numpy()


class Photos:
    """Without end, cropped as timm's recipes do."""

    def __init__(self, folder: Path) -> None:
        from torchvision.transforms import v2

        self.paths = sorted(folder.iterdir())
        resize = v2.Resize(248, v2.InterpolationMode.BICUBIC)
        self.recipe = v2.Compose([resize, v2.CenterCrop(224), v2.PILToTensor()])

    def __len__(self) -> int:
        return 10**7

    def __getitem__(self, row: int) -> Any:
        from PIL import Image

        return self.recipe(Image.open(self.paths[row % len(self.paths)]).convert("RGB"))


def images_a_second(network: Any, photos: Any, channels_last: bool, precision: str) -> float:
    """From JPEGs to labels, once the workers have started and what they had ready is used up."""
    workers = len(os.sched_getaffinity(0))
    x = torch.zeros(BATCH, 3, 224, 224, dtype=torch.uint8)
    run = captured(network, x, channels_last, precision)
    batches = iter(torch.utils.data.DataLoader(photos, BATCH, num_workers=workers, pin_memory=True))

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        best = [run(batch).softmax(1).topk(5).indices for batch in itertools.islice(batches, count)]
        torch.cat(best).cpu()
        return time.perf_counter() - start

    seconds_for(3 * workers)
    return 8 * workers * BATCH / seconds_for(8 * workers)


def nearest_tiles(target: Any, tiles: Any) -> Any:
    """Compares each whole cell with each tile, pixel by pixel. It is spared converting colours."""
    side = tiles.shape[1]
    cells = target.to(tiles.device).unfold(0, side, side).unfold(1, side, side).movedim(2, -1)
    cells = cells.contiguous().float()
    costs = [torch.linalg.vector_norm(cells - tile, dim=-1).sum((2, 3)) for tile in tiles]
    return torch.stack(costs).argmin(0).cpu()


def milliseconds(run: Callable[[], object]) -> float:
    times, end = list[float](), time.perf_counter() + 0.3
    while (start := time.perf_counter()) < end or len(times) < 3:
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main(folder: Path) -> None:
    import torchvision
    from torch.fx.experimental.optimization import fuse

    x = torch.randn(1, 3, 224, 224)
    for name in ("mobilenet_v2", "resnet50", "vit_b_16"):
        network = torchvision.models.get_model(name).eval()
        if name != "vit_b_16":
            network = fuse(network)  # Batch norm joins its convolution, as it does in Smalti.
        for precision in ("float32", "float16"):
            best, last = min(
                (milliseconds(replayed(network, x, last, precision)), last)
                for last in (False, True)
            )
            rate = images_a_second(network, Photos(folder), last, precision)
            print(f"{name} {precision}: {best:.3f} ms, {rate:.0f} images a second", flush=True)
    target = torch.randint(256, (4000, 5000, 3), dtype=torch.uint8)
    tiles = torch.rand(215, 128, 128, 3, device="cuda") * 255
    print(f"mosaic: {milliseconds(lambda: nearest_tiles(target, tiles)):.3f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
