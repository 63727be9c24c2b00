import json

import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image

# Where scikit-image's own cascade detector puts the astronaut's face.
FACE = np.array([177, 69, 267, 159])


def overlap(a, b):
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


@pytest.mark.parametrize("fit", ["letterbox", "stretch"])
def test_boxes_land_on_the_upright_original(fit, run_example, test_data, tmp_path):
    portrait = Image.fromarray(skimage.data.astronaut()[:, :400])
    portrait.save(tmp_path / "a_upright.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    portrait.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "b_rotated.png", exif=exif)
    portrait.crop((100, 0, 400, 300)).resize((900, 900)).save(tmp_path / "c_enlarged.jpg")
    Image.fromarray(skimage.data.rocket()).save(tmp_path / "d_nobody.jpg")
    (tmp_path / "e_damaged.jpg").write_bytes(b"not an image")

    model = test_data / "onnx-models/ultraface/version-RFB-320.onnx"
    printed = run_example("detect_faces.py", model, tmp_path, "--fit", fit).stdout
    upright, rotated, enlarged, nobody, damaged = map(json.loads, printed.splitlines())

    [face] = upright["faces"]
    assert face["score"] > 0.9
    assert overlap(np.array(face["box"]), FACE) > 0.6
    assert rotated["faces"] == upright["faces"]
    [face] = enlarged["faces"]
    assert overlap(np.array(face["box"]), (FACE - [100, 0, 100, 0]) * 3) > 0.6
    assert (nobody["faces"], nobody["error"]) == ([], None)
    assert damaged["faces"] == []
    assert damaged["error"]
