"""The predict job on a Ray cluster."""

import functools
import os
import pickle
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import pyarrow as pa
import pyarrow.parquet as pq
import ray

from smalti import _data as data
from smalti._cluster import PortableJob
from smalti._dataset import Dataset, LeftOut, open_dataset
from smalti._engine import Error, InvalidInputError
from smalti._parts import Lease, PartsFolder, finished_parts
from smalti._paths import Location
from smalti._predict import Options, files_among, native_options
from smalti._preprocess import Preprocess

__all__ = ["Predictor", "Summary", "predict"]

# Enough parts that no worker waits long for the last, and none so small that starting it counts.
_PARTS_FOR_EACH_TASK_AT_ONCE = 8
_LEAST_ROWS_IN_A_PART = 256
_SECONDS_TO_STOP = 10

# The job, its pickled dataset, and the right to write.
_Shared = tuple[PortableJob, bytes, Lease]


class Predictor(PortableJob):
    """A callable for Ray Data's `map_batches`, which gives the columns that `smalti.predict` would.

    It takes a model's path or bytes, and the options of `smalti.predict`. Each worker loads the
    model once, and uses the CPUs that Ray granted to it.
    """

    def __call__(self, batch: Any) -> pa.Table:
        if not isinstance(batch, pa.Table):
            from ray.data.block import BlockAccessor

            batch = BlockAccessor.for_block(BlockAccessor.batch_to_block(batch)).to_arrow()
        return self._apply(batch, _granted_cpus())


@dataclass(frozen=True)
class Summary:
    """What a job did. `resumed` counts the rows that a stopped job or lost worker finished."""

    rows: int
    failed: int
    resumed: int
    parts: int
    seconds: float
    left_out: list[LeftOut]


