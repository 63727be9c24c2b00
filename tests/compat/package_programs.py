"""Popular packages as their docs use them: package_programs.py NAME prints the answers as JSON."""

import json
import sys
from importlib import resources
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"


def text_model():
    from huggingface_hub import snapshot_download

    return snapshot_download(TEXT_MODEL, allow_patterns=["*.json", "onnx/model.onnx"])


def written(text):
    picture = Image.new("RGB", (36 * len(text), 80), "white")
    ImageDraw.Draw(picture).text((12, 10), text, "black", ImageFont.load_default(48))
    picture.save("text.png")
    return "text.png"


def nudenet():
    from nudenet import NudeDetector

    found = NudeDetector().detect(str(resources.files("skimage") / "data/astronaut.png"))
    return [one["class"] for one in found], [[one["score"], *one["box"]] for one in found]


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(TEXT_MODEL, PoolingType.MEAN, True, ModelSource(TEXT_MODEL), 384)
    model = TextEmbedding(TEXT_MODEL, specific_model_path=text_model())
    return [], list(model.embed(["A cat.", "The river rose in the night, and fell."]))


def ddddocr():
    from ddddocr import DdddOcr

    return DdddOcr(show_ad=False).classification(Path(written("k7x4")).read_bytes()), [0]


def rapidocr():
    from rapidocr import RapidOCR

    result = RapidOCR()(written("Invoice 2048"))
    return result.txts, result.scores


def magika():
    from magika import Magika

    results = Magika().identify_paths([__file__, written("a")])
    return [str(one.output.label) for one in results], [one.score for one in results]


def silero_vad():
    import torch
    from silero_vad import load_silero_vad

    time = torch.arange(16_000) / 16_000
    voice = sum(torch.sin(2 * np.pi * n * (120 + 30 * time) * time) / n for n in range(1, 20))
    return [], load_silero_vad(onnx=True).audio_forward(voice * torch.sin(9 * time) / 4, 16_000)


if __name__ == "__main__":
    words, numbers = globals()[sys.argv[1]]()
    is_smalti = "smalti" in sys.modules["onnxruntime"].InferenceSession.__module__
    print(json.dumps([is_smalti, words, np.asarray(numbers).tolist()]))
