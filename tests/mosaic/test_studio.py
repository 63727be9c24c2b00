"""The studio and the zooming page, in headless Chromium."""

import http.client
import json
import shlex
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from smalti.mosaic import TileLibrary
from support.jobs import COMMAND, run
from support.pictures import upright

HOSTILE = "<img src=x onerror=window.ran=1><!--$(a) 'b'"


@pytest.fixture
def named(folder, target):
    """Tiles whose names would do harm as markup, or in a shell."""
    Image.fromarray(target).save("photo.png")
    Path("tiles").mkdir()
    for path in folder.iterdir():
        shutil.copy(path, f"tiles/{HOSTILE}{path.name}")
    return "tiles"


@pytest.fixture
def address(named):
    words = [*COMMAND, "studio", named, "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as studio:
        yield studio.stdout.readline().strip()
        studio.terminate()
    assert studio.returncode == 0


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert (errors, page.evaluate("window.ran")) == ([], None)
    page.close()


def test_it_answers_only_its_own_page(address):
    url = urlsplit(address)

    def status(path, body=None, **headers):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            connection.close()
            return response.status

    assert url.hostname == "127.0.0.1"
    assert status(url.path) == 200
    assert status("/") == status("/wrong/state") == 403
    assert status(url.path, Host=f"example.com:{url.port}") == 403
    assert status(f"{url.path}cancel", b"", Origin="http://example.com") == 403
    assert status(f"{url.path}page/../server.py") == 404
    assert status(f"{url.path}photo?name=../photo.png") == 404
    upload = f"{url.path}target?name=a"
    assert status(upload, b"", **{"Content-Length": str(101 << 20)}) == 413
    assert status(upload, b"no picture") == 400
    assert status(upload, Path("photo.png").read_bytes()) == 200
    settings = json.dumps({"across": 9, "shape": "photo.png"})
    assert status(f"{url.path}preview", settings, **{"Content-Type": "application/json"}) == 400


@pytest.mark.heavy
@pytest.mark.parametrize("shape", ["square", "hexagon"])
def test_the_command_that_it_shows_gives_the_bytes_of_its_export(address, page, shape):
    def shows(words):
        page.wait_for_selector(f"#command:has-text({json.dumps(words)})")

    page.goto(address)
    page.set_input_files("#file", "photo.png")
    shows("--across=60")
    page.select_option("[name=shape]", shape)
    for name, value in {"across": "12", "adjust": "0.25", "paper": "5cm"}.items():
        page.fill(f"[name={name}]", value)
    shows("5cm")
    page.click("canvas")
    assert page.inner_text("#name").startswith(HOSTILE)
    page.click("#ban")
    shows("--ban")
    cells = page.inner_text("#status")
    page.select_option("#tool", "leaves cells out")
    page.drag_and_drop("canvas", "canvas", target_position={"x": 200, "y": 200})
    shows("--omit")
    for button in ("#omit", "#export"):
        with page.expect_download() as download:
            page.click(button)
        download.value.save_as(f"{button[1:]}.png")
    assert page.inner_text("#status") != cells
    run(*shlex.split(page.inner_text("#command"))[1:])
    assert Path("mosaic.jpg").read_bytes() == Path("export.png").read_bytes()


@pytest.mark.heavy
def test_an_export_can_be_cancelled_and_a_bad_setting_is_explained(address, page):
    page.goto(address)
    page.set_input_files("#file", "photo.png")
    page.fill("[name=paper]", "9 furlongs")
    page.click("#export")
    page.wait_for_selector("#status.wrong:has-text('60x40cm')")
    page.fill("[name=paper]", "500cm")
    with page.expect_response("**/export") as export:
        page.click("#export")
        page.wait_for_selector("progress[value]")
        page.click("dialog button")
    assert export.value.status == 409


@pytest.mark.heavy
def test_a_page_zooms_in_to_a_photo_and_names_it(named, tiles, target, page):
    mosaic = TileLibrary(named).generate(target, across=7)
    mosaic.save("a.html", width=300)
    page.goto(Path("a.html").absolute().as_uri())
    page.wait_for_function("() => viewer.picture")
    page.dblclick("canvas")
    [cell] = [c for c in mosaic.cells if 0 <= 101 - c.x < c.size and 0 <= 75 - c.y < c.height]
    assert page.inner_text("output") == cell.tile
    page.wait_for_function(
        "() => viewer.photos.size && [...viewer.photos.values()].every(Boolean) && !viewer.frame"
    )
    view = upright(page.locator("canvas").screenshot())
    side, (x, y) = 0.45 * view.height, np.divide(view.size, 2)
    seen = view.resize((32, 32), Image.Resampling.BOX, (x - side, y - side, x + side, y + side))
    assert np.abs(np.asarray(seen, int) - tiles[cell.tile.removeprefix(HOSTILE)]).mean() < 4
