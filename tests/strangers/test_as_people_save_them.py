"""Files, names and locales as people have them."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import unicodedata

import pyarrow.parquet as pq
import pytest
import smalti
from support import symbols
from support.jobs import CLASSES, RECIPE, classifier, images, predicted, report, run, write
from support.pictures import assert_same_bits

SAVINGS = {
    "plain": lambda text: text,
    "a BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank last lines": lambda text: text + "\n\n \n",
    "all three": lambda text: "\ufeff" + (text + "\n\n").replace("\n", "\r\n"),
}
LABELS = [f"café {index}" for index in range(CLASSES)]


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "model.onnx")


@pytest.mark.parametrize("saved", SAVINGS.values(), ids=SAVINGS)
def test_labels_recipes_and_symbols_from_any_editor(saved, model, tmp_path):
    dataset = write(tmp_path / "in.parquet", {"image": images(3)})
    (tmp_path / "labels.txt").write_bytes(saved("\n".join(LABELS)).encode())
    (tmp_path / "recipe.json").write_bytes(saved(json.dumps(json.loads(RECIPE), indent=1)).encode())
    files = {"preprocess": tmp_path / "recipe.json", "labels": tmp_path / "labels.txt"}
    got, expected = (predicted(model, dataset, top_k=3, **o) for o in (files, {"labels": LABELS}))
    assert got["top_labels"].tolist() == expected["top_labels"].tolist()

    s, x = symbols.classifier(), symbols.normal(1, 3, 8, 8)
    s.save(tmp_path).write_bytes(saved(s.json().decode()).encode())
    [scores] = smalti.load(tmp_path / "net-symbol.json").run({"data": x}).values()
    symbols.assert_near(scores, symbols.classify(s.stored, x)["prob"])


def add_litter(folder):
    for parent in [folder, *(path for path in folder.rglob("*") if path.is_dir())]:
        for file in [path for path in parent.iterdir() if path.is_file()]:
            (parent / f"._{file.name}").write_bytes(b"\0\5\26\7" + bytes(100))
        (parent / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
        (parent / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_folder_from_a_mac_with_any_names(form, model, tmp_path):
    folder = tmp_path / unicodedata.normalize(form, "Mes photos d'été [2024]")
    (folder / "chat noir").mkdir(parents=True)
    # PNG, JPEG and WebP in turn, so the last three names are wrong.
    names = ["0.PNG", "1 é.JPG", "2.WebP", "3.jpeg", "4.png", "5.JPG"]
    for name, file in zip(names, images(6), strict=True):
        (folder / "chat noir" / name).write_bytes(file)
    add_litter(folder)
    expected = predicted(model, write(tmp_path / "in.parquet", {"image": images(6)}))["logits"]

    renamed, out = (
        shutil.copy(model, folder.parent / "modèle final.ONNX"),
        tmp_path / "résultat 1.PARQUET",
    )
    run("predict", renamed, folder, "-o", out, "--preprocess", RECIPE)
    assert pq.read_table(out)["path"].to_pylist() == [f"chat noir/{name}" for name in names]
    assert pq.read_table(out)["logits"].to_pylist() == expected.tolist()

    run(
        "mosaic",
        folder / "chat noir/3.jpeg",
        folder,
        "--across",
        2,
        "-o",
        tmp_path / "mosaïque.JPG",
    )
    assert (tmp_path / "mosaïque.JPG").read_bytes().startswith(b"\xff\xd8")

    with tarfile.open(tmp_path / "PHOTOS.TAR", "w") as archive:
        for index, name in enumerate(names):
            archive.add(folder / "chat noir" / f"._{name}", f"._{index}.JPG")
            archive.add(folder / "chat noir" / name, f"{index}.JPG")
        archive.add(folder / ".DS_Store", ".DS_Store")
    assert_same_bits(predicted(model, tmp_path / "PHOTOS.TAR")["logits"], expected)


def test_tables_and_weights_among_litter_or_under_wrong_names(tmp_path):
    write(tmp_path / "data/PART-0.PARQUET", {"id": [1, 2]})
    s = symbols.classifier()
    s.save(tmp_path)
    add_litter(tmp_path)
    assert len(smalti.open_dataset(tmp_path / "data")) == 2
    assert report("inspect", tmp_path / "net-symbol.json")["parameters"] > 0

    shutil.copy(tmp_path / "data/PART-0.PARQUET", tmp_path / "table.bin")
    assert report("inspect", tmp_path / "table.bin")["rows"] == 2
    assert report("inspect", classifier(tmp_path / "model.bin"))["kind"] == "model"


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["de_DE", "tr_TR"])
def test_a_locale_with_a_decimal_comma_changes_nothing(name, model, tmp_path):
    subprocess.run(["localedef", "-i", name, "-f", "UTF-8", tmp_path / f"{name}.UTF-8"], check=True)
    dataset = write(tmp_path / "in.parquet", {"weight": [0.5, 1234.25], "IMAGE": images(2)})
    s = symbols.Symbol()
    s.op("_mul_scalar", s.variable("data"), scalar=0.25)
    script = f"""if True:
        import locale, numpy, smalti
        from smalti import _data
        locale.setlocale(locale.LC_ALL, "")
        print(locale.localeconv()["decimal_point"], flush=True)
        recipe = '{{"size": 8, "fit": "stretch", "mean": 0.45, "std": 2.5e-1}}'
        print(smalti.Preprocess(recipe).to_json())
        print(smalti.load("{s.save(tmp_path)}").run({{"data": numpy.float32([2])}}))
        for out in ("out.csv", "out.jsonl"):
            words = ["predict", "{model}", "{dataset}", "--preprocess", recipe, "-o", out]
            words += ["--overwrite", "--memory-budget", "1.5MiB"]
            assert _data.main([word.encode() for word in words], str, print) == 0
            print(open(out).read())
        tiles = smalti.mosaic.TileLibrary("{dataset}")
        print(tiles.generate(numpy.zeros((9, 9), "uint8"), across=2).placement())"""

    def printed(**variables):
        command, environment = [sys.executable, "-c", script], os.environ | variables
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)

    local, plain = printed(LOCPATH=str(tmp_path), LC_ALL=f"{name}.UTF-8"), printed(LC_ALL="C")
    assert (local[0], plain[0]) == (",", ".")
    assert local[1:] == plain[1:]
    assert "1234.25" in local
    assert "[0.5]" in local
