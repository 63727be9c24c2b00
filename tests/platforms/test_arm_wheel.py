"""The aarch64 wheel, in Debian's Python under qemu, beside this build."""

import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.checkpoints import photos, save_checkpoint, tiny_vit
from support.graphs import Graph
from support.pictures import assert_same_bits, picture
from support.platforms import ARM, ROOT, marks_for, output_of

pytestmark = marks_for("arm", ARM)
TOUR = Path(__file__).with_name("tour.py")


@pytest.fixture(scope="module")
def tours(tmp_path_factory):
    """What tour.py finds here, and on ARM."""
    folder = tmp_path_factory.mktemp("wheel")
    [wheel] = ARM.glob("dist/smalti-*-abi3-manylinux*aarch64.whl")
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)]
    where = [*platforms, "--python-version=3.11", "--only-binary=:all:", "--target=packages"]
    output_of(sys.executable, "-m", "pip", "install", "--no-compile", *where, wheel, cwd=folder)

    photos(folder / "photos")
    for seed, ending in enumerate(["jpg", "webp", "gif", "tiff"] * 3):
        picture(90 + seed, 70, seed).save(folder / f"photos/more{seed}.{ending}")
    save_checkpoint(folder / "checkpoint", *tiny_vit())
    g = Graph()  # Only its second layer is deep enough for int8.
    x = g.Relu(g.conv(g.input("image", ["n", 3, 32, 32]), 3, 128, 4, 4, strides=[4, 4]))
    g.Flatten(g.GlobalAveragePool(g.conv(x, 128, 128, 1, 1)))
    g.nodes[-1].output[0] = "logits"
    onnx.save(g.model("logits"), folder / "model.onnx")

    output_of(sys.executable, TOUR, "here.pickle", cwd=folder)
    python = ["qemu-aarch64", "-L", ARM / "root", ARM / "root/usr/bin/python3"]
    output_of(*python, TOUR, "arm.pickle", cwd=folder, variables={"PYTHONPATH": "packages"})
    here, arm = (pickle.loads((folder / f"{n}.pickle").read_bytes()) for n in ("here", "arm"))
    assert arm["machine"] == "aarch64"
    assert not Path(arm["package"]).is_relative_to(ROOT)
    return here, arm


@pytest.mark.parametrize("what", ["tensors", "batches", "mosaic"])
def test_the_same_bits(tours, what):
    here, arm = tours
    for actual, expected in zip(arm[what], here[what], strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("what", ["job", "checkpoint"])
def test_the_same_answers(tours, what):
    here, arm = tours
    np.testing.assert_allclose(arm[what], here[what], atol=1e-4 * np.abs(here[what]).max())


def test_int8_is_near_to_float32(tours):
    _, arm = tours
    assert 0 < np.linalg.norm(arm["int8"] - arm["job"]) < 0.02 * np.linalg.norm(arm["job"])