def predict(
    model: Location | bytes,
    dataset: Dataset | Location | Iterable[Location],
    output: Location,
    *,
    preprocess: Preprocess | Location | None = None,
    device: str = "cpu",
    parts: int | None = None,
    task_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    **options: Unpack[Options],
) -> Summary:
    """Writes the rows of `smalti.predict` as a folder of Parquet files, written by Ray's tasks.

    The folder appears once it is whole. Every node must see the dataset, the model and the output
    at the same paths.

    Args:
        parts: How many files there are. By default, eight for each task that can run at once.
        task_options: For `ray.remote`, such as `num_cpus`. By default a task has one CPU and writes
            one file. With the device "cuda", each GPU has one task, with its share of the CPUs.
        overwrite: Replace the output of an earlier job, once the new one is whole.
        resume: Go on from the rows that a stopped job left. A finished job is not done again.
    """
    start = time.monotonic()
    if "://" in os.fspath(output) or not os.fspath(output):
        raise InvalidInputError(f"expected the path of a shared folder, but got {output!r}")
    if parts is not None and parts < 1:
        raise InvalidInputError(f"parts must be 1 or more, but is {parts}")
    most_failed = native_options(options).max_failed
    if not 0 <= most_failed <= 1:
        raise InvalidInputError(f"max_failed must be a share from 0 to 1, but is {most_failed}")
    options["max_failed"] = 1  # That share is of the whole job, and not of each part.
    job = PortableJob(model, preprocess=preprocess, device=device, **options)
    dataset = dataset if isinstance(dataset, Dataset) else open_dataset(dataset)
    if not dataset._has_files():
        raise InvalidInputError("expected a dataset in files; for tables, use Predictor")
    identity = data.identify(*job._trial(dataset)) | {"device": device}

    dataset._check_apart(output)
    for source in files_among(model, preprocess, options.get("labels")):
        data.check_not_input(output, source)

    results = [_Part.of(path) for path in finished_parts(output, identity)] if resume else []
    if not results:
        if not ray.is_initialized():
            ray.init()
        resources, at_once = _resources(device != "cpu", task_options or {})
        count = parts or _default_parts(len(dataset), at_once)
        with PartsFolder(output, identity, count, overwrite=overwrite, resume=resume) as folder:
            paths = folder.parts
            shared = ray.put((job, pickle.dumps(dataset), folder.lease))
            # A worker that has used a GPU cannot turn to another, and keeps its memory. So it does
            # all of that GPU's parts, and then ends.
            step, ending = (len(paths), {}) if device == "cpu" else (at_once, {"max_calls": 1})
            task = ray.remote(**resources | ending)(_write_parts)
            shares = [[*enumerate(paths)][first::step] for first in range(min(step, len(paths)))]
            tasks = [task.remote(shared, share, len(paths)) for share in shares]
            done = _gather(tasks, folder.lease)
            results = [done[index % step][index // step] for index in range(len(paths))]
            dataset._check_unchanged()
            if folder.replaces_results and 0 < len(dataset) == sum(p.failed for p in results):
                folder.discard()
                raise InvalidInputError(
                    f"every row failed ({len(dataset)} in all), so {output} stays as it was; one "
                    f"failure is {results[-1].first_error}"
                )
            folder.commit()
    rows, failed, resumed = (sum(counts) for counts in list(zip(*results, strict=True))[:3])
    first_error = next((part.first_error for part in results if part.failed), "")
    data.check_failed_share(failed, rows, most_failed, first_error)
    return Summary(rows, failed, resumed, len(results), time.monotonic() - start, dataset.left_out)


class _Part(NamedTuple):
    rows: int
    failed: int
    resumed: int
    first_error: str

    @staticmethod
    def of(path: Path, resumed: int | None = None) -> "_Part":
        column = pq.read_table(path, columns=["error"], use_threads=False)["error"]
        errors = column.drop_null()
        first = errors[0].as_py() if errors else ""
        return _Part(len(column), len(errors), len(column) if resumed is None else resumed, first)


def _resources(uses_gpu: bool, given: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """Those of one task, and how many such tasks the cluster can run at once."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = given.get("num_gpus", int(uses_gpu))
    # A GPU's images are decoded on the CPUs beside it.
    shares = [n.get("CPU", 0) * gpus // n["GPU"] for n in nodes if gpus and n.get("GPU")]
    resources = {"num_cpus": max(min(shares, default=1), 1), "num_gpus": gpus, **given}
    needs = {"CPU": resources["num_cpus"] or 1} | ({"GPU": gpus} if gpus else {})
    at_once = sum(min(n.get(kind, 0) // need for kind, need in needs.items()) for n in nodes)
    return resources, max(int(at_once), 1)


def _default_parts(rows: int, at_once: int) -> int:
    return max(min(_PARTS_FOR_EACH_TASK_AT_ONCE * at_once, rows // _LEAST_ROWS_IN_A_PART), 1)


def _gather(tasks: list[Any], lease: Lease) -> list[list[_Part]]:
    """Whatever stops one task stops all, so that none writes once the caller has gone on."""
    try:
        return list(ray.get(tasks))
    except BaseException as error:
        # Ray can abort this process if a task is cancelled just as it starts. So tasks stop by
        # themselves, and only those that are stuck, or have no node to run on, are cancelled.
        lease.end()
        _, stuck = ray.wait(tasks, num_returns=len(tasks), timeout=_SECONDS_TO_STOP)
        for task in stuck:
            ray.cancel(task, force=True)
        ray.wait(tasks, num_returns=len(tasks), timeout=30)
        if isinstance(cause := getattr(error, "cause", None), Error):
            raise cause from None
        raise


def _granted_cpus() -> float:
    context = ray.get_runtime_context()
    is_worker = ray.is_initialized() and (context.get_task_id() or context.get_actor_id())
    return float(context.get_assigned_resources().get("CPU", 1)) if is_worker else 1


@functools.lru_cache(1)
def _opened(pickled: bytes, job: str) -> Dataset:
    """Once for each worker and job, as opening lists every file."""
    dataset: Dataset = pickle.loads(pickled)
    return dataset


def _write_parts(shared: _Shared, share: list[tuple[int, Path]], count: int) -> list[_Part]:
    """Ray calls it again if it is lost."""
    return [_write_part(shared, index, count, path) for index, path in share]


def _write_part(shared: _Shared, index: int, count: int, path: Path) -> _Part:
    job, pickled, lease = shared
    lease.check()
    if path.exists():
        return _Part.of(path)
    arguments = job._arguments(_opened(pickled, lease.name).shard(index, count), _granted_cpus())
    done = data.predict(*arguments, path, [], False, True, False, False, lease.check_now_and_then)
    return _Part.of(path, done["resumed"])
