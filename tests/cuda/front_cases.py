"""The device "cuda" through Python, the command and MXNet's API. test_cuda.py runs it."""

import ctypes
import json
import os
import resource

import numpy as np
import pyarrow.parquet as pq
import pytest
import smalti
from onnx import helper
from PIL import Image
from support import symbols
from support.jobs import (
    RECIPE,
    classifier,
    identity,
    images,
    predicted,
    report,
    run,
    save_model,
    write,
)
from support.pictures import assert_same_bits, encode, picture

from bench.predict_api import CallError


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "model.onnx")


@pytest.fixture
def dataset(tmp_path):
    files = images(40)
    files[3], files[17] = None, files[17][:30]
    return write(tmp_path / "in.parquet", {"id": range(40), "image": files}, row_group_size=7)


@pytest.mark.parametrize("fit", ["crop", "stretch", "letterbox"])
def test_a_job_feeds_the_model_the_cpus_bits(fit, tmp_path):
    files = [encode(picture(31, 22, turn), "JPEG", orientation=turn) for turn in range(1, 9)]
    files += [encode(picture(9, 40).convert(mode), "PNG") for mode in ("L", "LA", "RGBA", "P")]
    dataset = write(tmp_path / "in.parquet", {"image": files + images(30)})
    recipe = json.dumps({"size": 8, "fit": fit, "mean": [0.4, 0.5, 0.6], "std": 0.3})
    models = [smalti.load(identity(tmp_path / "m.onnx"), device=name) for name in ("cuda", "cpu")]
    on_gpu, on_cpu = (predicted(one, dataset, preprocess=recipe, geometry=True) for one in models)
    assert on_gpu.keys() == on_cpu.keys()
    for name in on_cpu:
        assert_same_bits(on_gpu[name], on_cpu[name], name)


@pytest.mark.parametrize("batch", ["n", 1, 3])
def test_the_command_predicts_and_keeps_failed_rows_in_place(batch, dataset, tmp_path):
    model = classifier(tmp_path / "model.onnx", batch=batch)

    def table(device, threads):
        out = tmp_path / f"{device}{threads}.parquet"
        options = ["--preprocess", RECIPE, "--device", device, "--threads", threads]
        run("predict", model, dataset, "-o", out, *options)
        return pq.read_table(out)

    on_gpu, on_cpu = table("cuda", 2), table("cpu", 2)
    assert on_gpu == table("cuda", 1)
    assert on_gpu.drop("logits") == on_cpu.drop("logits")
    assert on_gpu["logits"].null_count == 2
    good = [one["logits"].drop_null().to_pylist() for one in (on_gpu, on_cpu)]
    np.testing.assert_allclose(*good, rtol=0, atol=1e-5)


def test_rows_go_in_batches_whatever_the_axes_are_called(dataset, tmp_path):
    path = save_model(
        tmp_path / "model.onnx",
        [helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)],
        ["images", 3, 8, 8],
        {"y": ["unk__1", 3]},
    )
    module = ctypes.CDLL(None)
    if not hasattr(module, "cuda_double_counts"):
        pytest.skip("only the double counts launches")
    names = "allocations alive bytes_up bytes_down launches graph_launches loads spins spoiled"
    fields = {"_fields_": [(name, ctypes.c_int64) for name in names.split()]}
    module.cuda_double_counts.restype = type("Counts", (ctypes.Structure,), fields)
    model = smalti.load(path, device="cuda")
    model.prepare({"x": (16, 3, 8, 8)})
    before = module.cuda_double_counts().graph_launches
    assert len(predicted(model, dataset, preprocess=RECIPE)["y"]) == 40
    assert module.cuda_double_counts().graph_launches - before <= 4


