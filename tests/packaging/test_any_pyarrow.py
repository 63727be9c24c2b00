"""Smalti's private copy of Arrow shares nothing with the pyarrow beside it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import smalti
from support.checkpoints import photos, save_checkpoint, tiny_vit

TESTS = Path(__file__).parents[1]
# All that passes tables between Python and the library, S3 and fork among it.
CROSSING = ["dataset", "predict/test_results.py", "packaging/test_import_order.py"]


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout


def symbols(library, which):
    command = ["nm", "--dynamic", which, "--just-symbols", library]
    return set(subprocess.check_output(command, text=True).split())


def test_no_symbol_can_bind_to_another_copy():
    import pyarrow

    [folder] = pyarrow.__path__
    theirs = set().union(
        *(
            symbols(file, "--defined-only")
            for file in Path(folder).glob("lib[ap]*.so.*00")
            if "python" not in file.name
        )
    )
    theirs.discard("arrow_filesystem_get_registry")  # Arrow looks it up in one file at a time.
    ours = [*Path(smalti.get_library_dir()).glob("libsmalti*.so*")]
    assert len(theirs) > 10_000
    assert any("arrow_s3" in file.name for file in ours)
    for file in ours:
        used = symbols(file, "--defined-only") | symbols(file, "--undefined-only")
        assert used & theirs == set()


@pytest.mark.parametrize("first", ["pyarrow.parquet", "smalti._data"])
def test_each_has_its_own_allocator_even_if_all_is_loaded_globally(first, tmp_path):
    photos(tmp_path / "photos")
    script = f"""if True:
        import os, sys
        sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
        import {first}, pyarrow.parquet, smalti._data
        from smalti.__main__ import main
        sys.argv[1:] = "pack", "{tmp_path}/photos", "-o", "{tmp_path}/packed"
        assert main() == 0
        assert pyarrow.default_memory_pool().total_bytes_allocated() == 0
        assert len(pyarrow.parquet.read_table("{tmp_path}/packed")) == 3"""
    python("-c", script)


def test_the_engine_and_the_command_need_none(tmp_path):
    model, folder = save_checkpoint(tmp_path / "model", *tiny_vit()), tmp_path / "photos"
    photos(folder)
    script = f"""if True:
        import sys
        sys.modules["pyarrow"] = None
        import smalti.compat.onnxruntime
        from smalti.__main__ import main
        model = smalti.load("{model}")
        model.run({{"pixel_values": model.card.recipe(open("{folder}/0.png", "rb").read())}})
        sys.argv[1:] = "predict", "{model}", "{folder}", "-o", "{tmp_path}/out.csv"
        sys.exit(main())"""
    python("-c", script)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 4


@pytest.mark.heavy
@pytest.mark.other_pyarrows
@pytest.mark.parametrize("version", ["19.0.0", "23.0.1"])
def test_the_tests_pass_beside_an_older_one(version, tmp_path):
    python("-m", "pip", "install", "--no-deps", f"--target={tmp_path}", f"pyarrow=={version}")
    path = f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"
    script = "import pyarrow; print(pyarrow.__version__)"
    assert python("-c", script, PYTHONPATH=path).strip() == version
    options = ["-q", "-p", "no:cacheprovider", "-m", "not heavy or isolated"]
    if version < "21":  # It cannot write the files of these tests.
        options += ["-k", "not binary_view and not of_every_type and not of_two_writers"]
    python("-m", "pytest", *options, *(TESTS / name for name in CROSSING), PYTHONPATH=path)
