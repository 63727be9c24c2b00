"""smalti.compat.petastorm where it must do better than Petastorm, and what it refuses."""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from smalti.compat.petastorm import (
    NoDataAvailableError,
    TransformSpec,
    make_batch_reader,
    make_reader,
)
from smalti.compat.petastorm.codecs import CompressedImageCodec, NdarrayCodec, ScalarCodec
from smalti.compat.petastorm.etl.dataset_metadata import (
    get_schema_from_dataset_url,
)
from smalti.compat.petastorm.ngram import NGram
from smalti.compat.petastorm.predicates import in_intersection, in_lambda, in_reduce, in_set
from smalti.compat.petastorm.selectors import SingleIndexSelector
from smalti.compat.petastorm.spark import make_spark_converter
from smalti.compat.petastorm.unischema import Unischema, UnischemaField
from smalti.compat.petastorm.weighted_sampling_reader import WeightedSamplingReader
from support.jobs import write

SCHEMA = Unischema(
    "Test",
    [
        UnischemaField("id", np.int64, (), ScalarCodec()),
        UnischemaField("image", np.uint8, (2, 2), CompressedImageCodec("png")),
        UnischemaField("tags", np.uint16, (None,), NdarrayCodec()),
    ],
)
ALL = list(range(60))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compat")
    rows = [{"id": n, "image": np.full((2, 2), n, np.uint8), "tags": [n, n + 1]} for n in ALL]
    smalti.write_dataset(folder, rows, schema=SCHEMA.as_smalti_schema(), row_group_bytes=2000)
    assert pq.read_metadata(folder / "part-00000.parquet").num_row_groups == 6
    return f"file://{folder}"


def read(url, make=make_reader, **options):
    with make(url, **options) as reader:
        return [int(n) for item in reader for n in np.atleast_1d(item.id)]


def test_schema_comes_back_and_codecs_decode(url):
    schema = get_schema_from_dataset_url(url)
    assert schema.fields == SCHEMA.fields
    assert list(schema.create_schema_view([SCHEMA.tags, "i."]).fields) == ["tags", "id"]
    batch = next(make_batch_reader(url, shuffle_row_groups=False))
    assert schema.image.codec.decode(schema.image, batch.image[3]).tolist() == [[3, 3], [3, 3]]
    assert schema.tags.codec.decode(schema.tags, batch.tags[3]).tolist() == [3, 4]


@pytest.mark.parametrize("make", [make_reader, make_batch_reader])
def test_seed_zero_counts_and_each_epoch_and_row_group_has_its_own_order(url, make):
    options = {"seed": 0, "shuffle_rows": True, "num_epochs": 2}
    order = read(url, make, workers_count=1, **options)
    assert order == read(url, make, workers_count=7, reader_pool_type="process", **options)
    assert sorted(order[:60]) == sorted(order[60:]) == ALL
    assert order[:60] != order[60:]
    groups = np.reshape(read(url, make, shuffle_row_groups=False, **options), (-1, 10))
    assert len({tuple(group % 10) for group in groups}) == 12


@pytest.mark.parametrize("count", [4, 9])
def test_shards_are_equal_and_change_with_seed_and_epoch(url, count):
    def shards(**options):
        return [read(url, cur_shard=index, shard_count=count, **options) for index in range(count)]

    for options in [{}, {"seed": 1}]:
        assert sorted(itertools.chain(*shards(**options))) == ALL
    assert np.ptp([len(shard) for shard in shards()]) <= 1
    assert sorted(itertools.chain(*(shards(seed=rank)[rank] for rank in range(count)))) == ALL
    assert set(shards(shard_seed=1)[0]) != set(shards(shard_seed=2)[0])
    assert any(len(set(shard)) > len(shard) / 2 for shard in shards(num_epochs=2))
    with pytest.raises(NoDataAvailableError):
        make_reader(url, cur_shard=0, shard_count=61)


def test_shuffled_rows_under_a_predicate_keep_their_own_fields(url):
    predicate = in_intersection([5, 31], "tags")
    with make_reader(url, ["id", "image"], shuffle_rows=True, predicate=predicate) as reader:
        assert sorted((row.id, row.image[0, 0]) for row in reader) == [
            (n, n) for n in [4, 5, 30, 31]
        ]


