"""The same script runs on ONNX Runtime and on the stand-in, and must see the same things."""

import gc
import importlib
import json
import queue
import subprocess
import sys
import threading
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as real
import pytest
import smalti
import smalti.compat.onnxruntime as ours
from support.graphs import Graph
from support.hub import needs_hub

from bench.pretrained import PRETRAINED, VOICE

MODEL = onnx.parser.parse_model("""
<ir_version: 9, opset_import: ["": 17], producer_name: "maker", model_version: 3, domain: "org",
 doc_string: "about", metadata_props: ["stride": "32"]>
net (float[batch,?,2] x, int64 rate) => (float[batch,?,2] y, double z) <float[2] w = {1.0, -2.0}> {
  scaled = Mul(x, w)
  y = Tanh(scaled)
  z = Cast<to = 11>(rate)
}""").SerializeToString()
X = np.arange(12, dtype=np.float32).reshape(2, 3, 2) / 8
FEED = {"x": X, "rate": np.array(16000)}

either = pytest.mark.parametrize("ort", [real, ours], ids=["real", "ours"])


def assert_right(y, z=16000.0):
    np.testing.assert_allclose(y, np.tanh(X * np.float32([1, -2])), atol=1e-6, strict=True)
    assert z == 16000.0


@either
def test_a_session_takes_what_scripts_give_it(ort, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(MODEL)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = 64, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 3
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    cpu = "CPUExecutionProvider"
    sessions = [
        ort.InferenceSession(MODEL),
        ort.InferenceSession(str(path), options, [cpu]),
        ort.InferenceSession(path, sess_options=None, providers=[(cpu, {})]),
        ort.InferenceSession(options.optimized_model_filepath),
    ]
    for session in sessions:
        assert_right(*session.run(None, FEED))
        assert session.get_providers() == [cpu]
    assert cpu in ort.get_available_providers()
    assert [int(part) for part in ort.__version__.split(".")] >= [1, 20]


@either
def test_a_session_describes_its_model(ort):
    session = ort.InferenceSession(MODEL)
    inputs = [(value.name, value.type, value.shape) for value in session.get_inputs()]
    assert inputs == [("x", "tensor(float)", ["batch", None, 2]), ("rate", "tensor(int64)", [])]
    assert [value.type for value in session.get_outputs()] == ["tensor(float)", "tensor(double)"]
    meta = session.get_modelmeta()
    assert meta.custom_metadata_map == {"stride": "32"}
    header = meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.version
    assert header == ("maker", "net", "org", "about", 3)


@either
def test_run_gives_a_list_in_the_order_asked_for(ort):
    session = ort.InferenceSession(MODEL)
    assert_right(*session.run([], FEED, ort.RunOptions()))
    assert_right(*reversed(session.run(["z", "y"], FEED)))
    assert_right(*session.run(["y"], FEED | {"x": X.tolist()}))
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(lambda _: session.run(None, FEED), range(16)):
            assert_right(*outputs)
    with pytest.raises(ValueError, match="rate"):
        session.run(None, {"x": X})


@either
def test_bindings_read_and_write_the_callers_memory(ort):
    session = ort.InferenceSession(MODEL)
    binding = session.io_binding()
    x, y = np.zeros_like(X), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("rate", np.array(16000))
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    x[...] = X
    gc.collect()
    session.run_with_iobinding(binding)
    assert_right(y)
    assert_right(*reversed(binding.copy_outputs_to_cpu()))

    result = ort.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32)
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
    binding.bind_ortvalue_output("y", result)
    session.run_with_iobinding(binding)
    assert_right(result.numpy())
    assert (result.shape(), result.data_type()) == ([2, 3, 2], "tensor(float)")
    assert binding.get_outputs()[0].data_ptr() == result.data_ptr()


def profile_of(ort, folder):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / ort.__name__)
    session = ort.InferenceSession(MODEL, options)
    for _ in range(3):
        assert_right(*session.run(None, FEED))
    return json.loads(Path(session.end_profiling()).read_text())


def test_a_profile_has_onnx_runtimes_events(tmp_path):
    expected, actual = (profile_of(ort, tmp_path) for ort in (real, ours))

    def of(events, category):
        return [event for event in events if event["cat"] == category]

    def types(fields):
        return {key: type(value) for key, value in fields.items()}.items()

    names = [[event["name"] for event in of(events, "Session")] for events in (expected, actual)]
    assert names[0] == names[1]
    model = next(event for event in of(expected, "Node") if event["args"]["op_name"] == "Mul")
    runs = [event for event in actual if event["name"] == "model_run"]
    for event in of(actual, "Node"):
        assert types(event) == types(model)
        assert event["name"].endswith("_kernel_time")
        assert set(model["args"]) - set(event["args"]) <= {
            key for key in model["args"] if "mem_" in key
        }
        assert any(run["ts"] <= event["ts"] <= run["ts"] + run["dur"] for run in runs)
    first = of(actual, "Node")[0]["args"]
    assert first["fused_nodes"] == ["Mul_0", "Tanh_1"]
    for key in (
        "op_name",
        "provider",
        "activation_size",
        "parameter_size",
        "output_size",
        "output_type_shape",
    ):
        assert first[key] == model["args"][key]


