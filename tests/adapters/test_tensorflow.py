"""smalti.tensorflow, and the TensorFlow side of smalti.compat.petastorm."""

import numpy as np
import pytest
import smalti
from smalti.compat.petastorm import make_batch_reader, make_reader
from smalti.compat.petastorm.ngram import NGram
from support.datasets import ids, numbered
from support.jobs import RECIPE, write
from support.pictures import assert_same_bits
from support.samples import SCHEMA, sample_rows

pytestmark = [pytest.mark.heavy, pytest.mark.tensorflow]
ROWS = sample_rows(10)
WHOLE = [name for name, field in SCHEMA.items() if not field.nullable]


@pytest.fixture(scope="module")
def tf():
    import smalti.compat.petastorm.tf_utils
    import smalti.tensorflow

    return smalti.tensorflow.tf


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    smalti.write_dataset(folder, ROWS, schema=SCHEMA)
    return f"file://{folder}"


def test_rows_have_static_types_and_shapes(tf, url):
    dataset = smalti.tensorflow.make_dataset(url, columns=WHOLE)
    spec = dataset.element_spec
    assert spec["frame"] == tf.TensorSpec((4, 5, 3), tf.uint8)
    assert spec["depth"] == tf.TensorSpec((None, None), tf.uint16)
    assert (spec["price"], spec["time"].dtype) == (tf.TensorSpec((), tf.string), tf.int64)
    assert len(dataset) == 10
    for read, row in zip(dataset.as_numpy_iterator(), ROWS, strict=True):
        for name in ["id", "small", "flag", "score", "frame", "depth", "boxes"]:
            assert_same_bits(read[name], row[name])
        assert (read["raw"], read["price"].decode()) == (row["raw"], str(row["price"]))
        assert read["time"] == 1000 * row["id"]


def test_the_autotuner_is_off_until_it_is_asked_for(tf, url):
    rows = smalti.tensorflow.make_dataset(url, columns=["id"])
    dataset = rows.map(lambda row: row["id"], tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    options = tf.data.Options()
    options.autotune.enabled = True
    for tuned, enabled in [(dataset, False), (dataset.with_options(options), True)]:
        assert tuned.options().autotune.enabled is enabled
        assert list(tuned.as_numpy_iterator()) == [row["id"] for row in ROWS]


def test_batches_with_a_ragged_field(tf, url):
    columns = ["frame", "boxes", "raw"]
    dataset = smalti.tensorflow.make_dataset(url, 4, columns=columns, drop_last=True)
    assert dataset.element_spec["frame"].shape == (4, 4, 5, 3)
    first, _ = dataset
    assert first["boxes"].to_list() == [row["boxes"].tolist() for row in ROWS[:4]]
    assert first["raw"].numpy().tolist() == [row["raw"] for row in ROWS[:4]]
    with pytest.raises(smalti.UnsupportedError, match='"depth"'):
        smalti.tensorflow.make_dataset(url, 4)
    with pytest.raises(tf.errors.OpError, match='"note" has a null'):
        list(smalti.tensorflow.make_dataset(url, 4, columns=["note"]))


def test_tensors_share_the_readers_memory(tf, url):
    frames = next(smalti.open_dataset(url).batches(4))["frame"]
    spec = tf.TensorSpec(frames.shape, tf.uint8)
    (tensor,) = smalti.tensorflow._from_generator(tf.data.Dataset, lambda: iter([frames]), spec)
    assert np.asarray(memoryview(tensor)).ctypes.data == frames.ctypes.data


def test_each_pass_is_the_next_epoch(tf, tmp_path):
    plain = numbered(tmp_path / "a.parquet", 30)
    dataset = smalti.tensorflow.make_dataset(plain, 8, shuffle=True, columns=["id"])
    expected = ids(plain.rows(shuffle=True, epochs=3))
    assert ids(dataset.repeat(2)) + ids(dataset) == expected
    (batch,) = smalti.tensorflow.make_dataset(plain, 30, preprocess=RECIPE)
    assert_same_bits(batch["image"].numpy(), next(plain.batches(30, preprocess=RECIPE))["image"])


@pytest.mark.parametrize("mode", ["python", "tf.data", "tf.Session", "tf_tensors", "queue"])
@pytest.mark.parametrize("pool", ["thread", "process"])
def test_ways_of_reading_in_petastorms_benchmark(tf, url, mode, pool):
    tf_utils, v1 = smalti.compat.petastorm.tf_utils, tf.compat.v1
    options = {"workers_count": 5, "hdfs_driver": "libhdfs", "reader_pool_type": pool}
    with make_reader(url, WHOLE, num_epochs=None if mode == "queue" else 1, **options) as reader:
        assert reader._workers_pool.workers_count == 5
        if mode == "python":
            rows = list(reader)
        elif mode == "tf.data":
            rows = list(tf_utils.make_petastorm_dataset(reader).as_numpy_iterator())
        else:
            with tf.Graph().as_default(), v1.Session() as session:
                if mode == "tf.Session":
                    item = (
                        tf_utils.make_petastorm_dataset(reader).make_one_shot_iterator().get_next()
                    )
                else:
                    item = tf_utils.tf_tensors(reader, *([6, 3] if mode == "queue" else []))
                assert (item.frame.shape, item.depth.dtype) == ((4, 5, 3), tf.int32)
                coordinator = v1.train.Coordinator()
                threads = (
                    v1.train.start_queue_runners(session, coordinator) if mode == "queue" else []
                )
                rows = [session.run(item) for _ in ROWS]
                if mode != "queue":
                    with pytest.raises(tf.errors.OutOfRangeError):
                        session.run(item)
                coordinator.request_stop()
                coordinator.join(threads)
    assert mode == "queue" or [row.id for row in rows] == list(range(10))
    for row in rows:
        assert_same_bits(row.frame, ROWS[row.id]["frame"])
        assert mode == "python" or row.price.decode() == str(ROWS[row.id]["price"].normalize())


def test_petastorm_dataset_of_ngrams_and_of_batches(tf, url, tmp_path):
    make = smalti.compat.petastorm.tf_utils.make_petastorm_dataset
    with make_reader(url, NGram({0: ["id"], 1: ["id", "frame"]}, 1, "id")) as reader:
        pairs = [(int(item[0].id), int(item[1].id)) for item in make(reader)]
    assert pairs == [(row, row + 1) for row in range(9)]

    path = write(tmp_path / "a.parquet", {"v": [[1.0, 2.0]] * 5, "s": ["é"] * 5}, row_group_size=2)
    with make_batch_reader(f"file://{path}") as reader:
        rows = list(make(reader).repeat(2).unbatch().as_numpy_iterator())
    assert [(np.asarray(row.v).tolist(), row.s.decode()) for row in rows] == [([1, 2], "é")] * 10
