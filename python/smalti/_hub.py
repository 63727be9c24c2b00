"""Models by their names on the Hugging Face Hub, and their tokenizers."""

import functools
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from smalti import _engine
from smalti._engine import FileError, InvalidInputError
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
    from huggingface_hub.errors import HFValidationError

    try:
        return _Snapshot(name, revision).complete(weights)
    except (OSError, HFValidationError) as error:
        cause = " ".join(str(error).split())
        raise FileError(
            f"there is no file or folder {model}, and the Hugging Face Hub did not give a model of "
            f"that name: {cause}"
        ) from None


class _Snapshot:
    """One commit's files. The hub is asked only for those that its client's cache does not know."""

    def __init__(self, name: str, revision: str | None) -> None:
        from huggingface_hub import try_to_load_from_cache

        self._name = name
        self._has_asked = False
        self._unreachable: OSError | None = None
        cached = None if revision else try_to_load_from_cache(name, "config.json")
        config = cached if isinstance(cached, str) else self._download("config.json", revision)
        self._folder = Path(config).parent

    def complete(self, weights: bool) -> Path:
        text = (self._folder / "config.json").read_bytes()
        is_built = _engine.Model.builds(text)
        config = json.loads(text)
        if "architecture" not in config:  # timm's has the recipe too.
            self._fetch("processor_config.json")
            self._fetch("preprocessor_config.json")
        if not weights:
            return self._folder
        if is_built and "text_config" in config:
            self._fetch("tokenizer.json")
            self._fetch("tokenizer_config.json")
        found = (is_built and self._fetch_safetensors()) or self._fetch_onnx()
        if not found and self._unreachable:
            raise self._unreachable
        return self._folder

    def _fetch_safetensors(self) -> bool:
        if self._fetch("model.safetensors"):
            return True
        if not self._fetch(index := "model.safetensors.index.json"):
            return False
        shards = set(json.loads((self._folder / index).read_bytes())["weight_map"].values())
        return all(self._fetch(shard) for shard in sorted(shards) if shard == Path(shard).name)

    def _fetch_onnx(self) -> bool:
        for file in ("model.onnx", "onnx/model.onnx"):
            if self._fetch(file):
                self._fetch(f"{file}_data")
                return True
        return False

    def _fetch(self, file: str) -> bool:
        """Whether the commit has this file, which is then in the folder."""
        from huggingface_hub import constants, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        if (known := try_to_load_from_cache(self._name, file, revision=self._folder.name)) is None:
            try:
                known = self._download(file, self._folder.name)
            except LocalEntryNotFoundError as error:
                if not constants.HF_HUB_OFFLINE:
                    raise
                self._unreachable = error
            except EntryNotFoundError:
                pass
        return isinstance(known, str)

    def _download(self, file: str, revision: str | None) -> str:
        from huggingface_hub import constants, hf_hub_download

        if not self._has_asked and not constants.HF_HUB_OFFLINE:
            print(f"smalti: asking the Hugging Face Hub for {self._name}", file=sys.stderr)
        self._has_asked = True
        return str(hf_hub_download(self._name, file, revision=revision))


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