def test_a_device_that_is_missing_is_never_replaced_silently():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        ours.InferenceSession(MODEL, providers=["CUDAExecutionProvider"])
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        ours.InferenceSession(MODEL, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    with pytest.raises(smalti.UnsupportedError, match="cuda"):
        ours.OrtValue.ortvalue_from_numpy(X, "cuda")


@pytest.mark.parametrize("ort", [real, ours])
def test_what_real_programs_use(ort, tmp_path):
    errors = importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")
    (path := tmp_path / "a.onnx").write_bytes(b"junk")
    for kind, source in [(errors.InvalidProtobuf, path), (errors.NoSuchFile, tmp_path / "b.onnx")]:
        with pytest.raises(kind):
            ort.InferenceSession(source)
    text = '<ir_version: 9, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), path)
    ort.preload_dlls()
    settings, options = ort.SessionOptions(), ort.RunOptions()
    settings.intra_op_num_threads = -1
    session = ort.InferenceSession(path, settings)
    session.enable_fallback()
    assert (session._model_path, ort.OrtDevice.make("cpu", 0).device_type()) == (str(path), 0)
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": np.ones(3, "f")})
    options.terminate = True
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, {"x": np.ones(2, "f")}, options)

    settings.intra_op_num_threads = 2
    session, answers, feed = (
        ort.InferenceSession(path, settings),
        queue.Queue(),
        {"x": np.ones(2, "f")},
    )
    session.run_async(
        ["y"], feed, lambda y, data, error: answers.put((y[0].tolist(), data, error)), 7
    )
    assert answers.get(timeout=60) == ([-1, -1], 7, "")


SPEAK = """
import importlib, sys, wave
sys.modules["onnxruntime"] = importlib.import_module(sys.argv[1])
from piper import PiperVoice, SynthesisConfig

voice = PiperVoice.load(sys.argv[2])
assert type(voice.session).__module__.startswith(sys.argv[1])
with wave.open(sys.argv[3], "wb") as file:
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    voice.synthesize_wav("Smalti are glass tiles. They make mosaics!", file, quiet)
    voice.synthesize_wav("And this part is drawn at random. " * 16, file, set_wav_format=False)
"""


@pytest.mark.heavy
def test_piper_speaks_unchanged(tmp_path):
    from huggingface_hub import hf_hub_download

    with needs_hub():
        repository = PRETRAINED["piper"].repository
        voice, _ = (hf_hub_download(repository, VOICE + suffix) for suffix in ("", ".json"))
    sounds = []
    for ort in (real, ours):
        path = tmp_path / f"{ort.__name__}.wav"
        subprocess.run([sys.executable, "-c", SPEAK, ort.__name__, voice, path], check=True)
        with wave.open(str(path)) as file:
            sounds.append(np.frombuffer(file.readframes(-1), np.int16) / 32768)
    repeatable = 2 * 22050
    assert np.abs(sounds[0][:repeatable]).max() > 0.5
    np.testing.assert_allclose(sounds[1][:repeatable], sounds[0][:repeatable], atol=2e-3)
    # In either runtime a sentence's length varies by 2% and its loudness by 11%. Over sixteen
    # sentences, these bounds are seven standard deviations of the difference.
    assert len(sounds[1]) == pytest.approx(len(sounds[0]), rel=0.05)
    assert sounds[1][repeatable:].std() == pytest.approx(sounds[0][repeatable:].std(), rel=0.28)


def test_threads_by_operator_go_through_the_options():
    g = Graph()
    contents = g.model(g.Relu(g.input("x", [4]))).SerializeToString()
    options = ours.SessionOptions()
    options.add_session_config_entry("smalti.op_threads", "Relu=1, *=0")
    assert options.op_threads == {"Relu": 1, "*": 0}
    ours.InferenceSession(contents, options)
    options.op_threads = {"Conv": 1}
    with pytest.raises(smalti.Error, match="neither an operator nor a node"):
        ours.InferenceSession(contents, options)
    with pytest.raises(ValueError, match="must be such as"):
        options.add_session_config_entry("smalti.op_threads", "Relu")


def test_onnx_runtimes_blocked_layout_is_refused_with_a_way_out_that_works(tmp_path):
    g = Graph()
    model = g.model(g.conv(g.input("x", [1, 32, 8, 8]), 32, 32, 3, 3)).SerializeToString()

    def saved(level):
        options = real.SessionOptions()
        options.graph_optimization_level = getattr(real.GraphOptimizationLevel, level)
        options.optimized_model_filepath = str(tmp_path / f"{level}.onnx")
        real.InferenceSession(model, options)
        return options.optimized_model_filepath

    with pytest.raises(smalti.UnsupportedError, match=r"blocked layout.*ORT_ENABLE_EXTENDED"):
        ours.InferenceSession(saved("ORT_ENABLE_ALL"))
    assert ours.InferenceSession(saved("ORT_ENABLE_EXTENDED")).get_inputs()[0].name == "x"


def test_terminate_ends_a_run_that_is_under_way():
    endless = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (float[1] x, bool go) => (float[1] y) {
            y = Loop<body = turn (int64 i, bool on, float[1] v) => (bool still, float[1] w) {
                still = Identity(on)
                w = Neg(v)
            }>("", go, x)
        }""")
    session, options = ours.InferenceSession(endless.SerializeToString()), ours.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    with pytest.raises(Exception, match="terminate"):
        session.run(None, {"x": np.ones(1, "f"), "go": np.array(True)}, options)
