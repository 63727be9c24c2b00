"""PyTorch on a GPU, in float32. As a script, it needs only torch and torchvision."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch


def replayed(network: Any, x: Any, channels_last: bool) -> Callable[[], Any]:
    """One replay of a CUDA graph, from an array in the host's memory to another."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network, resident = network.cuda(), x.cuda().contiguous(memory_format=layout)
    if channels_last:
        network = network.to(memory_format=layout)

    with torch.cuda.stream(torch.cuda.Stream()):  # cuDNN must have chosen before the capture.
        for _ in range(3):
            network(resident)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = network(resident)

    def run() -> Any:
        resident.copy_(x)
        graph.replay()
        return output.cpu().numpy()

    return run


def nearest_tiles(target: Any, tiles: Any) -> Any:
    """Compares each whole cell with each tile, pixel by pixel. It is spared converting colours."""
    side = tiles.shape[1]
    cells = target.to(tiles.device).unfold(0, side, side).unfold(1, side, side).movedim(2, -1)
    cells = cells.contiguous().float()
    costs = [torch.linalg.vector_norm(cells - tile, dim=-1).sum((2, 3)) for tile in tiles]
    return torch.stack(costs).argmin(0).cpu()


def milliseconds(run: Callable[[], object]) -> float:
    times, end = list[float](), time.perf_counter() + 2
    while (start := time.perf_counter()) < end or len(times) < 3:
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    import torchvision
    from torch.fx.experimental.optimization import fuse

    x = torch.randn(1, 3, 224, 224)
    for name in ("mobilenet_v2", "resnet50", "vit_b_16"):
        network = torchvision.models.get_model(name).eval()
        if name != "vit_b_16":
            network = fuse(network)  # Batch norm joins its convolution, as it does in Smalti.
        best = min(milliseconds(replayed(network, x, last)) for last in (False, True))
        print(f"{name}: {best:.3f}", flush=True)
    target = torch.randint(256, (4000, 5000, 3), dtype=torch.uint8)
    tiles = torch.rand(215, 128, 128, 3, device="cuda") * 255
    print(f"mosaic: {milliseconds(lambda: nearest_tiles(target, tiles)):.3f}")


if __name__ == "__main__":
    main()
