"""Shuffling, shards, epochs, splits and saved state."""

import itertools
import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
import smalti
from support.datasets import ids, marked, numbered
from support.jobs import write

ROWS = 301
ALL = list(range(ROWS))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return numbered(tmp_path_factory.mktemp("order") / "a.parquet", ROWS, row_group_size=40)


def test_rows_and_batches_come_in_stored_order(dataset):
    assert ids(dataset.rows()) == ids(dataset.batches(32)) == ALL
    assert [len(batch["id"]) for batch in dataset.batches(100)] == [100, 100, 100, 1]
    assert ids(dataset.batches(100, drop_last=True)) == ALL[:300]
    assert (len(dataset.batches(100)), len(dataset.batches(100, drop_last=True))) == (4, 3)
    assert list(dataset.batches(1000, drop_last=True, epochs=None)) == []


@pytest.mark.parametrize("window", [None, 1, 7, 64])
def test_order_depends_on_seed_and_epoch_alone(dataset, tmp_path, window):
    def order(source=dataset, **options):
        return ids(source.rows(shuffle=True, shuffle_window=window, **options))

    first = order(seed=0)
    assert sorted(first) == ALL != first
    assert order(threads=1) == order(memory_budget=1) == order(memory_budget=9000) == first
    assert order(columns=["id"]) == first
    assert ids(dataset.batches(17, shuffle=True, shuffle_window=window)) == first
    assert order(numbered(tmp_path / "b.parquet", ROWS)) == first
    assert len({tuple(one) for one in [first, order(seed=1), order(epoch=1)]}) == 3
    assert order(epoch=1, epochs=2) == order(epoch=1) + order(epoch=2)


def test_order_is_the_same_in_every_release(dataset):
    """Saved states, and runs that are to be repeated, rely on it."""
    assert ids(dataset.rows(shuffle=True, shuffle_window=64, seed=3, epoch=2))[:6] == [
        90,
        203,
        153,
        24,
        249,
        44,
    ]


