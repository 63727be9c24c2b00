"""Filters choose the rows that pyarrow's do, and leave unread what they can."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from support.datasets import ids, numbered
from support.jobs import write

VALUES = {
    "small": (pa.int8(), [-128, -1, 0, 5, 127]),
    "wide": (pa.int64(), [-(2**63), 2**53, 2**53 + 1, 2**63 - 1]),
    "unsigned": (pa.uint32(), [0, 7, 2**31, 2**32 - 1]),
    "real": (pa.float64(), [-1.5, 0.0, 0.1, float("inf")]),
    "flag": (pa.bool_(), [False, True]),
    "text": (pa.string(), ["", "a", "ab", "z", "é"]),
    "price": (pa.decimal128(9, 2), [decimal.Decimal(text) for text in ["-0.10", "1.28", "30.00"]]),
    "day": (pa.date32(), [datetime.date(year, 1, 1) for year in [1960, 2020, 2024]]),
    "time": (pa.timestamp("ms"), [datetime.datetime(2020, 1, 1, hour) for hour in [0, 5, 9]]),
}


def test_random_filters_agree_with_pyarrow(tmp_path):
    rng = np.random.default_rng(0)

    def pick(values):
        return values[rng.integers(len(values))]

    columns = {
        name: pa.array([pick([*values, None]) for _ in range(60)], kind)
        for name, (kind, values) in VALUES.items()
    }
    table = pa.table({"id": range(60)} | columns)
    dataset = smalti.open_dataset(write(tmp_path / "a.parquet", table, row_group_size=2))

    def condition():
        name = pick(list(VALUES))
        values = VALUES[name][1]
        sign = pick(["=", "==", "!=", "<", "<=", ">", ">=", "in", "not in"])
        return name, sign, [pick(values), pick([*values, None])] if "in" in sign else pick(values)

    for _ in range(200):
        filters = [[condition() for _ in range(pick([1, 2]))] for _ in range(pick([1, 2]))]
        expected = table.filter(pq.filters_to_expression(filters))["id"].to_pylist()
        assert ids(dataset.rows(columns=["id"], filters=filters)) == expected, filters


def test_values_of_other_types_than_the_column(tmp_path):
    columns = {
        "id": range(3),
        "real": [1.0, float("nan"), 1.0],
        "price": pa.array(VALUES["price"][1]),
        "day": VALUES["day"][1],
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "meta": [{"n": row} for row in range(3)],
        "huge": pa.array([2**64 - 1, 2**64 - 2, 0], pa.uint64()),
    }
    dataset = smalti.open_dataset(write(tmp_path / "a.parquet", columns))
    for condition, expected in [
        (("id", "<", 1.5), [0, 1]),
        (("id", "in", np.array([2, 2**40])), [2]),
        (("id", "in", []), []),
        (("real", "!=", 1), [1]),
        (("price", "=", 1.28), [1]),
        (("day", ">=", "2020-01-01"), [1, 2]),
        (("kind", "=", "a"), [0, 2]),
        (("meta.n", ">", 0), [1, 2]),
        (("huge", "=", 2**64 - 2), [1]),
    ]:
        assert ids(dataset.filter([condition]).rows(columns=["id"])) == expected, condition
    for condition in [
        ("id", "~", 1),
        ("id", "=", None),
        ("id", "=", [1]),
        ("id", "in", 1),
        ("id", "=", "one"),
        ("kind", "=", 1),
        ("meta", "=", 1),
        ("nothing", "=", 1),
        ("id", "="),
    ]:
        with pytest.raises(smalti.InvalidInputError):
            dataset.filter([[condition]])


def test_row_groups_and_partitions_that_are_ruled_out_are_not_read(tmp_path):
    for year in [2023, 2024]:
        numbered(tmp_path / f"year={year}/a.parquet", 30, row_group_size=10)
    for year, groups in [(2023, [0, 1, 2]), (2024, [0, 2])]:
        path = tmp_path / f"year={year}/a.parquet"
        content = bytearray(path.read_bytes())
        for group in groups:
            start = pq.read_metadata(path).row_group(group).column(0).dictionary_page_offset
            content[start : start + 16] = b"\xff" * 16
        path.write_bytes(content)
    dataset = smalti.open_dataset(tmp_path)
    chosen = dataset.filter([("year", "!=", 2023), ("id", ">", 11), ("id", "in", [3, 11, 12, 19])])
    assert (len(chosen), ids(chosen.rows())) == (2, [12, 19])
    with pytest.raises(smalti.InvalidInputError, match="year=2023"):
        dataset.filter([("id", ">", 11)])
