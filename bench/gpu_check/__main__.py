"""usage: python -m bench.gpu_check ARCHIVE"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import smalti

from bench import data

# timm's names. peer.py has torchvision's for the same networks.
MODELS = ["mobilenetv2_100", "resnet50", "vit_base_patch16_224"]
PHOTOS = 32
# Every machine has its own of these.
OF_THE_MACHINE = re.compile(r"lib(c|m|dl|rt|pthread|cublas|cublasLt)\.so")


def copy_programs(folder: Path) -> None:
    """With all the libraries that they link."""
    build = Path(smalti.get_library_dir()).resolve().parent
    (folder / "bin").mkdir()
    (folder / "lib").mkdir()
    for name in ("bin/smalti", "bin/cuda_test", "lib/libsmalti_cuda.so"):
        shutil.copy(build / name, folder / name)
        listing = subprocess.check_output(["ldd", build / name], text=True)
        for library, path in re.findall(r"\t(lib\S+) => (/\S+)", listing):
            if not OF_THE_MACHINE.match(library):
                shutil.copy(path, folder / "lib" / library)


def save_checkpoint(name: str, folder: Path) -> None:
    """The weights repeat, so that they take no room in the archive."""
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model(name)
    pattern = torch.randn(4099)
    for weight in model.state_dict().values():
        if weight.ndim > 1:
            repeated = pattern.repeat(weight.numel() // len(pattern) + 1)[: weight.numel()]
            weight.copy_(repeated.view_as(weight) * weight[0].numel() ** -0.5)
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)


def pack(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "gpu-check")
        (folder / "photos").mkdir(parents=True)
        for number, photo in enumerate(data.images("photos", PHOTOS)):
            (folder / f"photos/{number}.jpg").write_bytes(photo)
        for name in MODELS:
            save_checkpoint(name, folder / "models" / name)
        copy_programs(folder)
        for name in ("run", "peer.py"):
            shutil.copy(Path(__file__).with_name(name), folder)
        archive.parent.mkdir(parents=True, exist_ok=True)
        compress = ["--use-compress-program", "xz -T0 -1"]
        subprocess.run(["tar", "-cf", archive, *compress, "-C", scratch, folder.name], check=True)
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB. Unpack it, and start gpu-check/run.")


if __name__ == "__main__":
    pack(Path(sys.argv[1]))
