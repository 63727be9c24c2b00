"""A user's script, which runs on real Petastorm and on Smalti's alike: PACKAGE URL CASE...

It prints what each case read, as JSON. With the case "write", it writes the dataset instead.
"""

import decimal
import importlib
import json
import pickle
import sys

import numpy as np

PACKAGE, URL, *WANTED = sys.argv[1:]
petastorm = importlib.import_module(PACKAGE)
codecs, ngram, predicates, selectors, unischema = (
    importlib.import_module(f"{PACKAGE}.{name}")
    for name in ["codecs", "ngram", "predicates", "selectors", "unischema"]
)


def plain(value):
    """With its type, in a form that JSON holds."""
    if isinstance(value, dict):
        return {str(key): plain(one) for key, one in value.items()}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, np.ndarray):
        dtype = value.dtype.kind if value.dtype.kind in "SU" else value.dtype.name
        return [dtype, value.shape, repr(value.tolist())]
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[ns]"))
    return [
        type(value).__name__.rstrip("_"),
        repr(value.item() if hasattr(value, "item") else value),
    ]


def read(make=petastorm.make_reader, **options):
    with make(URL, reader_pool_type="dummy", shuffle_row_groups=False, **options) as reader:
        return [plain(item) for item in reader]


def doubled(rows):
    rows["twice"] = rows["id"] * 2
    return rows


def splits(name):
    parts = (predicates.in_pseudorandom_split([0.5, 0.2, 0.3], index, name) for index in range(3))
    return [read(schema_fields=["id", name], predicate=part) for part in parts]


def selected(selector):
    return read(schema_fields=["id"], rowgroup_selector=selector)


def schema():
    with petastorm.make_reader(URL, reader_pool_type="dummy") as reader:
        return {
            name: [f.numpy_dtype.__name__.rstrip("_"), f.shape, type(f.codec).__name__, f.nullable]
            for name, f in reader.schema.fields.items()
        }


def write():
    """As materialize_dataset would, but with pyarrow in place of a Spark cluster."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyspark.sql import types

    field = unischema.UnischemaField
    fields = [
        field("id", np.int64, (), codecs.ScalarCodec(types.LongType())),
        field("text", np.str_, (), codecs.ScalarCodec(types.StringType())),
        field("notes", np.string_, (), codecs.ScalarCodec(types.StringType()), True),
        field("price", decimal.Decimal, (), codecs.ScalarCodec(types.DecimalType(6, 2))),
        field("colour", np.uint8, (6, 7, 3), codecs.CompressedImageCodec("png")),
        field("grey", np.uint8, (None, None), codecs.CompressedImageCodec("jpeg", 70)),
        field("deep", np.uint16, (6, 7, 3), codecs.CompressedImageCodec("png")),
        field("turned", np.float32, (None, 3), codecs.NdarrayCodec(), True),
        field("packed", np.int16, (5,), codecs.CompressedNdarrayCodec()),
    ]
    rng = np.random.default_rng(0)
    rows = [
        {
            "id": row,
            "text": f"é{row}",
            "notes": '{"a": 1}',
            "price": decimal.Decimal(row * 25).scaleb(-2),
            "colour": rng.integers(0, 256, (6, 7, 3), np.uint8),
            "grey": rng.integers(0, 256, (9, 4 + row), np.uint8),
            "deep": rng.integers(0, 1 << 16, (6, 7, 3), np.uint16),
            "turned": None if row == 3 else rng.random((3, row), np.float32).T,
            "packed": rng.integers(-9, 9, 5, np.int16),
        }
        for row in range(12)
    ]
    whole = unischema.Unischema("Written", fields)
    encoded = [unischema.dict_to_spark_row(whole, row).asDict() for row in rows]
    table = pa.Table.from_pylist(encoded)
    folder = URL[len("file://") :]
    pq.write_table(table, f"{folder}/part-0.parquet", row_group_size=5)
    metadata = {
        "dataset-toolkit.unischema.v1": pickle.dumps(whole),
        "dataset-toolkit.num_row_groups_per_file.v1": '{"part-0.parquet": 3}',
    }
    pq.write_metadata(table.schema.with_metadata(metadata), f"{folder}/_common_metadata")


TRANSFORM = petastorm.TransformSpec(doubled, [("twice", np.int64, (), False)])
BY_ID = selectors.SingleIndexSelector("id", [2, 18, 99])
BY_STRING = selectors.SingleIndexSelector("string_array_nullable", ["13", "57"])
CASES = {
    "write": write,
    "schema": schema,
    "rows": read,
    "without nulls": lambda: read(schema_fields=["(?!integer_nullable|matrix_nullable).*"]),
    "epochs": lambda: read(schema_fields=["i."], num_epochs=2),
    "drop": lambda: read(schema_fields=["id"], shuffle_row_drop_partitions=3),
    "split by number": lambda: splits("id"),
    "split by text": lambda: splits("text"),
    "transform": lambda: read(schema_fields=["id"], transform_spec=TRANSFORM),
    "predicates": lambda: read(
        schema_fields=["id", "id2"],
        predicate=predicates.in_reduce(
            [
                predicates.in_negate(predicates.in_set([1], "id2")),
                predicates.in_lambda(["id"], lambda number, least: number > least, 70),
            ],
            all,
        ),
    ),
    "selectors": lambda: [
        selected(BY_ID),
        selected(selectors.UnionIndexSelector([BY_ID, BY_STRING])),
        selected(selectors.IntersectIndexSelector([BY_ID, BY_STRING])),
    ],
    "filters": lambda: read(schema_fields=["id"], filters=[("partition_key", "=", "p_4")]),
    "ngrams": lambda: [
        read(
            schema_fields=ngram.NGram({-1: ["id"], 0: ["id"], 1: ["id.*"]}, 2, "id", overlap),
            **more,
        )
        for overlap, more in [
            (True, {}),
            (False, {}),
            (True, {"predicate": predicates.in_lambda(["id"], lambda n: n % 7 not in (1, 3, 4))}),
        ]
    ],
    "batches": lambda: read(petastorm.make_batch_reader, schema_fields=["id", "text", "packed"]),
    "batch transform": lambda: read(
        petastorm.make_batch_reader, schema_fields=["id"], transform_spec=TRANSFORM
    ),
}

print(json.dumps({name: CASES[name]() for name in WANTED}))
