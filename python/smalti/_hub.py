"""Models by their names on the Hugging Face Hub, and their tokenizers."""

import functools
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from smalti import _engine
from smalti._engine import Error, FileError, InvalidInputError
from smalti._paths import Location

_NAME = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.ASCII)
_FILE_ENDINGS = (".onnx", ".json", ".params", ".safetensors", ".parquet", ".tar", ".gz", ".bin")


def locate(model: Location, *, weights: bool = True) -> Location:
    """The folder of a model that is named as ORG/NAME[@REVISION]. A path comes back as it is."""
    match = _NAME.fullmatch(model) if isinstance(model, str) else None
    if not match or os.path.lexists(model):
        return model
    name, revision = match["name"], match["revision"]
    if not revision and (name.lower().endswith(_FILE_ENDINGS) or Path(name).parent.is_dir()):
        return model
    try:
        return _snapshot(name, revision, weights)
    except Error:
        raise
    except Exception as error:  # The client passes on those of its HTTP library, too.
        cause = " ".join(str(error).split())
        raise FileError(
            f"there is no file or folder {model}, and the Hugging Face Hub did not give a model of "
            f"that name: {cause}"
        ) from None


def _snapshot(name: str, revision: str | None, weights: bool) -> Path:
    """One commit's folder. The hub is asked only for a revision, or for what its cache lacks."""
    import huggingface_hub as hub
    from huggingface_hub import constants

    @functools.cache
    def announce() -> None:
        if not constants.HF_HUB_OFFLINE:
            print(f"smalti: asking the Hugging Face Hub for {name}", file=sys.stderr)

    @functools.cache
    def listed() -> set[str]:
        announce()
        return set(hub.list_repo_files(name, revision=folder.name))

    # The client's own look into its cache imports all of HTTP, which would delay the first label.
    cache = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    main = cache / "refs" / "main"
    commit = revision or (main.read_text() if main.is_file() else "main")
    folder = cache / "snapshots" / commit
    if folder.name != commit or not (folder / "config.json").is_file():
        announce()
        folder = Path(hub.hf_hub_download(name, "config.json", revision=revision)).parent

    def has(*files: str) -> bool:
        return all((folder / file).exists() for file in files)

    def fetch(*files: str) -> bool:
        """Gets those that the commit has, and tells whether the first is among them."""
        for file in files:
            if not has(file) and file in listed():
                hub.hf_hub_download(name, file, revision=folder.name)
        return has(files[0])

    text = (folder / "config.json").read_bytes()
    is_built = _engine.Model.builds(text)
    config = json.loads(text)
    recipes = ("processor_config.json", "preprocessor_config.json")
    if "architecture" not in config and not any(map(has, recipes)):  # timm's config has its recipe.
        fetch(*recipes)
    if not weights:
        return folder

    index, graphs = "model.safetensors.index.json", ("model.onnx", "onnx/model.onnx")
    if is_built and (has(index) or not any(map(has, graphs))):
        if "text_config" in config:
            fetch("tokenizer.json", "tokenizer_config.json")
        if not has(index) and fetch("model.safetensors"):
            return folder
        if fetch(index):
            fetch(*set(json.loads((folder / index).read_bytes())["weight_map"].values()))
            return folder
    for graph in graphs:
        if not any(map(has, graphs)):
            fetch(graph, f"{graph}_data")
    return folder


@functools.lru_cache(1)
def _tokenizer(folder: Path) -> tuple[Any, dict[str, Any]]:
    from tokenizers import Tokenizer

    try:
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    except (OSError, ValueError) as error:
        raise FileError(f"cannot read the tokenizer in {folder}: {error}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer, config


def tokenize(folder: Path, text: str, length: int) -> list[int]:
    """The ids of the text's tokens, padded to `length` unless that is 0."""
    tokenizer, config = _tokenizer(folder)
    ids: list[int] = tokenizer.encode(text).ids
    if len(ids) > (most := length or config.get("model_max_length", len(ids))):
        raise InvalidInputError(f"{text!r} has {len(ids)} tokens, but the model reads only {most}")
    if length:
        pad = config.get("pad_token")
        pad_id = tokenizer.token_to_id(pad["content"] if isinstance(pad, dict) else pad or "")
        if pad_id is None:
            raise InvalidInputError(f"{folder / 'tokenizer_config.json'} names no known pad_token")
        ids += [pad_id] * (length - len(ids))
    return ids
