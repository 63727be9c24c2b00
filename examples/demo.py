"""Labels some photos with a pretrained ImageNet classifier, and shows where the time went."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from convert_resnet import convert
from huggingface_hub import hf_hub_download

ONNX_REPOSITORY = "Xenova/resnet-18"
TIMM_REPOSITORY = "timm/resnet18.a1_in1k"
LABELS_REPOSITORY = "microsoft/resnet-50"
# These come with scikit-image.
PHOTOS = [
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "rocket.jpg",
]


def fetch_model(path: Path) -> None:
    partial = path.with_suffix(".partial")
    try:
        print(f"Getting {ONNX_REPOSITORY} from Hugging Face")
        shutil.copyfile(hf_hub_download(ONNX_REPOSITORY, "onnx/model.onnx"), partial)
    except OSError:
        print(f"That is not to be had, so converting {TIMM_REPOSITORY} instead")
        convert(TIMM_REPOSITORY, partial)
    partial.rename(path)


def fetch_labels(path: Path) -> None:
    config = json.loads(Path(hf_hub_download(LABELS_REPOSITORY, "config.json")).read_text())
    synonyms = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
    path.write_text("".join(names.split(",")[0] + "\n" for names in synonyms))


def pack_photos(path: Path) -> None:
    """Writes a Parquet file in Hugging Face's layout."""
    folder = resources.files("skimage") / "data"
    images = [{"bytes": (folder / name).read_bytes(), "path": name} for name in PHOTOS]
    pq.write_table(pa.table({"image": images}), path)


def show_and_run(arguments: list[str], folder: Path) -> None:
    print(f"\n$ smalti {shlex.join(arguments)}", flush=True)
    if status := subprocess.call([sys.executable, "-m", "smalti", *arguments], cwd=folder):
        sys.exit(status)


def print_predictions(path: Path) -> None:
    print()
    for name, row in zip(PHOTOS, pq.read_table(path).to_pylist(), strict=True):
        guesses = zip(row["top_labels"][:3], row["top_scores"], strict=False)
        print(f"{name:<22}" + ", ".join(f"{label} {score:.0%}" for label, score in guesses))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--model", type=Path, help="your own ONNX classifier of 224x224 images")
    parser.add_argument("--labels", type=Path, help="its classes, one to a line")
    parser.add_argument("--folder", type=Path, default=Path("build/demo"), help="where files go")
    options = parser.parse_args()
    folder: Path = options.folder
    folder.mkdir(parents=True, exist_ok=True)

    model = str(options.model.absolute()) if options.model else "resnet18.onnx"
    labels = str(options.labels.absolute()) if options.labels else "labels.txt"
    try:
        if not options.model and not (folder / model).exists():
            fetch_model(folder / model)
        if not options.labels and not (folder / labels).exists():
            fetch_labels(folder / labels)
    except OSError as error:
        sys.exit(
            f"Could not get the model and its labels from Hugging Face: {error}\n"
            "Give your own ImageNet classifier with: ./dev demo --model FILE.onnx --labels FILE.txt"
        )
    pack_photos(folder / "photos.parquet")
    (folder / "predictions.parquet").unlink(missing_ok=True)
    print(f"Working in {folder}")

    job, recipe = [model, "photos.parquet"], ["--preprocess", "imagenet"]
    ranking = ["--top-k", "5", "--softmax", "--labels", labels]
    show_and_run(["predict", *job, "-o", "predictions.parquet", *recipe, *ranking], folder)
    print_predictions(folder / "predictions.parquet")
    show_and_run(["profile", *job, *recipe], folder)


if __name__ == "__main__":
    main()
