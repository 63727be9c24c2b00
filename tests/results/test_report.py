"""The report's figures, and which pictures it takes."""

import base64
import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from PIL import Image
from support.jobs import report, run, write
from support.pictures import encode, picture, upright


def ranked(path, truths, scores, labels, **metadata):
    best = np.argsort(-scores, axis=1)[:, :5]
    table = pa.table({
        "truth": truths,
        "top_indices": best.tolist(),
        "top_scores": np.take_along_axis(scores, best, 1).astype("f").tolist(),
        "error": pa.nulls(len(scores), pa.string()),
    })  # fmt: skip
    metadata = {
        f"smalti.{key}": json.dumps(value) for key, value in {"labels": labels, **metadata}.items()
    }
    return write(path, table.replace_schema_metadata(metadata), row_group_size=700)


def data_of(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page.read_text(), re.S)[1])


@pytest.mark.heavy
def test_accuracy_equals_scikit_learns(tmp_path):
    from sklearn import metrics

    rng = np.random.default_rng(0)
    labels = [f"kind {letter}" for letter in "zyxwvutsrqpo"]
    truths = rng.integers(0, 10, 2000)
    scores = rng.random((2000, 12)) + 0.4 * np.eye(12)[truths]
    scores[:, 9] = 0
    # The dataset numbers its classes in another order, and some rows have none.
    folders = sorted(label.title().replace(" ", "_") for label in labels[:10])
    numbers = [9 - truth for truth in truths.tolist()] + [None, -1]
    path = ranked(
        tmp_path / "a.parquet",
        numbers,
        np.vstack([scores, scores[:2]]),
        labels,
        classes={"truth": folders},
    )
    ours = smalti.report(path, truth="truth")["accuracy"]

    best = scores.argmax(1)
    assert (ours["rows"], ours["without_truth"]) == (2000, 2)
    assert ours["top1"] == metrics.accuracy_score(truths, best)
    assert ours["top5"] == metrics.top_k_accuracy_score(truths, scores, k=5, labels=range(12))
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        truths, best, zero_division=0
    )
    assert {
        one["name"]: (one["precision"], one["recall"], one["support"]) for one in ours["classes"]
    } == dict(zip(labels, zip(precision, recall, support, strict=True), strict=True))
    confusions = metrics.confusion_matrix(truths, best) * (1 - np.eye(12, dtype=int))
    assert [one["count"] for one in ours["confusions"]] == sorted(confusions.flat, reverse=True)[
        :20
    ]
    for one in ours["confusions"]:
        assert confusions[labels.index(one["truth"]), labels.index(one["label"])] == one["count"]
    surest = np.argsort(-scores.max(1) * (best != truths))
    assert [one["row"] for one in ours["mistakes"]] == surest[:48].tolist()


@pytest.mark.parametrize(
    ("truths", "labels", "message"),
    [
        (["cat", "bird"], ["cat", "dog"], 'do not match the model.s: it has no "bird"'),
        ([0, 1], ["cat", "dog"], "nothing says which classes"),
        (["crane", "crane"], ["crane", "crane"], "could be any of"),
        (["cat", "dog"], [], "have no names"),
        ([0.5, 1.0], ["cat", "dog"], "as names or numbers"),
    ],
)
def test_classes_are_never_compared_by_number(tmp_path, truths, labels, message):
    path = ranked(tmp_path / "a.parquet", truths, np.eye(2), labels)
    with pytest.raises(smalti.InvalidInputError, match=message):
        smalti.report(path, tmp_path / "a.html", truth="truth")
    assert [*tmp_path.iterdir()] == [path]