def test_shuffle_mixes_across_row_groups_and_favours_no_place(tmp_path):
    path = write(tmp_path / "a.parquet", {"id": range(8000)}, row_group_size=200)
    batches = smalti.open_dataset(path).batches(64, shuffle=True, shuffle_window=400)
    assert min(len(set(batch["id"] // 200)) for batch in batches) >= 10

    small = smalti.open_dataset(write(tmp_path / "b.parquet", {"id": range(5)}))
    orders = np.array([batch["id"] for batch in small.batches(5, shuffle=True, epochs=1000)])
    counts = np.array([np.bincount(place, minlength=5) for place in orders.T])
    assert np.abs(counts - 200).max() < 50  # Four standard deviations.
    assert len({tuple(order) for order in orders}) >= 118


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize(
    "options",
    [
        {"use_dictionary": False, "compression": "none", "write_page_index": True},
        {"use_dictionary": False, "compression": "snappy"},
        {"dictionary_pagesize_limit": 2000, "compression": "zstd", "write_page_index": True},
        {"dictionary_pagesize_limit": 2000, "compression": "none"},
        {"use_dictionary": False, "column_encoding": {"image": "DELTA_BYTE_ARRAY"}},
    ],
    ids=str,
)
def test_any_row_of_any_kind_of_page_is_found(tmp_path, options, version):
    cells = [None if row % 7 == 3 else marked(row) for row in range(150)]
    pages = {"data_page_size": 1, "write_batch_size": 9, "data_page_version": version}
    table = {"id": range(150), "image": cells}
    path = write(tmp_path / "a.parquet", table, row_group_size=100, **pages, **options)
    dataset = smalti.open_dataset(path, schema={"image": smalti.Field("bytes")})
    for budget in [1, 6000]:
        rows = list(dataset.rows(shuffle=True, memory_budget=budget))
        assert [row["image"] for row in rows] == [cells[row["id"]] for row in rows]


def test_rows_of_very_unequal_sizes_keep_their_order(tmp_path):
    cells = [bytes([row]) * (50_000 if row > 150 else 3) for row in range(200)]
    dataset = smalti.open_dataset(write(tmp_path / "a.parquet", {"id": range(200), "b": cells}))
    for shuffle in [False, True]:
        rows = list(dataset.rows(shuffle=shuffle, memory_budget=600_000))
        assert ids(rows) == ids(dataset.rows(shuffle=shuffle, columns=["id"]))
        assert [row["b"] for row in rows] == [cells[row["id"]] for row in rows]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("rows", "count"), [(ROWS, 4), (10, 3), (2, 5), (12, 4)])
def test_shards_of_fewer_row_groups_than_ranks(tmp_path, rows, count, shuffle):
    dataset = numbered(tmp_path / "a.parquet", rows)

    def shards(**options):
        options |= {"shuffle": shuffle, "shuffle_window": 32}
        return [ids(dataset.rows(shard=(index, count), **options)) for index in range(count)]

    assert sorted(itertools.chain(*shards())) == list(range(rows))
    assert np.ptp([len(shard) for shard in shards()]) <= 1
    dropped, repeated = shards(equal_shards="drop"), shards(equal_shards="repeat")
    assert {len(shard) for shard in dropped} == {rows // count}
    assert len(set(itertools.chain(*dropped))) == rows // count * count
    assert {len(shard) for shard in repeated} == {-(-rows // count)}
    assert set(itertools.chain(*repeated)) == set(range(rows))
    if shuffle and rows == ROWS:
        assert set(shards(epoch=1)[0]) != set(shards()[0])


@pytest.mark.parametrize("taken", [0, 1, 7, 10, 11, 20])
def test_state_gives_exactly_the_remaining_rows(dataset, taken):
    options = {"shuffle": True, "shuffle_window": 50, "seed": 5, "epochs": 2, "shard": (1, 2)}
    whole = ids(dataset.batches(16, **options))
    with dataset.batches(16, **options) as batches:
        before = ids(itertools.islice(batches, taken))
        state = json.loads(json.dumps(batches.state_dict()))
    rest = dataset.batches(16, state=state, **options)
    assert len(rest) == 20 - taken
    assert before + ids(rest) == whole == before + ids(dataset.rows(state=state, **options))


def test_restoring_decodes_nothing_before(tmp_path):
    cells = [b"damaged" if row < 30 else marked(row) for row in range(50)]
    path = write(tmp_path / "a.parquet", {"id": range(50), "image": cells})
    dataset = smalti.open_dataset(path)
    rows = dataset.rows(columns=["id"])
    assert ids(itertools.islice(rows, 30)) == list(range(30))
    assert ids(dataset.rows(state=rows.state_dict())) == list(range(30, 50))


def test_state_of_another_reading_is_refused(dataset):
    state = dataset.rows(shuffle=True, epoch=3).state_dict()
    for source, options, message in [
        (dataset, {"seed": 1}, "seed 0"),
        (dataset, {"shard": (0, 2)}, "shard"),
        (dataset, {"epoch": 0}, "epoch 3"),
        (dataset.split(0.5)[0], {}, "dataset"),
    ]:
        with pytest.raises(smalti.InvalidInputError, match=message):
            source.rows(**{"shuffle": True, "epoch": 3, "state": state} | options)
    for change in [{"version": 3}, {"runs": 0}, {"position": ROWS + 1}, {"position": -1}]:
        with pytest.raises(smalti.InvalidInputError):
            dataset.rows(shuffle=True, epoch=3, state=state | change)


def test_split(dataset):
    rest, held = dataset.split(0.2, seed=0)
    assert (len(rest), len(held)) == (241, 60)
    assert sorted(ids(rest.rows()) + ids(held.batches(7, shuffle=True))) == ALL
    assert ids(held.rows()) == ids(dataset.split(0.2)[1].rows()) == sorted(ids(held.rows()))
    assert ids(held.rows()) != ids(dataset.split(0.2, seed=1)[1].rows())
    inner = held.filter([("id", "<", 150)]).split(0.5)
    parts = [ids(pickle.loads(pickle.dumps(part)).rows()) for part in inner]
    assert sorted(parts[0] + parts[1]) == [row for row in ids(held.rows()) if row < 150]
    assert [len(part) for part in dataset.split(0)] == [ROWS, 0]
    assert list(dataset.split(0)[1].batches(4, shuffle=True)) == []


def test_plain_columns_of_every_type_follow_the_shuffle(tmp_path):
    table = {
        "id": range(40),
        "kind": pa.array([f"k{row % 3}" for row in range(40)]).dictionary_encode(),
        "view": pa.array([str(row) for row in range(40)], pa.string_view()),
        "nested": [{"a": [row]} for row in range(40)],
    }
    dataset = smalti.open_dataset(write(tmp_path / "a.parquet", table, row_group_size=6))
    for row in dataset.split(0.3)[0].rows(shuffle=True):
        n = row["id"]
        assert row == {"id": n, "kind": f"k{n % 3}", "view": str(n), "nested": {"a": [n]}}


@pytest.mark.parametrize(
    "options",
    [
        {"shard": (2, 2)},
        {"shard": (0, 0)},
        {"shard": (1,)},
        {"seed": -1},
        {"epochs": -1},
        {"shuffle_window": 0},
        {"equal_shards": True},
        {"on_error": "ignore"},
        {"columns": []},
        {"columns": ["nothing"]},
        {"threads": -1},
        {"memory_budget": 0},
        {"columns": ["id"], "preprocess": "imagenet"},
    ],
    ids=str,
)
def test_bad_options_are_refused_by_the_call(dataset, options):
    with pytest.raises(smalti.InvalidInputError):
        dataset.rows(**options)
