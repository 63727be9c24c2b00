"""The examples in the README and docs/, and stand-ins for the files and values that they name."""

import json
import re
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import smalti
from support import symbols
from support.graphs import Graph
from support.jobs import images, write
from support.pictures import encode, picture

ROOT = Path(__file__).parents[2]
PAGES = {"README.md": ROOT / "README.md"} | {
    str(path.relative_to(ROOT / "docs")): path for path in sorted(ROOT.glob("docs/**/*.md"))
}


@dataclass
class Block:
    heading: str
    language: str
    code: str


def blocks_of(page):
    heading = ""
    pattern = r"^#+ ([^\n]+)|^```(\w*)\n(.*?)^```"
    for title, language, code in re.findall(pattern, PAGES[page].read_text(), re.M | re.S):
        heading = title or heading
        if not title:
            yield Block(heading, language, code)


def save_classifier(*paths):
    g = Graph()
    x = g.Tanh(g.conv(g.input("image", ["n", 3, 224, 224]), 3, 4, 8, 8, strides=[8, 8]))
    g.Flatten(g.GlobalAveragePool(x))
    g.nodes[-1].output[0] = "/Flatten_output_0"
    g.Gemm("/Flatten_output_0", g.normal(4, 1000), name="/head/Gemm")
    g.nodes[-1].output[0] = "logits"
    model = g.model("logits")
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("logits", 1, ["n", 1000]))
    for path in paths:
        onnx.save(model, path)


def furnish(folder, split="test"):
    save_classifier(folder / "resnet18.onnx", folder / "model.onnx")
    (folder / "labels.txt").write_text("\n".join(f"class {index}" for index in range(1000)))
    photos = {"id": range(10), "image": images(10), "label": [0, 1] * 5, "year": [2024] * 10}
    for name in ("photos.parquet", f"photos/{split}-00000-of-00001.parquet"):
        write(folder / name, photos | {"camera": ["front"] * 10})
    scene = {"embedding": [[0.0] * 768], "file_name": ["a"]}
    write(
        folder / "scenes/0.parquet",
        scene | dict.fromkeys(["image", "mask", "thumbnail"], images(1)),
    )
    if split == "test":
        frames = ({"frame": np.asarray(picture(8, 8, index))} for index in range(4))
        schema = {"frame": smalti.Field("uint8", (8, 8, 3), codec="png")}
        smalti.write_dataset(folder / "frames", frames, schema=schema)

    (folder / "my-pictures").mkdir()
    for index in range(12):
        picture(40, 30, index).save(folder / f"my-pictures/{index}.jpg")
    picture(240, 40).save(folder / "photo.jpg")

    g = Graph()
    onnx.save(
        g.model(g.Gather(g.normal(9, 4), g.input("input_ids", [1, "n"], np.int64))),
        folder / "minilm.onnx",
    )
    write(folder / "tokens.parquet", {"tokens": [[1, 2], [3]]})
    (folder / "resnet-50").mkdir()
    config = {"image_processor_type": "ConvNextImageProcessor", "size": 224, "crop_pct": 0.875}
    (folder / "resnet-50/preprocessor_config.json").write_text(json.dumps(config))
    s = symbols.Symbol()
    s.op(
        "relu",
        s.op(
            "FullyConnected",
            s.variable("data"),
            symbols.normal(2, 3),
            name="conv4",
            num_hidden=2,
            no_bias=True,
        ),
    )
    (folder / "det2-symbol.json").write_bytes(s.json())
    (folder / "det2-0001.params").write_bytes(s.params())
    (folder / "examples").symlink_to(ROOT / "examples")


def furnish_with_photos(folder):
    """For the guides, which run pretrained models."""
    save_classifier(folder / "resnet18.onnx")
    (folder / "labels.txt").write_text("\n".join(f"class {index}" for index in range(1000)))
    (folder / "my_script.py").write_text(
        "import onnxruntime as ort\nassert 'smalti' in ort.__file__"
    )
    places = {"rocket.jpg": ["holiday.jpg", "photos/rocket.jpg"]}
    for name, label in [("chelsea.png", "tabby"), ("coffee.png", "espresso")]:
        places[name] = [f"photos/{name}", *(f"sorted/{label}/{index}.png" for index in range(3))]
    for name, paths in places.items():
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes((resources.files("skimage") / "data" / name).read_bytes())


def values():
    """What the examples take for granted."""
    photo = encode(picture(64, 48), "JPEG")
    return {
        **{"np": np, "pq": pq, "smalti": smalti},
        **dict.fromkeys(["jpeg_bytes", "first", "second", "data"], photo),
        **dict.fromkeys(["x_in_tensor", "y_in_tensor"], 5),
        "array": np.zeros((1, 3, 224, 224), np.float32),
        "inputs": {"image": np.zeros((1, 3, 224, 224), np.float32)},
        "faces": np.zeros((2, 3), np.float32),
        "grad": np.ones((5, 3)),
        "total": np.zeros((5, 3)),
        "dataset": smalti.open_dataset("photos.parquet"),
        "table": pa.table({"image": [photo]}),
        "rows": [{"frame": np.zeros((4, 4, 3), np.uint8), "boxes": np.zeros((0, 4), np.float32)}],
    }


def run_python(blocks, names):
    for block in blocks:
        exec(compile(block.code, f"<{block.heading}>", "exec"), names)