@pytest.mark.filterwarnings("ignore:the dataset has no Unischema")
@pytest.mark.parametrize(
    "make", [make_reader, pytest.param(make_batch_reader, marks=pytest.mark.heavy)]
)
@pytest.mark.parametrize("pool", ["dummy", "thread"])
def test_predicate_on_two_partitions_with_a_transform_on_another_field(tmp_path, make, pool):
    for a, b in itertools.product(range(3), "xy"):
        numbers = [100 * a + 10 * "xy".index(b) + row for row in range(3)]
        write(tmp_path / f"a={a}/b={b}/0.parquet", {"id": numbers, "v": numbers})

    def negate(rows):
        rows["v"] = -rows["v"]
        return rows

    for predicate in [
        in_reduce([in_set([1, 2], "a"), in_set(["y"], "b")], all),
        in_lambda(["a", "b"], lambda a, b: (a > 0) & (b == "y")),
    ]:
        options = {"predicate": predicate, "transform_spec": TransformSpec(negate)}
        with make(
            f"file://{tmp_path}", reader_pool_type=pool, shuffle_rows=True, **options
        ) as reader:
            rows = [row for item in reader for row in zip(*map(np.atleast_1d, item), strict=True)]
        assert sorted(rows) == [(n, -n, n // 100, "y") for n in [110, 111, 112, 210, 211, 212]]


def test_batches_keep_their_types_with_ragged_lists_and_null_strings(tmp_path):
    table = {
        "boxes": [[1.0], [2.0, 3.0], [4.0], [5.0]],
        "s": ["a", None, "b", "c"],
        "n": [1, None, 2, 3],
    }
    path = write(tmp_path / "a.parquet", table, row_group_size=2)
    first, second = make_batch_reader([f"file://{path}"], shuffle_row_groups=False)
    assert [box.tolist() for box in first.boxes] == table["boxes"][:2]
    assert (first.s.tolist(), first.n.tolist(), first.n.dtype) == (["a", None], [1, None], np.int64)
    assert (second.boxes.shape, second.s.dtype.kind) == ((2, 1), "U")


def test_transform_edits_the_schema_and_is_held_to_it(url):
    edits = [("id", np.float32, (), False)]
    spec = TransformSpec(lambda row: row | {"id": np.float32(1)}, edits, removed_fields=["tags"])
    assert next(make_reader(url, transform_spec=spec))._fields == ("image", "id")
    spec = TransformSpec(selected_fields=["tags", "id"])
    assert next(make_batch_reader(url, transform_spec=spec))._fields == ("tags", "id")
    with pytest.raises(ValueError, match="stray"):
        next(make_reader(url, transform_spec=TransformSpec(lambda row: row | {"stray": 1})))


def test_life_of_a_reader(url, tmp_path):
    (tmp_path / "mine").touch()
    with make_reader(url, cache_location=str(tmp_path)) as reader:
        reader.next()
        with pytest.raises(NotImplementedError):
            reader.reset()
        assert (len(list(reader)), reader.last_row_consumed) == (59, True)
        reader.reset()
        assert len(list(reader)) == 60
    assert (tmp_path / "mine").exists()
    with pytest.raises(RuntimeError, match="stopped"):
        next(reader)
    assert read(url, num_epochs=None, predicate=in_set([], "id")) == []


def test_weighted_sampling(url):
    np.random.seed(0)
    readers = [
        make_reader(url, num_epochs=None, predicate=in_set(range(n, n + 30), "id")) for n in (0, 30)
    ]
    with WeightedSamplingReader(readers, [3, 1]) as mixed:
        assert 700 < sum(row.id < 30 for row in itertools.islice(mixed, 1000)) < 800
    with pytest.raises(ValueError, match="same fields"):
        WeightedSamplingReader([make_reader(url), make_reader(url, ["id"])], [1, 1])


def test_what_is_not_supported_says_so(url):
    for call in [
        lambda: make_reader(url, storage_options={"key": "a"}),
        lambda: make_batch_reader(url, NGram({0: ["id"]}, 1, "id")),
        lambda: make_spark_converter(None),
    ]:
        with pytest.raises(smalti.UnsupportedError, match="does not support") as caught:
            call()
        assert isinstance(caught.value, NotImplementedError)
    for options in [
        {"cur_shard": 0},
        {"cache_type": "tape"},
        {"cache_type": "local-disk"},
        {"num_epochs": 0},
        {"reader_pool_type": "fibre"},
        {"predicate": in_set([1], "nothing")},
        {"rowgroup_selector": SingleIndexSelector("id", [1])},
    ]:
        with pytest.raises(ValueError, match=r"."):
            make_reader(url, **options)


@pytest.mark.heavy
@pytest.mark.parametrize("capacity", [0, 25])
@pytest.mark.parametrize("kind", ["DataLoader", "BatchedDataLoader"])
@pytest.mark.parametrize("make", [make_reader, make_batch_reader])
def test_pytorch_loaders(url, make, kind, capacity):
    from smalti.compat.petastorm import pytorch

    reader = make(url, ["id", "tags"] if make is make_reader else ["id"], shuffle_row_groups=False)
    with getattr(pytorch, kind)(reader, 16, shuffling_queue_capacity=capacity) as loader:
        for _ in range(2):
            batches = list(loader)
            order = [n for batch in batches for n in batch["id"].tolist()]
            assert [len(batch["id"]) for batch in batches] == [16, 16, 16, 12]
            assert (sorted(order), order == ALL) == (ALL, capacity == 0)
    if make is make_reader:
        assert str(batches[0]["tags"].dtype) == "torch.int32"
        assert batches[0]["tags"][:, 0].tolist() == order[:16]


@pytest.mark.heavy
def test_large_integers_beside_nulls_pass_through_a_transform(tmp_path):
    write(tmp_path / "a.parquet", {"n": [2**53 + 1, None]})
    same = TransformSpec(lambda frame: frame)
    (batch,) = make_batch_reader(
        f"file://{tmp_path}", transform_spec=same, shuffle_row_groups=False
    )
    assert batch.n.tolist() == [2**53 + 1, None]


@pytest.mark.heavy
def test_pytorch_loader_in_memory(url):
    from smalti.compat.petastorm.pytorch import InMemBatchedDataLoader

    reader = make_batch_reader(url, ["id"], shuffle_row_groups=False)
    loader = InMemBatchedDataLoader(reader, 8, num_epochs=2, rows_capacity=25, shuffle=True)
    given = [n for batch in loader for n in batch["id"].tolist()]
    first, second = given[:25], given[25:]
    assert sorted(first) == sorted(second) == ALL[:25]
    assert first != second
    with pytest.raises(RuntimeError, match="num_epochs"):
        list(loader)


def test_a_schema_from_arrow_is_that_of_a_batch_reader(tmp_path):
    table = pa.table({"id": [1], "name": ["a"], "sizes": [[1.5]], "nested": [{"a": 1}]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["name"])
    with pytest.warns(UserWarning, match="nested"):
        schema = Unischema.from_arrow_schema(pq.ParquetDataset(tmp_path))
    with pytest.warns(UserWarning, match="nested"), make_batch_reader(str(tmp_path)) as reader:
        assert {name: field[:3] for name, field in schema.fields.items()} == {
            name: field[:3] for name, field in reader.schema.fields.items()
        }
    assert schema.sizes[1:3] == (np.float64, (None,))
    with pytest.raises(ValueError, match="nested"):
        Unischema.from_arrow_schema(table.schema, omit_unsupported_fields=False)


def test_a_field_of_bytes_takes_a_str(tmp_path):
    schema = Unischema("Names", [UnischemaField("name", np.bytes_, ())])
    smalti.write_dataset(tmp_path / "names", [{"name": "é"}], schema=schema.as_smalti_schema())
    assert [row.name for row in make_reader(str(tmp_path / "names"))] == ["é".encode()]


def test_one_file_of_a_partitioned_dataset_has_all_but_the_key(test_data):
    file = min((test_data / "petastorm-legacy/0.7.6").rglob("*.parquet"))
    with make_reader(file.as_uri()) as reader:
        row = next(reader)
    assert isinstance(row.image_png, np.ndarray)
    assert "partition_key" not in row._fields
