"""`make_reader` and `make_batch_reader`."""

import collections
import contextlib
import itertools
import threading
import types
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from smalti import _data as data
from smalti.compat.petastorm import _batches
from smalti.compat.petastorm._cache import LocalDiskCache
from smalti.compat.petastorm._epochs import Epochs, stretches
from smalti.compat.petastorm._store import Piece, Store
from smalti.compat.petastorm.errors import NoDataAvailableError, refuse
from smalti.compat.petastorm.ngram import NGram
from smalti.compat.petastorm.predicates import PredicateBase
from smalti.compat.petastorm.selectors import RowGroupSelectorBase
from smalti.compat.petastorm.transform import TransformSpec, transform_schema
from smalti.compat.petastorm.unischema import Unischema, UnischemaField

# In the order in which Petastorm takes them, with its defaults.
_OPTIONS: dict[str, Any] = {
    "schema_fields": None,
    "reader_pool_type": "thread",
    "workers_count": 10,
    "pyarrow_serialize": False,
    "results_queue_size": 50,
    "seed": None,
    "shuffle_rows": False,
    "shuffle_row_groups": True,
    "shuffle_row_drop_partitions": 1,
    "predicate": None,
    "rowgroup_selector": None,
    "num_epochs": 1,
    "cur_shard": None,
    "shard_count": None,
    "shard_seed": None,
    "cache_type": "null",
    "cache_location": None,
    "cache_size_limit": None,
    "cache_row_size_estimate": None,
    "cache_extra_settings": None,
    "hdfs_driver": "libhdfs3",
    "transform_spec": None,
    "filters": None,
    "storage_options": None,
    "zmq_copy_buffers": True,
    "filesystem": None,
    "convert_early_to_numpy": False,
}


def make_reader(dataset_url: str | Sequence[str], *arguments: Any, **options: Any) -> "Reader":
    """Gives a named tuple of decoded values for each row. The arguments are Petastorm's."""
    return Reader(dataset_url, False, _bound(list(_OPTIONS), arguments, options))


def make_batch_reader(
    dataset_url_or_urls: str | Sequence[str], *arguments: Any, **options: Any
) -> "Reader":
    """Gives a named tuple of columns, not decoded, for each row group. The arguments are
    Petastorm's."""
    names = [name for name in _OPTIONS if name != "pyarrow_serialize"]
    return Reader(dataset_url_or_urls, True, _bound(names, arguments, options))


