"""smalti.torch.IterableDataset, alone, under a DataLoader and under distributed ranks."""

import itertools
import json
import subprocess
import sys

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
    options = adapter._plan(worker=(0, 4)).options
    assert (options["threads"], options["memory_budget"]) == (2, 1 << 18)


def test_state_resumes_one_epoch_and_the_next_is_whole(dataset):
    first, second = (smalti.torch.IterableDataset(dataset, 5, shuffle=True) for _ in range(2))
    first.set_epoch(3)
    before = ids(itertools.islice(first, 4))
    second.load_state_dict(first.state_dict())
    assert before + ids(second) == ids(first)
    second.set_epoch(4)
    assert len(ids(second)) == 53


def test_ranks_get_equal_shards_that_cover_the_dataset(tmp_path, monkeypatch):
    numbered(tmp_path / "a.parquet", 53)
    script = """
import sys, torch, smalti.torch
folder, rank = sys.argv[1:]
adapter = smalti.torch.IterableDataset(f"{folder}/a.parquet", 4, shuffle=True, columns=["id"])
torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=int(rank), world_size=2)
loader = torch.utils.data.DataLoader(adapter, None, num_workers=2)
print([batch["id"].tolist() for batch in loader], flush=True)
torch.distributed.barrier()
"""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [
        subprocess.Popen([sys.executable, "-c", script, tmp_path, rank], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    shards = [np.concatenate(json.loads(rank.communicate(timeout=300)[0])) for rank in ranks]
    assert [len(shard) for shard in shards] == [27, 27]
    assert set(np.concatenate(shards)) == set(range(53))
