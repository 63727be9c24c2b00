"""The `smalti` command, run as a user runs it."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from support.graphs import Graph
from support.jobs import CLASSES, COMMAND, RECIPE, classifier, images, predicted, report, run, write

JOB = ["model.onnx", "in.parquet", "--preprocess", RECIPE]
STAGES = ["read", "decode", "preprocess", "model", "write", "idle"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, filter(None, paths))))
    monkeypatch.chdir(tmp_path)
    classifier("model.onnx")
    write(
        tmp_path / "in.parquet",
        {"id": range(5), "note": list("abcde"), "image": [*images(4), None]},
    )


def test_predict():
    Path("labels.txt").write_text("".join(f"class {i}\n" for i in range(CLASSES)))
    ranking = ["--top-k", 2, "--softmax", "--labels", "labels.txt"]
    tuning = ["--threads", 1, "--op-threads", "Conv=0,tanh=1", "--memory-budget", "0.5MB"]
    done = run(
        "predict", *JOB, "-o", "out.parquet", "--keep", "note", "--geometry", *ranking, *tuning
    )
    assert done.stdout == ""
    assert done.stderr.startswith("5 rows, 1 failed")
    assert all(word in done.stderr for word in ["rows/s", "in.parquet, row 4", *STAGES])
    assert "\r" not in done.stderr

    options = {
        "top_k": 2,
        "softmax": True,
        "labels": "labels.txt",
        "keep": ["note"],
        "geometry": True,
    }
    smalti.predict("model.onnx", "in.parquet", "api.parquet", preprocess=RECIPE, **options)
    assert pq.read_table("out.parquet").equals(pq.read_table("api.parquet"))

    assert "--overwrite" in run("predict", *JOB, "-o", "out.parquet", status=1).stderr
    summary = report("predict", *JOB, "-o", "out.parquet", "--overwrite", "--keep", "")
    assert (summary["rows"], summary["failed"], list(summary["stages"])) == (5, 1, STAGES)
    assert pq.read_schema("out.parquet").names == ["logits", "error"]


def test_predict_to_standard_output():
    done = run("predict", *JOB, "--top-k", 1, "--json")
    best = predicted("model.onnx", "in.parquet", top_k=1)["top_indices"].tolist()
    assert [json.loads(line)["top_indices"] for line in done.stdout.splitlines()] == [
        *best[:4],
        None,
    ]
    assert json.loads(done.stderr)["rows"] == 5


def test_progress_bar_on_a_terminal():
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "predict", *JOB, "-o", "out.csv"], stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while part := terminal.read(4096):
            shown += part
    assert b"] 0/5" in shown
    assert b"\r\x1b[K5 rows" in shown


def test_failures_exit_1():
    write(Path("bad.parquet"), {"image": [b"not an image", None]})
    for arguments, message in [
        (["predict", *JOB, "-o", "a.csv", "--on-error", "fail"], "in.parquet, row 4"),
        (["predict", "model.onnx", "bad.parquet", *JOB[2:], "-o", "b.parquet"], "every row failed"),
        (["predict", *JOB, "--op-threads", "Convv=1"], "Convv"),
        (["inspect", "missing.onnx"], "missing.onnx: No such file"),
        (["inspect", os.fsdecode(b"\xff\x1b.parquet")], "\\xff\\x1b.parquet"),
        (["bench", "model.onnx", "--shape", "y=1"], "no such input"),
        (["profile", "model.onnx", "--trace", "in.parquet"], "not a trace"),
    ]:
        assert message in run(*arguments, status=1).stderr
    assert pq.read_table("b.parquet")["error"].null_count == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "predict"),
        (["predcit"], "predcit"),
        (["predict", *JOB[:2]], "--preprocess is required"),
        (["predict", *JOB, "-o", "out.txt"], ".parquet, .jsonl or .csv"),
        (["predict", *JOB, "--softmax"], "--top-k"),
        (["predict", *JOB, "--top-k", "0"], "1 or more"),
        (["predict", *JOB, "--threads", "1,2"], "--threads"),
        (["predict", *JOB, "--op-threads", "Conv"], "NAME=VALUE"),
        (["predict", *JOB, "--memory-budget", "2 pages"], "such as 512MiB"),
        (["predict", *JOB, "--resume"], "--output"),
        (["bench", "in.parquet", "--runs", "3"], "this is a dataset"),
        (["profile", "model.onnx", "--top-k", "3"], "needs a dataset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage_exits_2(arguments, message):
    done = run(*arguments, status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_inspect():
    model = report("inspect", "model.onnx")
    assert model["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["n", 3, 8, 8]}]
    assert (model["opset"], model["parameters"], model["operators"]["Conv"]) == (17, 148, 1)
    assert "logits: float32[n,10]" in run("inspect", "model.onnx").stdout

    dataset = report("inspect", "in.parquet")
    assert (dataset["rows"], dataset["image_columns"]) == (5, ["image"])
    assert dataset["bytes"] == os.path.getsize("in.parquet")
    assert dataset["columns"][0] == {"name": "id", "type": "int64"}
    assert "note: string" in run("inspect", ".").stdout


def test_doctor_and_version():
    facts = json.loads(run("doctor", "--json", env=os.environ | {"SMALTI_THREADS": "3"}).stdout)
    assert (facts["version"], facts["cpu_budget"]) == (smalti.__version__, 3)
    assert facts["instruction_set"] in facts["available_instruction_sets"]
    assert facts["libraries"]["arrow"] == pa.cpp_version
    assert all(facts["libraries"].values())
    assert facts["processor"]
    without = json.loads(
        run("doctor", "--json", env=os.environ | {"SMALTI_DISABLE": "bf16"}).stdout
    )
    assert without["fast_precisions"] == [
        one for one in facts["fast_precisions"] if one != "bfloat16"
    ]
    assert (
        "the choices are"
        in run("doctor", env=os.environ | {"SMALTI_DISABLE": "x"}, status=1).stderr
    )
    assert facts["instruction_set"] in run("doctor").stdout
    assert run("--version").stdout == f"smalti {smalti.__version__}\n"


def test_bench_model():
    classifier("free.onnx", side="side")
    assert "--shape x=" in run("bench", "free.onnx", status=1).stderr
    options = ["--shape", "x=2x3x9x9", "--threads", "1,0", "--runs", 7]
    results = report("bench", "free.onnx", *options)["results"]
    assert [result["threads"] for result in results] == [1, smalti.load("free.onnx").threads]
    for result in results:
        assert (result["runs"], result["shapes"]) == (7, {"x": [2, 3, 9, 9]})
        assert 0 < result["p50_seconds"] <= result["p90_seconds"] <= result["p99_seconds"]
    assert "float32[1,3,8,8]" in run("bench", "model.onnx").stdout


def test_bench_dataset():
    passes = report("bench", "in.parquet", "--threads", "1")["passes"]
    counts = [(one["stage"], one["rows"], one["failed"]) for one in passes]
    assert counts == [("read", 5, 1), ("decode", 5, 1)]
    read = passes[0]["bytes_per_second"] * passes[0]["seconds"]
    assert read == pytest.approx(sum(map(len, images(4))))
    lines = run("bench", "in.parquet", "--preprocess", "clip", "--rows", 2).stdout.splitlines()
    assert lines[2].split()[0:3:2] == ["preprocess", "2"]


def test_profile_model():
    profile = report("profile", "model.onnx", "--runs", 3, "--trace", "trace.json")
    assert {"conv", "tanh", "head"} <= {node for step in profile["steps"] for node in step["nodes"]}
    assert 0 < sum(step["share"] for step in profile["steps"]) <= 1
    assert profile["steps"][0]["fraction_of_peak"] >= 0
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    assert "GFLOP/s" in run("profile", "model.onnx", "--trace", "trace.json").stdout


def test_profile_totals_by_operator_and_what_threads_gain():
    profile = report("profile", "model.onnx", "--runs", 6, "--threads", "1,2")
    assert sum(one["steps"] for one in profile["operators"]) == len(profile["steps"])
    for kind in ("operators", "steps"):
        total = sum(one["by_threads"][1]["seconds"] for one in profile[kind])
        assert total <= profile["by_threads"][1]["seconds"] * 1.000001
    one, two = profile["steps"][0]["by_threads"]
    assert (one["threads"], two["gain"]) == (1, pytest.approx(one["seconds"] / two["seconds"]))
    lines = run("profile", "model.onnx", "--threads", "1,2").stdout.splitlines()
    assert lines[3].split()[:3] == ["operator", "1", "thread"]
    assert "takes one count" in run("profile", *JOB, "--threads", "1,2", status=2).stderr


def test_profile_fits_the_terminal_and_names_what_fusion_overrules():
    g = Graph()
    y = g.Relu(g.Conv(g.input("x", [1, 4, 8, 8]), g.normal(4, 4, 3, 3), name="é" * 300))
    onnx.save(g.model(g.Softmax(y)), "long.onnx")
    options = ["--threads", 2, "--op-threads", "Conv=2,Relu=1,*=2"]
    two = {"env": os.environ | {"SMALTI_THREADS": "2"}}
    text = run("profile", "long.onnx", *options, **two).stdout
    assert max(map(len, text.splitlines())) <= 120
    assert "overruled: --op-threads Relu in " in text
    profile = json.loads(run("profile", "long.onnx", *options, "--json", **two).stdout)
    assert list(profile["overruled"]) == ["Relu"]
    assert {step["threads"] for step in profile["steps"]} == {2}


def test_profile_dataset():
    profile = report("profile", "in.parquet", "--preprocess", "clip", "--trace", "trace.json")
    assert (profile["rows"], profile["failed"], profile["stages"]["model"]) == (5, 1, 0)
    assert profile["stages"]["preprocess"] > 0
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    assert "bottleneck: " in run("profile", "in.parquet").stdout
    assert "this is a dataset" in run("profile", "in.parquet", "--top-k", 1, status=2).stderr


def test_profile_job():
    profile = report("profile", *JOB, "--trace", "trace.json")
    stages = profile["stages"]
    assert sum(stages.values()) == pytest.approx(profile["threads"] * profile["seconds"], 0.05)
    assert profile["bottleneck"] == max(STAGES[:-1], key=stages.get)
    events = [
        e for e in json.loads(Path("trace.json").read_text())["traceEvents"] if e["ph"] == "X"
    ]
    assert {event["name"] for event in events} == set(STAGES[:-1])
    assert sum(event["name"] == "decode" for event in events) == 4
    assert "bottleneck: " in run("profile", *JOB).stdout
    assert sorted(os.listdir()) == ["in.parquet", "model.onnx", "trace.json"]


def test_importing_smalti_leaves_pyarrow_until_it_is_needed():
    script = """
import sys, smalti
smalti.load("model.onnx")
assert "pyarrow" not in sys.modules and "predict" in dir(smalti)
assert all(hasattr(smalti, name) for name in smalti.__all__) and not hasattr(smalti, "other")
assert "pyarrow" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
