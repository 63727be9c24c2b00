"""Real checkpoints, by their names, give what their own libraries do on real photos."""

from importlib import resources

import numpy as np
import pytest
import smalti
from PIL import Image
from support.checkpoints import assert_near
from support.hub import needs_hub
from support.pictures import assert_same_bits, picture

pytestmark = pytest.mark.heavy

PHOTOS = [resources.files("skimage") / "data" / name for name in ("chelsea.png", "coffee.png")]


def pipeline_and_rows(kind, name, photos=PHOTOS, **options):
    import transformers

    with needs_hub():
        predictor = smalti.Predictor(name, **options)
        processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
        pipeline = transformers.pipeline(kind, name, image_processor=processor)
    return [(pipeline, Image.open(photo), predictor(photo.read_bytes())) for photo in photos]


def assert_ranks(row, expected):
    assert row["top_labels"] == [one["label"] for one in expected]
    np.testing.assert_allclose(row["top_scores"], [one["score"] for one in expected], rtol=1e-3)


@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50"])
def test_classify(name):
    for pipeline, image, row in pipeline_and_rows("image-classification", name):
        assert_ranks(row, pipeline(image))


def test_classify_as_timm():
    import timm
    import torch

    with needs_hub():
        predictor = smalti.Predictor("timm/resnet18.a1_in1k")
        model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    describe = timm.data.ImageNetInfo().index_to_description
    for photo in PHOTOS:
        with torch.no_grad():
            best = model(transform(Image.open(photo))[None])[0].softmax(0).topk(5)
        expected = [{"label": describe(i), "score": p} for p, i in zip(*best, strict=True)]
        assert_ranks(predictor(photo.read_bytes()), expected)


def test_embed():
    for pipeline, image, row in pipeline_and_rows(
        "image-feature-extraction", "facebook/dinov2-small"
    ):
        [expected] = np.array(pipeline(image, pool=True))
        assert_near(row["embedding"], expected / np.linalg.norm(expected))


def test_zero_shot():
    classes = ["a cat", "A cup of coffee!", "a receipt"]
    kind, name = "zero-shot-image-classification", "google/siglip-base-patch16-224"
    for pipeline, image, row in pipeline_and_rows(kind, name, classes=classes):
        assert_ranks(row, pipeline(image, candidate_labels=classes))


def test_detect():
    import torch

    [(pipeline, image, row)] = pipeline_and_rows(
        "object-detection", "facebook/detr-resnet-50", PHOTOS[1:]
    )
    with torch.no_grad():
        outputs = pipeline.model(**pipeline.image_processor(image, return_tensors="pt"))
    finish = pipeline.image_processor.post_process_object_detection
    [expected] = finish(outputs, target_sizes=[image.size[::-1]])
    order = expected["scores"].argsort(descending=True)
    assert "cup" in row["class_labels"]
    assert row["class_indices"] == expected["labels"][order].tolist()
    np.testing.assert_allclose(row["scores"], expected["scores"][order], atol=1e-4)
    inside = expected["boxes"][order].numpy().clip(0, image.size * 2)
    np.testing.assert_allclose(row["boxes"], inside, atol=0.05)


@pytest.mark.parametrize(
    "keys", [{"size": {"shortest_edge": 40, "longest_edge": 67}}, {"size": 50, "max_size": 90}]
)
def test_each_image_gets_the_size_that_detrs_processor_gives_it(keys):
    import transformers

    config = {"image_processor_type": "DetrImageProcessor", **keys}
    processor = transformers.DetrImageProcessorPil.from_dict(config)
    recipe = smalti.Preprocess(smalti.Preprocess(config))
    for size in [(40, 66), (50, 50), *np.random.default_rng(0).integers(9, 200, (60, 2)).tolist()]:
        image = picture(*size)
        assert_same_bits(recipe(image), processor(image, return_tensors="np").pixel_values, size)