def test_a_job_does_not_resume_on_another_device(model, tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    dataset = write(tmp_path / "many.parquet", {"image": images(20) * 100})
    job = ["predict", model, dataset, "-o", tmp_path / "out.parquet", "--preprocess", RECIPE]
    assert "kept for --resume" in run(*job, status=1, preexec_fn=fill_the_disk).stderr
    assert "cannot resume" in run(*job, "--resume", "--device", "cuda", status=1).stderr


def test_timing_and_profiles_show_the_transfers(model):
    loaded = smalti.load(model, device="cuda")
    assert loaded.device == "cuda"
    future = loaded.submit({"x": np.ones((1, 3, 8, 8), np.float32)})
    future.result()
    assert future.timing.transfer > 0
    assert future.timing.compute > 0

    profile = report("profile", model, "--device", "cuda", "--runs", 2)
    assert [step["kernel"] for step in profile["steps"]] == [
        *["transfer", "copy", "gather and cublas", "reduce", "cublas", "transfer"]
    ]
    assert profile["peak_flops_per_core"] is None
    assert (
        "timed by events on cuda" in run("profile", model, "--device", "cuda", "--runs", 2).stdout
    )
    assert report("bench", model, "--device", "cuda", "--runs", 2)["results"][0]["runs"] == 2


def test_threads_for_operators_are_refused(model):
    with pytest.raises(smalti.InvalidInputError, match="applies to the CPU"):
        smalti.load(model, device="cuda", op_threads={"Conv": 1})


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_and_the_parent_goes_on(model):
    loaded, feeds = smalti.load(model, device="cuda"), {"x": np.ones((1, 3, 8, 8), np.float32)}
    before = loaded.run(feeds)["logits"]
    if (child := os.fork()) == 0:
        try:
            loaded.run(feeds)
        except smalti.UnsupportedError as error:
            os._exit(7 if "forked" in str(error) else 1)
        os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert_same_bits(loaded.run(feeds)["logits"], before)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "float16", "complex64", "U3"])
@pytest.mark.parametrize("shape", [(5, 3), (4, 0), (3, 7, 2), (700_000, 4)])
def test_index_copy_has_the_cpus_bits(shape, dtype):
    random, axis = np.random.default_rng(0), len(shape) - 2
    old = random.integers(0, 99, shape).astype(dtype)
    for count in (0, 9):
        index = random.integers(-shape[axis], shape[axis], count)
        new = np.take(old[::-1], random.integers(0, shape[axis], count), axis)
        expected = smalti.index_copy(old, index, new, axis=axis)
        assert_same_bits(smalti.index_copy(old, index, new, axis=axis, device="cuda"), expected)
        place = old.copy()
        smalti.index_copy(place, index, new, axis=axis, out=place, device="cuda")
        assert_same_bits(place, expected)
        gradients = (
            smalti.index_copy_backward(old, index, axis=axis, device=d) for d in ("cuda", "cpu")
        )
        for pair in zip(*gradients, strict=True):
            assert_same_bits(*pair)


def test_index_copy_checks_before_it_writes():
    old = np.arange(3.0)
    with pytest.raises(smalti.InvalidInputError, match="index 3 at position 1"):
        smalti.index_copy(old, [0, 3], [7.0, 8.0], out=old, device="cuda")
    assert old.tolist() == [0, 1, 2]


def test_a_mosaic_is_the_same_file(tmp_path):
    for name, numbers in {"tiles": range(20), "more": range(20, 30)}.items():
        (tmp_path / name).mkdir()
        for number in numbers:
            picture(40, 30, number).save(tmp_path / f"{name}/{number}.png")
    target = tmp_path / "target.png"
    picture(20, 15).resize((150, 110)).save(target)

    for device in ("cpu", "cuda"):
        outputs = ["-o", tmp_path / f"{device}.png", "--placement", tmp_path / f"{device}.json"]
        run(
            "mosaic",
            target,
            tmp_path / "tiles",
            "--across",
            7,
            "--scale",
            1,
            "--device",
            device,
            *outputs,
        )
    for suffix in ("png", "json"):
        assert (tmp_path / f"cuda.{suffix}").read_bytes() == (
            tmp_path / f"cpu.{suffix}"
        ).read_bytes()

    def after_changes(device):
        library = smalti.mosaic.TileLibrary(tmp_path / "tiles", size=32, device=device)
        pixels = np.asarray(Image.open(target))
        library.generate(pixels, cell=20)
        library.add(tmp_path / "more")
        library.remove(library.names[:5])
        return library.generate(pixels, cell=20).render(scale=1)

    assert_same_bits(after_changes("cuda"), after_changes("cpu"))


def test_mxnets_device_type_2_is_the_gpu():
    x, s = symbols.normal(2, 3, 8, 8), symbols.classifier()
    with s.predictor({"data": x.shape}, device=2) as predictor:
        symbols.assert_near(predictor.run({"data": x})[0], symbols.classify(s.stored, x)["prob"])
    with pytest.raises(CallError, match='"cuda:9" is not available'):
        s.predictor({"data": x.shape}, device=2, device_id=9)


def test_doctor_compares_each_gpu_with_the_cpu():
    gpus = report("doctor")["gpus"]
    assert gpus
    for gpu in gpus:
        faults = {check["name"]: check["fault"] for check in gpu["checks"]}
        assert faults == dict.fromkeys(["models", "preprocessing", "index_copy", "mosaics"])