def test_a_jobs_own_output(labelled, photos, tmp_path):
    figures = report("report", labelled, "-o", page := tmp_path / "a.html", "--truth", "label")
    rows = pq.read_table(labelled).to_pylist()[:-1]
    right = [row["path"].split("/")[0].lower() in row["top_labels"][0] for row in rows]
    assert (figures["accuracy"]["top1"], figures["accuracy"]["top5"]) == (np.mean(right), 1)
    assert sum(one["count"] for one in figures["labels"]["classes"]) == 60
    assert (
        figures["labels"]["least_certain"][0]["path"]
        == min(rows, key=lambda row: row["top_scores"][0])["path"]
    )
    assert figures["failures"][0]["examples"][0]["path"] == "house/99.png"
    assert figures["time"]["model"] > 0
    for row, shown in data_of(page)["pictures"].items():
        small = np.asarray(upright(base64.b64decode(shown["url"].partition(",")[2])), float)
        assert np.abs(small - upright((photos / rows[int(row)]["path"]).read_bytes())).mean() < 6
    assert "--overwrite" in run("report", labelled, "-o", page, status=1).stderr
    assert (
        "should end in .html"
        in run("report", labelled, "-o", labelled, "--overwrite", status=1).stderr
    )


def test_only_the_pictures_that_the_job_read_are_shown(labelled, photos, tmp_path):
    def missing(results=labelled, **options):
        return smalti.report(
            results, tmp_path / "a.html", truth="label", overwrite=True, **options
        )["pictures"]["missing"]

    assert missing() == 0
    first, second = (one["path"] for one in smalti.report(labelled)["labels"]["least_certain"][:2])
    (photos / first).unlink()
    picture(9, 9).save(photos / second)
    assert missing() == 2
    moved = shutil.move(photos, tmp_path / "moved")
    assert missing() > 48
    assert missing(dataset=moved) == 2

    # Without checksums, nothing shows that the folder which the file names is any of its business.
    table = pq.read_table(labelled)
    origin = json.dumps({"locations": [str(moved)]})
    forged = write(
        tmp_path / "b.parquet",
        table.replace_schema_metadata(table.schema.metadata | {b"smalti.dataset": origin}),
    )
    assert missing(forged) > 48
    assert missing(forged, dataset=moved) == 1


def test_version_1_needs_only_what_it_did_not_record(labelled, photos, tmp_path):
    table = pq.read_table(labelled)
    old = write(
        tmp_path / "old.parquet", table.replace_schema_metadata({"smalti.format_version": "1"})
    )
    with pytest.raises(smalti.InvalidInputError, match="dataset="):
        smalti.report(old, truth="label")
    figures = smalti.report(old, tmp_path / "a.html", truth="label", dataset=photos)
    # Nothing says that the three classes in a row are all that there are.
    assert figures["accuracy"] == smalti.report(labelled, truth="label")["accuracy"] | {
        "top5": None
    }
    assert (figures["pictures"]["missing"], figures["time"]) == (0, None)


def test_outliers_and_neighbours(embedded):
    figures = smalti.report(embedded)["embeddings"]
    vectors = np.array(pq.read_table(embedded)["embedding"].to_pylist()[:-1])
    cosines = vectors @ vectors.T - 9 * np.eye(61)
    np.testing.assert_allclose(
        [one["score"] for one in figures["outliers"]], np.sort(cosines.max(1))[:48], atol=1e-6
    )
    assert len(figures["neighbours"]) == 12
    for one in figures["neighbours"]:
        found = cosines[one["row"], [near["row"] for near in one["nearest"]]]
        np.testing.assert_allclose(found, np.sort(cosines[one["row"]])[:-7:-1], atol=1e-6)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_the_shares_of_masks_are_those_of_all_rows(tmp_path, kind):
    random = np.random.default_rng(0)
    classes = np.array([0, 1, 7, 256, 257]).astype(kind)
    runs = random.choice(classes, 60_000).repeat(random.integers(1, 50, 60_000))
    masks = runs[: 600 * 9 * 77].reshape(600, 9, 77)
    files = [None, *(encode(Image.fromarray(mask), "PNG") for mask in masks)]
    table = pa.table({"mask": files, "error": ["damaged", *[None] * 600]})
    path = write(tmp_path / "a.parquet", table.replace_schema_metadata({"smalti.task": "segment"}))
    found = smalti.report(path)["masks"]["classes"]
    assert {one["index"]: (one["count"], one["share"]) for one in found} == {
        index: ((masks == index).any((1, 2)).sum(), pytest.approx((masks == index).mean()))
        for index in classes.tolist()
    }
