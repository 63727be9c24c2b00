"""The pages, in headless Chromium."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import smalti
from PIL import Image
from support.jobs import write
from support.pictures import encode, upright

pytestmark = pytest.mark.heavy
HOSTILE = "<script>window.ran=1<\\script><img src=x onerror=window.ran=1><!--"


@pytest.fixture
def show(browser, tmp_path):
    """Opens a.html. It must ask for nothing else, and report no error."""
    page, events = browser.new_page(), []
    for kind in ("console", "pageerror", "request"):
        page.on(kind, lambda event: events.append(event))
    yield lambda: page.goto((tmp_path / "a.html").as_uri()) and page
    page.close()
    assert [event for event in events if not getattr(event, "url", "").endswith("a.html")] == []


def test_names_and_labels_stay_text(checkpoint, photos, tmp_path, show):
    (photos / "Ant").rename(photos / HOSTILE)
    labels = [f"</script>{HOSTILE}", "=bee", "house"]
    smalti.predict(checkpoint, photos, path := tmp_path / "<b>.parquet", labels=labels)
    smalti.report(path, tmp_path / "a.html", truth="label", labels=[HOSTILE, *labels[1:]])
    page = show()
    assert page.inner_text("h1") == "<b>.parquet"
    assert HOSTILE in page.inner_text("#accuracy")
    assert page.locator("#mistakes figcaption", has_text=f"{HOSTILE}/").count() > 0
    assert "house/99.png" in page.inner_text("#failed-rows")
    smalti.report(
        path, tmp_path / "a.html", labels=[labels[0] + str(n) for n in range(3)], overwrite=True
    )
    assert labels[0] in show().inner_text("#labels")
    assert page.evaluate(
        "[window.ran, document.querySelectorAll('img:not([src^=data])').length]"
    ) == [None, 0]


def test_the_keyboard_and_both_themes(labelled, photos, tmp_path, show):
    second = smalti.report(labelled)["labels"]["least_certain"][1]["path"]
    (photos / second).unlink()
    smalti.report(labelled, tmp_path / "a.html")
    page = show()
    assert "1 picture could not be shown" in page.inner_text("header")
    for key in ["Tab", "Tab", "Enter", "Tab", "Enter", "ArrowRight"]:
        page.keyboard.press(key)
    assert second in page.inner_text("dialog")
    assert "no picture" in page.inner_text("dialog")
    page.keyboard.press("Escape")
    page.wait_for_selector(f"[aria-label='Enlarge {second}']:focus")
    page.fill("input[type=search]", "no such class")
    assert page.locator("#galleries figure:visible").count() == 0
    for scheme, is_light in [("light", True), ("dark", False)]:
        page.emulate_media(color_scheme=scheme)
        assert (np.mean(upright(page.screenshot()).getpixel((2, 2))) > 128) == is_light


def turned_photo(tmp_path):
    """Upright, it is 200 wide and 100 high."""
    (tmp_path / "photo.jpg").write_bytes(
        encode(Image.new("RGB", (100, 200)), "JPEG", orientation=6)
    )
    return tmp_path / "photo.jpg"


def test_boxes_lie_on_the_upright_picture_and_follow_the_slider(tmp_path, show):
    boxes = [[[20.0, 10, 120, 60], [0, 0, 9, 9]]]
    columns = {
        "boxes": boxes,
        "scores": [[0.9, 0.4]],
        "class_indices": [[3, 1]],
        "class_labels": [["cat", "dog"]],
    }
    path = write(tmp_path / "a.parquet", columns | {"error": pa.nulls(1)})
    smalti.report(path, tmp_path / "a.html", dataset=turned_photo(tmp_path))
    page = show()
    frame, box = (page.locator(name).last.bounding_box() for name in (".drawn img", ".box"))
    place = [box["x"] - frame["x"], box["y"] - frame["y"], box["width"], box["height"]]
    assert np.array(place) * 200 / frame["width"] == pytest.approx([20, 10, 100, 50], abs=0.5)
    assert page.locator(".box:visible").all_inner_texts() == ["dog 0.40", "cat 0.90"]
    page.press("input[type=range]", "ArrowRight")
    assert page.locator(".box:visible").all_inner_texts() == ["cat 0.90"]
    assert "0.41, which 1 box " in page.inner_text("output")


def test_masks_are_painted_in_their_legends_colours(tmp_path, show):
    mask = np.full((100, 200), 300, np.uint16)
    mask[:, :50] = 2
    table = pa.table({"mask": [encode(Image.fromarray(mask), "PNG")], "error": pa.nulls(1)})
    metadata = {
        "smalti.task": "segment",
        "smalti.labels": json.dumps([f"kind {n}" for n in range(301)]),
    }
    path = write(tmp_path / "a.parquet", table.replace_schema_metadata(metadata))
    smalti.report(path, tmp_path / "a.html", dataset=turned_photo(tmp_path))
    page = show()
    assert page.locator(".swatch").all_inner_texts() == ["75.0% kind 300", "25.0% kind 2"]
    assert "kind 300\t1\t75.0%" in page.inner_text("#classes")
    page.press("input[type=range]", "End")
    drawn = upright(page.locator(".drawn").screenshot())
    colours = page.locator(".swatch").evaluate_all(
        "all => all.map(one => getComputedStyle(one, '::before').backgroundColor)"
    )
    assert [f"rgb{drawn.getpixel((drawn.width * x // 10, 30))}" for x in (3, 2)] == colours


def test_embeddings_duplicates_and_search(embedded, photos, tmp_path, show):
    options = {"output": tmp_path / "a.html", "overwrite": True}
    smalti.report(embedded, **options)
    assert show().locator("#outliers img").count() == 48
    smalti.duplicates(embedded, threshold=1, **options)
    assert show().locator("#duplicates img").count() == 2
    for like in (photos / "Ant/00.png", "Ant/00.png"):
        smalti.search(embedded, like=like, top_k=5, **options)
        assert [show().locator(f"#{name} img").count() for name in ("query", "nearest")] == [1, 5]


def test_with_too_many_pairs_copies_are_still_sought_among_all_rows(tmp_path, show):
    rows, random = 110_000, np.random.default_rng(0)
    vectors = random.random((rows, 384), np.float32) - 0.5
    vectors[-20:] = vectors[:20]
    vectors[-5020:-20] = vectors[20:5020] + 0.01 * vectors[-5020:-20]
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 384)
    table = pa.table({"embedding": lists, "error": pa.nulls(rows)})
    pq.write_table(table, path := tmp_path / "a.parquet", use_dictionary=False, compression="none")
    copies = smalti.report(path, tmp_path / "a.html", threshold=0.99)["embeddings"]["duplicates"]
    groups = [[one["row"] for one in group["members"]] for group in copies["groups"]]
    assert groups[:20] == [[row, rows - 20 + row] for row in range(20)]
    assert {second - first for first, second in groups[20:]} == {rows - 5040}
    sampled = copies["sample"]["rows"] / rows
    assert copies["group_count"] == pytest.approx(5000 * (1 - (1 - sampled) ** 2), rel=0.05)
    assert copies["sample"]["with_copies"] == pytest.approx(10_040 * sampled, rel=0.05)
    assert "every exact copy among all 110,000 rows" in show().inner_text("#duplicates")
