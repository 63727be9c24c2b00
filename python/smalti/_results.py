"""Searching a job's output, finding its duplicates, and showing it as a page."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from smalti import _data as data
from smalti._dataset import Dataset, Source, open_dataset
from smalti._hub import locate, tokenize
from smalti._paths import Location


class Hit(TypedDict):
    """A row of the output, from 0, with its image's name if it has one, and a cosine."""

    row: int
    path: str | None
    score: float


class Options(TypedDict, total=False):
    overwrite: bool
    dataset: Dataset | Source | None
    column: str | None
    threads: int | None


def search(
    results: Location,
    *,
    like: Location | bytes | None = None,
    text: str | None = None,
    top_k: int = 10,
    model: Location | None = None,
    output: Location | None = None,
    **options: Unpack[Options],
) -> list[Hit]:
    """The rows whose embeddings are nearest to an image's or to words, best first.

    Args:
        like: An image's file or bytes, or the path of one of the rows.
        text: What the image shows, for CLIP or SigLIP.
        model: The job's model, if it has moved.
        output: An .html file to write the pictures to. `report` explains the other options.
    """
    query = _query(results, output, options)
    query.text, query.top_k, query.tokenize = text, top_k, tokenize
    if model is not None:
        query.model = locate(model)
    if isinstance(like, str | os.PathLike):
        query.like = like
    elif like is not None:
        query.set_image(bytes(memoryview(like)))
    hits: list[Hit] = _ask(data.search, query)["results"]
    return hits


def duplicates(
    results: Location,
    *,
    threshold: float | None = None,
    output: Location | None = None,
    **options: Unpack[Options],
) -> list[list[Hit]]:
    """Groups of near-copies, the largest first. A score is the cosine with a group's first row.

    Args:
        threshold: The least cosine of two copies. By default 0.9 to 0.98, as suits the vectors.
        output: An .html file to write the pictures to. `report` explains the other options.
    """
    query = _query(results, output, options)
    query.threshold = threshold
    groups: list[list[Hit]] = _ask(data.duplicates, query)["groups"]
    return groups


def report(
    results: Location,
    output: Location | None = None,
    *,
    truth: str | None = None,
    labels: Location | Sequence[str] | None = None,
    threshold: float | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Writes an .html page that shows a job's output, and returns its figures.

    Args:
        truth: The column of true classes, which are matched to the model's by name.
        labels: Names for the model's classes, or a file of them, in place of those recorded.
        threshold: As for `duplicates`.
        overwrite: Replace an existing page.
        dataset: Where the images are now, if they have moved or were in memory.
        column: The column of vectors. By default, "embedding".
        threads: The most threads to use.
    """
    query = _query(results, output, options)
    query.truth, query.threshold = truth or "", threshold
    is_file = isinstance(labels, str | os.PathLike)
    query.labels = data.read_labels(labels) if is_file else list(labels or [])  # type: ignore[arg-type]
    return _ask(data.report, query)


def _query(results: Location, output: Location | None, options: Mapping[str, Any]) -> data.Query:
    if unknown := set(options) - set(Options.__annotations__):
        raise TypeError(f"unknown option {min(unknown)!r}")
    query = data.Query()
    query.results, query.output = results, output or ""
    query.overwrite = bool(options.get("overwrite"))
    query.column, query.threads = options.get("column") or "", options.get("threads") or 0
    if isinstance(dataset := options.get("dataset"), str | os.PathLike):
        query.dataset = [dataset]
    elif dataset is not None:
        query.opened = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
    return query


def _ask(function: Callable[[data.Query], str], query: data.Query) -> dict[str, Any]:
    return dict(json.loads(function(query)))
