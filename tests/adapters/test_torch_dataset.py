"""smalti.torch.IterableDataset, alone, under a DataLoader and under distributed ranks."""

import itertools
import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import smalti
from support.datasets import ids, numbered
from support.jobs import RECIPE, write

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore:This DataLoader will create")]


@pytest.fixture(scope="module", autouse=True)
def torch():
    import smalti.torch  # noqa: F401
    import torch

    return torch


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return numbered(tmp_path_factory.mktemp("torch") / "a.parquet", 53)


def test_batches_are_tensors_with_the_readers_values(torch, dataset):
    adapter = smalti.torch.IterableDataset(dataset, 16, preprocess=RECIPE)
    assert len(adapter) == 4
    for ours, plain in zip(adapter, dataset.batches(16, preprocess=RECIPE), strict=True):
        assert ours["image"].data_ptr() % 64 == 0
        assert torch.equal(ours["image"], torch.from_numpy(plain["image"]))
        assert ours["id"].dtype == torch.int64


def test_strings_ragged_fields_and_nulls(tmp_path):
    table = {"text": ["a", None], "boxes": [[1.0], []], "n": [1, None]}
    path = write(tmp_path / "a.parquet", table)
    (batch,) = smalti.torch.IterableDataset(path, 2, columns=["text", "boxes"])
    assert (batch["text"], [box.shape for box in batch["boxes"]]) == (["a", None], [(1,), (0,)])
    with pytest.raises(smalti.InvalidInputError, match='"n" has a null'):
        list(smalti.torch.IterableDataset(path, 2))
    (batch,) = smalti.torch.IterableDataset(path, 2, filters=[("n", "not in", [None])])
    assert batch["n"].tolist() == [1]


@pytest.mark.parametrize(
    ("workers", "start", "drop_last"),
    [(0, None, False), (2, "fork", True), (3, "fork", False), (1, "spawn", False)],
)
def test_order_is_the_same_for_any_number_of_workers(torch, dataset, workers, start, drop_last):
    part = dataset.split(0.1)[0]
    options = {"shuffle": True, "shuffle_window": 20, "drop_last": drop_last}
    adapter = smalti.torch.IterableDataset(part, 5, **options)
    loader = torch.utils.data.DataLoader(
        adapter,
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=start,
        persistent_workers=workers > 0,
    )
    for epoch in range(2):
        adapter.set_epoch(epoch)
        assert ids(loader) == ids(part.batches(5, epoch=epoch, **options))


def test_dataloader_can_collate_rows_and_its_workers_divide_the_cpus(torch, dataset):
    adapter = smalti.torch.IterableDataset(dataset, threads=8, memory_budget=1 << 20)
    assert sorted(ids(torch.utils.data.DataLoader(adapter, 4, num_workers=2))) == list(range(53))
    options = adapter._reading(0, worker=(0, 4)).options
    assert (options.threads, options.memory_budget) == (2, 1 << 18)


def test_state_resumes_one_epoch_and_the_next_is_whole(dataset):
    first, second = (smalti.torch.IterableDataset(dataset, 5, shuffle=True) for _ in range(2))
    first.set_epoch(3)
    before = ids(itertools.islice(first, 4))
    second.load_state_dict(first.state_dict())
    assert before + ids(second) == ids(first)
    second.set_epoch(4)
    assert len(ids(second)) == 53


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_each_pass_is_the_next_epoch(torch, dataset, workers, persistent):
    adapter = smalti.torch.IterableDataset(dataset, 5, shuffle=True)
    options = {"num_workers": workers, "persistent_workers": persistent}
    loader = torch.utils.data.DataLoader(adapter, None, **options)
    epochs = [ids(dataset.batches(5, shuffle=True, epoch=epoch)) for epoch in range(9)]
    for epoch in range(2):
        torch.manual_seed(0)  # The workers' seeds are then the same in each pass.
        assert ids(loader) == epochs[epoch]
    assert ids(itertools.islice(loader, 2)) == epochs[2][:10]
    assert ids(loader) == epochs[3]
    adapter.set_epoch(7)
    assert [ids(loader), ids(loader)] == epochs[7:]


def test_state_serves_one_pass_and_is_refused_where_it_is_unknown(torch, dataset):
    first, second = (smalti.torch.IterableDataset(dataset, 5, shuffle=True) for _ in range(2))
    before = ids(itertools.islice(first, 4))
    second.load_state_dict(first.state_dict())
    loader = torch.utils.data.DataLoader(second, None, num_workers=1)
    assert before + ids(loader) == ids(dataset.batches(5, shuffle=True))
    assert ids(loader) == ids(dataset.batches(5, shuffle=True, epoch=1))
    with pytest.raises(smalti.InvalidInputError, match="workers"):
        second.state_dict()


def test_times_that_nanoseconds_cannot_hold_are_refused(tmp_path):
    path = write(tmp_path / "a.parquet", {"when": np.array(["9999-01-01"], "datetime64[us]")})
    with pytest.raises(smalti.InvalidInputError, match="2262"):
        list(smalti.torch.IterableDataset(path, 1))


@pytest.fixture
def on_two_ranks(tmp_path, monkeypatch):
    """Runs code that defines `read()`, and gives what each rank returned, or its error."""
    numbered(tmp_path / "a.parquet", 53)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")  # Accelerate asks for it, and does not use it.
    before = f"""
import json, os, torch, smalti.torch
from torch.utils.data import DataLoader
rank = int(os.environ["RANK"])
def rows(**options):
    path = "{tmp_path}/a.parquet"
    return smalti.torch.IterableDataset(path, shuffle=True, columns=["id"], **options)
def join():
    torch.distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
def ids(batches):
    return [number for batch in batches for number in batch["id"].tolist()]
def attempt(work):
    try:
        return work()
    except Exception as error:
        return str(error)
"""
    after = "print(json.dumps(result), flush=True)\ntorch.distributed.barrier()"

    def run(code):
        command = [sys.executable, "-c", before + textwrap.dedent(code) + "\n" + after]
        places = [{"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2"} for rank in "01"]
        ranks = [
            subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | p) for p in places
        ]
        return [json.loads(rank.communicate(timeout=300)[0]) for rank in ranks]

    return run


def test_ranks_get_equal_shards_that_cover_the_dataset_or_an_error(on_two_ranks):
    code = """
        agreed, differing = rows(batch_size=4), rows(batch_size=4, seed=rank)
        join()
        loaders = [DataLoader(d, None, num_workers=2) for d in (agreed, differing)]
        result = [attempt(lambda: ids(loader)) for loader in loaders]
        glanced_at = rows(batch_size=4)
        if rank == 0:
            next(iter(glanced_at))
        result.append(attempt(lambda: ids(glanced_at)))
    """
    shards, seeds, epochs = zip(*on_two_ranks(code), strict=True)
    assert [len(shard) for shard in shards] == [27, 27]
    assert set(np.concatenate(shards)) == set(range(53))
    assert "the same seed" in str(seeds)
    assert "call set_epoch" in str(epochs)


def test_accelerate_sees_every_row_or_is_told_how_to(on_two_ranks):
    code = """
        join()
        import accelerate
        prepare = accelerate.Accelerator(cpu=True).prepare
        choices = ({}, {"shard": (0, 1)})
        result = [attempt(lambda: ids(prepare(DataLoader(rows(**o), 4)))) for o in choices]
    """
    refusals, shards = zip(*on_two_ranks(code), strict=True)
    assert all("shard=(0, 1)" in refusal for refusal in refusals)
    assert set(np.concatenate(shards)) == set(range(53))
