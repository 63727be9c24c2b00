"""Labels some photos with a pretrained ImageNet classifier, and shows where the time went."""

import argparse
import shlex
import subprocess
import sys
from importlib import resources
from pathlib import Path

MODEL = "timm/resnet18.a1_in1k"
# These come with scikit-image.
PHOTOS = ["camera.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]


def show_and_run(arguments: list[str], folder: Path) -> bool:
    print(f"\n$ smalti {shlex.join(arguments)}", flush=True)
    return subprocess.call([sys.executable, "-m", "smalti", *arguments], cwd=folder) == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--model", type=Path, help="your own ONNX classifier of 224x224 images")
    parser.add_argument("--labels", type=Path, help="its classes, one to a line")
    parser.add_argument("--folder", type=Path, default=Path("build/demo"), help="where files go")
    options = parser.parse_args()
    photos: Path = options.folder / "photos"
    photos.mkdir(parents=True, exist_ok=True)
    for name in PHOTOS:
        (photos / name).write_bytes((resources.files("skimage") / "data" / name).read_bytes())
    print(f"Working in {options.folder}")

    job = [MODEL, "photos/"]
    if options.model:
        job[0] = str(options.model.absolute())
        job += ["--preprocess", "imagenet", "--task", "classify"]
    if options.labels:
        job += ["--labels", str(options.labels.absolute())]
    if not all(show_and_run([command, *job], options.folder) for command in ("predict", "profile")):
        sys.exit("Without the hub, try: ./dev demo --model FILE.onnx --labels FILE.txt")


if __name__ == "__main__":
    main()
