import json
from pathlib import Path

import pytest
import smalti
from smalti._preprocess import Preprocess
from support.pictures import assert_same_bits, picture

RESNET = {
    "crop_pct": 0.875,
    "do_normalize": True,
    "feature_extractor_type": "ConvNextFeatureExtractor",
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
    "resample": 3,
    "size": 224,
}
DETR = {"image_processor_type": "DetrImageProcessor", "max_size": 1333, "size": 800}
CLASSES = "Beit Bit Blip ChineseCLIP CLIP ConvNext DeiT Levit MobileNetV1 MobileNetV2 MobileViT"
BOX = {"height": 120, "width": 150}
CONFIGS = [
    *[(name, {}) for name in [*CLASSES.split(), "RTDetr", "Segformer", "Siglip", "ViT"]],
    *[(name, {"size": 131, "crop_size": 96}) for name in [*CLASSES.split(), "Segformer", "ViT"]],
    ("ConvNext", {"size": {"shortest_edge": 224}, "crop_pct": 0.95, "resample": 1}),
    ("CLIP", {"size": {"shortest_edge": 64}, "crop_size": {"height": 71, "width": 99}}),
    ("CLIP", {"size": BOX, "do_center_crop": False, "do_rescale": False}),
    ("Siglip", {"size": 131, "do_center_crop": True, "crop_size": 96}),
    ("ViT", {"size": [50, 70], "do_normalize": False, "rescale_factor": 0.003, "resample": 0}),
    ("Beit", {"size": 256, "do_center_crop": True, "crop_size": 224, "image_mean": 0.4}),
    ("MobileViT", {"size": 288, "do_flip_channel_order": False}),
    ("CLIP", {"size": 96, "do_normalize": None, "do_center_crop": True}),
    ("ViT", {"do_rescale": None}),
    ("ViT", {"do_convert_rgb": True}),
    ("Detr", {"size": BOX}),
    ("Yolos", {}),
    ("Yolos", {"size": {"shortest_edge": 100, "longest_edge": 150}}),
    ("DPT", {"size": 131, "ensure_multiple_of": 14}),
    ("DPT", {"size": BOX, "ensure_multiple_of": 4, "keep_aspect_ratio": True}),
    ("EfficientNet", {"size": 131, "include_top": False, "resample": 0}),
    ("Detr", {"size": {"max_height": 120, "max_width": 150}, "pad_size": BOX}),
]


def test_config_in_a_file_or_folder_however_it_was_saved(tmp_path):
    expected = Preprocess("imagenet", filter="bicubic", rounding="down")
    file = tmp_path / "preprocessor_config.json"
    text = json.dumps(RESNET, indent=2)
    for saved in [text, "\ufeff" + text.replace("\n", "\r\n")]:
        file.write_bytes(saved.encode())
        assert Preprocess(file) == Preprocess(str(tmp_path)) == Preprocess(saved) == expected
    file.write_bytes(text.encode("utf-16"))
    with pytest.raises(smalti.InvalidInputError, match=r"config\.json: .*but got UTF-16"):
        Preprocess(file)
    file.unlink()
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": RESNET}))
    assert Preprocess(tmp_path) == expected


def test_a_config_that_names_no_class_goes_by_the_model_beside_it(tmp_path):
    (tmp_path / "preprocessor_config.json").write_text('{"do_resize": true, "size": 96}')
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    expected = Preprocess(size=96, fit="stretch", mean=0.5, std=0.5, rounding="down")
    assert Preprocess(tmp_path) == expected
    (tmp_path / "config.json").write_text('{"model_type": "net"}')
    with pytest.raises(smalti.UnsupportedError, match="models of type net is not known"):
        Preprocess(tmp_path)


def test_a_processors_config_comes_before_the_older_file(tmp_path):
    nested = {"image_processor": {**RESNET, "size": 96}}
    (tmp_path / "processor_config.json").write_text(json.dumps(nested))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(RESNET))
    assert Preprocess(tmp_path).shape == (3, 96, 96)


def test_a_size_can_be_given_where_the_config_has_none_for_all():
    with pytest.raises(smalti.UnsupportedError, match="gives each image its own size"):
        Preprocess(DETR)([picture(9, 9)] * 2)
    assert Preprocess(DETR, size=800) == Preprocess(
        "imagenet", size=800, fit="letterbox", anchor="top_left", fill="mean", rounding="down"
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"feature_extractor_type": "DonutFeatureExtractor"}, "DonutFeatureExtractor is not known"),
        ({"feature_extractor_type": None}, "lacks image_processor_type"),
        ({"do_thumbnail": True}, '"do_thumbnail" is not known'),
        ({"do_resize": False}, "always resizes"),
        ({"crop_pct": 0}, "crop_pct: expected about 1"),
        ({"resample": None}, "resample: expected a filter's number"),
        ({"resample": 9}, "resample: expected a whole number from 0 to 5"),
        ({"size": {"shortest_edge": "224"}}, 'size.shortest_edge: expected .* but got "224"'),
        ({"do_pad": True, "pad_size": BOX}, "pad_size"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(changes, message):
    with pytest.raises(smalti.Error, match=message):
        Preprocess({**RESNET, **changes})


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "keys"), CONFIGS)
def test_equals_transformers(name, keys, tmp_path):
    import transformers

    config = {"image_processor_type": f"{name}ImageProcessor", **keys}
    processor = getattr(transformers, f"{name}ImageProcessorPil").from_dict(config)
    processor.save_pretrained(tmp_path)
    recipe = Preprocess(config)
    assert Preprocess(tmp_path) == recipe or None in keys.values()  # Nulls are not saved.
    if processor.do_convert_rgb:
        clear = picture(90, 70)
        clear.putalpha(picture(90, 70, seed=1).convert("L"))
        assert_same_bits(recipe(clear), processor(clear, return_tensors="np").pixel_values)
    for size in [(500, 375), (343, 256), (256, 345), (37, 301), (150, 100)]:
        image = picture(*size)
        assert_same_bits(recipe(image), processor(image, return_tensors="np").pixel_values, size)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "keys", "tolerance"),
    [
        ("EfficientNetImageProcessorPil", {"image_std": [0.48, 0.47, 0.46]}, 2e-6),
        ("EfficientNetImageProcessorPil", {"rescale_offset": True, "rescale_factor": 0.008}, 2e-6),
        ("DINOv3ViTImageProcessor", {}, 1.01 / 255 / 0.224),  # It never rounds to whole levels.
    ],
)
def test_processors_that_round_otherwise_are_near(name, keys, tolerance, tmp_path):
    import transformers

    processor = getattr(transformers, name)(**keys)
    processor.save_pretrained(tmp_path)
    for image in [picture(500, 375), picture(37, 301)]:
        expected = processor(image, return_tensors="pt").pixel_values.numpy()
        assert abs(Preprocess(tmp_path)(image) - expected).max() <= tolerance


@pytest.mark.heavy
@pytest.mark.parametrize(
    "model", ["microsoft/resnet-50", "google/vit-base-patch16-224", "facebook/dinov2-small"]
)
def test_published_configs(model):
    from huggingface_hub import hf_hub_download
    from transformers import AutoImageProcessor

    try:
        files = [hf_hub_download(model, f"{kind}config.json") for kind in ["", "preprocessor_"]]
    except OSError as error:
        pytest.skip(f"Hugging Face did not serve {model}: {error}")
    processor = AutoImageProcessor.from_pretrained(Path(files[1]).parent, backend="pil")
    image = picture(343, 256)
    expected = processor(image, return_tensors="np").pixel_values
    assert_same_bits(Preprocess(files[1])(image), expected)
