"""JSON Lines and CSV."""

import csv
import datetime
import decimal
import json

import numpy as np
import pyarrow as pa
import pytest
import smalti
from support.jobs import RECIPE, images, predicted, write
from support.pictures import assert_same_bits

COLUMNS = {
    "big": pa.array([2**63 + 1, None], pa.uint64()),
    "real": [-2.0, float("nan")],
    "edge": [float("-inf"), 1e300],
    "flag": [True, None],
    'a "name"': ['é "\\\n\x01,', ""],
    "category": pa.array(["a", None]).dictionary_encode(),
    "price": [decimal.Decimal("-1.50"), None],
    "day": [datetime.date(2020, 1, 2), None],
    "blob": [b"\xff\x00", None],
    "nested": [{"boxes": [[1, None], []], "tag": "="}, None],
}


def written(model, folder, name, columns):
    rows = len(next(iter(columns.values())))
    dataset = write(folder / "columns.parquet", {"image": images(rows)} | columns)
    smalti.predict(model, dataset, folder / name, preprocess=RECIPE, keep=list(columns))
    return (folder / name).open(newline="", encoding="utf-8"), predicted(model, dataset)["logits"]


def test_json_lines(model, tmp_path):
    file, logits = written(model, tmp_path, "out.jsonl", COLUMNS)
    with file:
        rows = [json.loads(line, parse_constant=pytest.fail) for line in file]
    assert_same_bits(np.float32([row.pop("logits") for row in rows]), logits)
    assert rows[0] == {
        "big": 2**63 + 1,
        "real": -2.0,
        "edge": None,
        "flag": True,
        'a "name"': 'é "\\\n\x01,',
        "category": "a",
        "price": "-1.50",
        "day": "2020-01-02",
        "blob": "/wA=",
        "nested": {"boxes": [[1, None], []], "tag": "="},
        "error": None,
    }
    assert isinstance(rows[0]["real"], float)
    assert rows[1] == dict.fromkeys(rows[0]) | {"edge": 1e300, 'a "name"': ""}


def test_csv(model, tmp_path):
    file, logits = written(model, tmp_path, "out.CSV", COLUMNS)
    with file:
        header, first, second = csv.reader(file)
    assert header == [*COLUMNS, "logits", "error"]
    assert first[:5] == [str(2**63 + 1), "-2.0", "'-inf", "true", 'é "\\\n\x01,']
    assert first[5:9] == ["a", "-1.50", "2020-01-02", "/wA="]
    assert json.loads(first[9]) == COLUMNS["nested"][0]
    assert second[:10] == ["", "nan", "1e+300", *[""] * 7]
    assert_same_bits(np.float32([json.loads(first[10]), json.loads(second[10])]), logits)


def test_no_csv_cell_is_a_formula(model, tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1"]
    file, _ = written(model, tmp_path, "out.csv", {"=name": [*formulas, 'a","=1', "a=b"]})
    with file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=name", *[f"'{text}" for text in formulas], 'a","=1', "a=b"]