class Reader:
    """An iterator and a context manager, from `make_reader` or `make_batch_reader`."""

    def __init__(self, urls: str | Sequence[str], batched: bool, options: Any) -> None:
        if not isinstance(options, types.SimpleNamespace):
            refuse("making a Reader directly", "use make_reader or make_batch_reader")
        _check(options, batched)
        workers = 1 if options.reader_pool_type == "dummy" else options.workers_count
        self._workers_pool = types.SimpleNamespace(workers_count=workers)
        self._source = _Source(urls, batched, options, min(workers, data.pool_size()))
        self.schema: Unischema = self._source.schema
        self.ngram: NGram | None = self._source.ngram
        self.batched_output = self.is_batched_reader = batched
        self.last_row_consumed = self.stopped = False
        self._num_epochs = options.num_epochs
        self._lock = threading.Lock()  # TensorFlow's queue runners read from several threads.
        self._items = self._source.read(self._num_epochs)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._lock:
            if self.stopped:
                raise RuntimeError("the reader has been stopped, as leaving its `with` block does")
            try:
                return next(self._items)
            except StopIteration:
                self.last_row_consumed = True
                raise

    def next(self) -> Any:
        return next(self)

    def reset(self) -> None:
        """Reads as many epochs again, in new orders."""
        if not self.last_row_consumed:
            raise NotImplementedError("a reader can be reset only once all its rows have been read")
        self.last_row_consumed = False
        self._items = self._source.read(self._num_epochs)

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            self._items.close()

    def join(self) -> None:
        """`stop` has already waited for the threads."""

    def cleanup_cache(self) -> None:
        """Stops, and deletes the copies that this reader has used."""
        if self._source.cache is not None:
            self.stop()
            self._source.cache.cleanup()

    @property
    def diagnostics(self) -> dict[str, Any]:
        return {"threads": self._source.store.threads}

    @property
    def dataset(self) -> Any:
        """A `smalti.Dataset`."""
        return self._source.store.dataset

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def _bound(names: list[str], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if len(arguments) > len(names):
        raise TypeError(f"expected at most {len(names) + 1} arguments")
    for name in options:
        if name not in names[len(arguments) :]:
            raise TypeError(f"unexpected or repeated argument {name!r}")
    return types.SimpleNamespace(**_OPTIONS | dict(zip(names, arguments, strict=False)) | options)


def _check(options: Any, batched: bool) -> None:
    if options.cache_type not in (None, "null", "local-disk"):
        raise ValueError(f"unknown cache_type {options.cache_type!r}")
    if options.cache_type == "local-disk" and not (
        options.cache_location and options.cache_size_limit
    ):
        raise ValueError('cache_type="local-disk" needs cache_location and cache_size_limit')
    if options.reader_pool_type not in ("thread", "process", "dummy"):
        raise ValueError(f"unknown reader_pool_type {options.reader_pool_type!r}")
    for name in ("workers_count", "shuffle_row_drop_partitions", "num_epochs"):
        value = getattr(options, name)
        if not (value is None and name == "num_epochs") and not value >= 1:
            raise ValueError(f"{name} must be 1 or more, but is {value}")
    shard = (options.cur_shard, options.shard_count)
    if shard != (None, None) and (None in shard or not 0 <= shard[0] < shard[1]):
        raise ValueError(f"expected 0 <= cur_shard < shard_count, but got {shard}")
    for name, kind in [("predicate", PredicateBase), ("rowgroup_selector", RowGroupSelectorBase)]:
        if not isinstance(getattr(options, name), kind | None):
            raise ValueError(f"{name} must derive from {kind.__name__}")
    if isinstance(ngram := options.schema_fields, NGram):
        if batched or options.shuffle_rows:
            refuse("an NGram with batches or shuffle_rows", "nor does Petastorm")
        if options.shuffle_row_drop_partitions > 1 and not ngram.timestamp_overlap:
            refuse("shuffle_row_drop_partitions without timestamp_overlap", "nor does Petastorm")
    elif ngram is not None and (isinstance(ngram, str) or not isinstance(ngram, Iterable)):
        raise ValueError(
            "schema_fields must be a list of fields or regular expressions, or an NGram"
        )


class _Source:
    """The work behind a Reader, apart from it so that dropping the Reader stops the work."""

    def __init__(
        self, urls: str | Sequence[str], batched: bool, options: Any, threads: int
    ) -> None:
        self.cache = None
        if options.cache_type == "local-disk":
            self.cache = LocalDiskCache(options.cache_location, options.cache_size_limit)
        self.store = Store(urls, options.storage_options, options.filesystem, self.cache)
        self.store.threads = threads
        self.batched = batched
        stored = None if batched else self.store.stored_schema()
        if stored is None and not batched:
            warnings.warn("the dataset has no Unischema, so nothing is decoded", stacklevel=4)
        whole = stored or self.store.inferred_schema()

        wanted = options.schema_fields
        self.ngram = wanted if isinstance(wanted, NGram) else None
        if self.ngram is not None:
            self.ngram.resolve_regex_field_names(whole)
            wanted = self.ngram.get_field_names_at_all_timesteps()
        self.view = whole if wanted is None else whole.create_schema_view(wanted)
        if not self.view.fields:
            raise RuntimeError(f"no field matches {wanted}; there are {list(whole.fields)}")
        self.transform: TransformSpec | None = options.transform_spec
        self.schema = transform_schema(self.view, self.transform) if self.transform else self.view

        self.predicate: PredicateBase | None = options.predicate
        names = sorted(self.predicate.get_fields()) if self.predicate else []
        if self.predicate and (not names or set(names) - set(whole.fields)):
            raise ValueError(f"the predicate's fields {names} are not among {list(whole.fields)}")
        self.tested: list[UnischemaField] = [whole.fields[name] for name in names]
        if not batched:
            self.store.check_decodable([*self.view.fields.values(), *self.tested])

        groups = self.store.row_groups(options.rowgroup_selector, options.filters)
        shards = options.shard_count or 1
        if shards > 1 and shards > (len(groups) if self.ngram else sum(map(len, groups))):
            raise NoDataAvailableError(f"there is too little data for {shards} shards")
        self.epochs = Epochs(
            groups,
            options.seed,
            options.shuffle_rows,
            options.shuffle_row_groups,
            options.shuffle_row_drop_partitions,
            (options.cur_shard or 0, shards),
            options.shard_seed or 0,  # Not `seed`, which Petastorm lets differ between ranks.
            self.ngram.length if self.ngram else None,
        )

    def read(self, epochs: int | None) -> Generator[Any, None, None]:
        read = self._batches if self.batched else self._rows
        for _ in itertools.count() if epochs is None else range(epochs):
            is_empty = True
            for pieces in stretches(self.epochs.next_epoch(), 1 if self.predicate else 1 << 16):
                with contextlib.closing(read(self._passing(pieces))) as items:
                    for item in items:
                        is_empty = False
                        yield item
            if is_empty and epochs is None:
                return  # It would search for ever.

    def _passing(self, pieces: list[Piece]) -> list[Piece]:
        """Rows are chosen by number, so the fields of two rows can never be paired."""
        if self.predicate is None:
            return pieces
        if self.batched:
            tables = self.store.tables([field.name for field in self.tested], pieces)
            masks = [_batches.passing(self.predicate, table) for table in tables]
        else:
            kept = [
                bool(self.predicate.do_include(row)) for row in self.store.rows(self.tested, pieces)
            ]
            masks = np.split(
                np.array(kept), np.cumsum([len(piece) for piece in pieces[:-1]], dtype=int)
            )
        return [piece[mask] for piece, mask in zip(pieces, masks, strict=True) if mask.any()]

    def _rows(self, pieces: list[Piece]) -> Generator[Any, None, None]:
        row_class, names = self.schema._get_namedtuple(), list(self.schema.fields)
        with self._transformed(self.store.rows(self.view.fields.values(), pieces)) as rows:
            if self.ngram is None:
                yield from (row_class._make([row[name] for name in names]) for row in rows)
                return
            for piece in pieces:
                yield from self.ngram._windows(itertools.islice(rows, len(piece)), self.schema)

    def _batches(self, pieces: list[Piece]) -> Generator[Any, None, None]:
        tables = self.store.tables(self.view.fields, pieces)
        uses_pandas = self.transform is not None and self.transform.func is not None
        column = _batches.from_pandas if uses_pandas else _batches.from_arrow
        with self._transformed(tables) as batches:
            for batch in batches:
                if len(batch) > 0:
                    fields = self.schema.fields.items()
                    yield self.schema.make_namedtuple(**{n: column(f, batch[n]) for n, f in fields})

    @contextlib.contextmanager
    def _transformed(self, items: Generator[Any, None, None]) -> Iterator[Iterator[Any]]:
        with contextlib.closing(items):
            if self.transform is None or self.transform.func is None:
                yield items
                return
            with contextlib.closing(
                _in_parallel(self._apply, items, self.store.threads)
            ) as results:
                yield results

    def _apply(self, item: Any) -> Any:
        assert self.transform is not None
        assert self.transform.func is not None
        result = self.transform.func(_batches.to_pandas(item) if self.batched else item)
        expected = set(self.schema.fields)
        extra = set(result) - expected - set(self.transform.removed_fields)
        if expected - set(result) or (extra and self.transform.selected_fields is None):
            raise ValueError(
                f"the transform gave {sorted(result)}, but its schema has {sorted(expected)}"
            )
        return result


def _in_parallel(
    function: Callable[[Any], Any], items: Iterable[Any], threads: int
) -> Generator[Any, None, None]:
    """Like map, a few items ahead."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        running: collections.deque[Future[Any]] = collections.deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
