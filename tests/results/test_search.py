"""Search and duplicates, beside NumPy and FAISS."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from support.hub import needs_hub
from support.jobs import RECIPE, classifier, report, run, write


def vectors_file(path, vectors, missing=(), **options):
    cells = [None if row in missing else vector for row, vector in enumerate(vectors.tolist())]
    columns = {"path": [f"{row}.jpg" for row in range(len(cells))], "error": pa.nulls(len(cells))}
    return write(path, columns | {"embedding": pa.array(cells, pa.list_(pa.float32()))}, **options)


def clustered(seed, rows, length):
    """Of any lengths, and with every degree of likeness."""
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((rows // 3, length))[rng.integers(rows // 3, size=rows)]
    vectors = centres + rng.standard_normal((rows, length)) * rng.uniform(0, 0.6, (rows, 1))
    return (vectors * rng.uniform(0.1, 9, (rows, 1))).astype(np.float32)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def rows_of(groups):
    return [[one["row"] for one in group] for group in groups]


def linked(pairs, rows):
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(pairs[0])), pairs), (rows, rows))
    labels = csgraph.connected_components(graph, directed=False)[1]
    groups = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
    return sorted((group for group in groups if len(group) > 1), key=lambda g: (-len(g), g[0]))


@pytest.mark.parametrize("length", [3, 37, 384])
def test_search_is_exact_on_any_threads(tmp_path, length):
    vectors = clustered(length, 900, length)
    vectors[5], vectors[6] = 0, np.nan
    path = vectors_file(tmp_path / "a.parquet", vectors, missing=[0, 400], row_group_size=111)
    cosines = np.full(900, -np.inf)
    good = np.setdiff1d(range(900), [0, 5, 6, 400])
    cosines[good] = unit(vectors[good].astype(float)) @ unit(vectors[[7]].astype(float))[0]
    hits = smalti.search(path, like="7.jpg", top_k=25)
    assert hits == smalti.search(path, like="7.jpg", top_k=25, threads=1)
    np.testing.assert_allclose([hit["score"] for hit in hits], np.sort(cosines)[:-26:-1], atol=1e-6)
    for hit in hits:
        assert (hit["path"], hit["score"]) == (
            f"{hit['row']}.jpg",
            pytest.approx(cosines[hit["row"]], abs=1e-6),
        )
    figures = report("search", path, "--like", "7.jpg", "--top-k", 1000)
    assert (len(figures["results"]), figures["without_vector"]) == (896, 4)


@pytest.mark.parametrize(("length", "threshold"), [(5, 0.995), (64, 0.8), (64, 0.97), (200, 0.9)])
def test_duplicates_are_the_linked_rows(tmp_path, monkeypatch, length, threshold):
    vectors = clustered(length, 1200, length)
    path = vectors_file(tmp_path / "a.parquet", vectors, missing=[0], row_group_size=500)
    cosines = unit(vectors.astype(float)) @ unit(vectors.astype(float)).T
    cosines[0] = cosines[:, 0] = 0
    assert np.abs(cosines - threshold).min() > 3e-7
    groups = smalti.duplicates(path, threshold=threshold)
    assert rows_of(groups) == linked(np.nonzero(cosines >= threshold), 1200) != []
    for group in groups:
        expected = cosines[group[0]["row"], rows_of([group])[0]]
        np.testing.assert_allclose([one["score"] for one in group], expected, atol=1e-6)
    # Then only some of the vectors are in memory at a time.
    monkeypatch.setenv("SMALTI_MAX_TENSOR_BYTES", str(length * 4 * 450))
    assert report("duplicates", path, "--threshold", threshold)["groups"] == groups


@pytest.mark.heavy
def test_beside_faiss(tmp_path):
    import faiss

    vectors = unit(clustered(0, 3000, 96))
    path = vectors_file(tmp_path / "a.parquet", vectors)
    index = faiss.IndexFlatIP(96)
    index.add(vectors)
    assert (
        rows_of([smalti.search(path, like="9.jpg")]) == index.search(vectors[[9]], 10)[1].tolist()
    )
    ends, _, found = index.range_search(vectors, 0.93)
    pairs = np.repeat(range(3000), np.diff(ends).astype(int)), found
    assert rows_of(smalti.duplicates(path, threshold=0.93)) == linked(pairs, 3000)


@pytest.mark.parametrize(("shared", "expected"), [(0, 0.9), (1, 0.95), (9, 0.98)])
def test_the_default_threshold_follows_how_alike_all_rows_are(tmp_path, shared, expected):
    vectors = np.random.default_rng(0).standard_normal((50, 2000)) + shared
    figures = report("duplicates", vectors_file(tmp_path / "a.parquet", vectors))
    assert figures["threshold"] == pytest.approx(expected, abs=0.002)


def test_an_image_goes_through_the_jobs_own_model(embedded, photos, checkpoint, tmp_path):
    image = photos / "house/02.png"
    for like in (image, image.read_bytes()):
        hits = smalti.search(embedded, like=like, top_k=2)
        assert [hit["path"] for hit in hits] == ["Ant/copy.png", "house/02.png"]
        assert hits[0]["score"] == pytest.approx(1, abs=1e-6)
    assert run("duplicates", embedded, "--threshold", 1).stdout.split() == [
        *["1.000", "Ant/copy.png", "1.000", "house/02.png"]
    ]
    moved = shutil.move(checkpoint, tmp_path / "moved")
    assert smalti.search(embedded, like=image, top_k=2, model=moved) == hits
    for options, message in [
        ({"like": image}, "no longer at"),
        ({"like": image, "model": classifier(tmp_path / "a.onnx")}, "is not the model that made"),
        ({"text": "a cat", "model": moved}, "reads only images"),
        ({"like": b"junk", "model": moved}, "expected an image"),
        ({"like": "nothing.png"}, "no row of vectors.parquet has that path"),
        ({"like": "house/99.png"}, "embedding is missing"),
        ({}, "expected either"),
    ]:
        with pytest.raises(smalti.Error, match=message):
            smalti.search(embedded, **options)


@pytest.mark.parametrize(
    "options", [{"outputs": ["p"]}, {"outputs": ["f"], "task": "embed"}, {"precision": "int8"}]
)
def test_values_of_a_bare_model(photos, tmp_path, options):
    model = classifier(tmp_path / "a.onnx", channels=16)
    smalti.predict(model, photos, path := tmp_path / "a.parquet", preprocess=RECIPE, **options)
    (hit,) = smalti.search(path, like=photos / "Ant/03.png", top_k=1)
    assert (hit["path"], hit["score"]) == ("Ant/03.png", pytest.approx(1, abs=1e-6))


def test_the_parts_of_one_job_are_one_output(checkpoint, photos, embedded, labelled, tmp_path):
    (parts := tmp_path / "parts").mkdir()
    for part in range(2):
        run(
            "predict",
            checkpoint,
            photos,
            "--task",
            "embed",
            "--shard",
            f"{part}/2",
            "-o",
            parts / f"{part}.parquet",
        )
    assert smalti.duplicates(parts) == smalti.duplicates(embedded)
    assert smalti.report(parts, tmp_path / "a.html")["pictures"]["missing"] == 0
    with pytest.raises(smalti.InvalidInputError, match="has no embeddings"):
        smalti.duplicates(labelled)
    table = pq.read_table(parts / "1.parquet")
    pq.write_table(
        table.replace_schema_metadata(table.schema.metadata | {b"smalti.digest": b"0"}),
        parts / "1.parquet",
    )
    with pytest.raises(smalti.InvalidInputError, match="different jobs"):
        smalti.duplicates(parts)


@pytest.mark.heavy
def test_words_find_their_photo(tmp_path):
    from importlib import resources

    photos = [resources.files("skimage") / "data" / name for name in ("chelsea.png", "coffee.png")]
    with needs_hub():
        smalti.predict(
            "google/siglip-base-patch16-224", photos, path := tmp_path / "a.parquet", task="embed"
        )
    assert smalti.search(path, text="a cat")[0]["row"] == 0
    assert (
        json.loads(run("search", path, "--text", "a drink", "--json").stdout)["results"][0]["row"]
        == 1
    )
