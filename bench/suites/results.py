"""What is done with a job's output: search, duplicates and the report."""

import io
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from bench import data
from bench.harness import (
    SMALTI,
    Array,
    Contestant,
    Task,
    best_of_each,
    in_new_process,
    memory_mb,
    race,
)
from bench.options import Options
from bench.paths import cached
from bench.report import Table

FAISS = "FAISS"
_LENGTH = 384
_THRESHOLD = 0.9
_MODELS = ("facebook/dinov2-small", "google/siglip-base-patch16-224", "timm/resnet50.a1_in1k")


def _write_vectors(path: Path, rows: int) -> None:
    """As a job lays them out. They lie in 100 clusters, and every hundredth has a near-copy."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((100, _LENGTH), np.float32)
    schema = pa.schema([("path", pa.string()), ("embedding", pa.list_(pa.float32(), _LENGTH))])
    with pq.ParquetWriter(path, schema, use_dictionary=False, compression="none") as writer:
        for first in range(0, rows, 5000):
            count = min(5000, rows - first)
            vectors = random.standard_normal((count, _LENGTH), np.float32)
            vectors += centres[random.integers(100, size=count)]
            vectors[1::100] = vectors[::100] + 0.1 * vectors[1::100]
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            names = [f"{row}.jpg" for row in range(first, first + count)]
            lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), _LENGTH)
            writer.write_table(pa.table([names, lists], schema=schema))


def _vectors(rows: int) -> Path:
    return cached(f"datasets/vectors-{rows}.parquet", partial(_write_vectors, rows=rows))


def _matrix(path: Path) -> Array:
    values = pq.read_table(path, columns=["embedding"])[0].combine_chunks().flatten()
    return np.asarray(values).reshape(-1, _LENGTH)


def _smalti_search(path: Path) -> Task:
    import smalti

    return Task(lambda: [hit["row"] for hit in smalti.search(path, like="0.jpg", top_k=10)])


def _faiss_search(path: Path) -> Task:
    import faiss

    def run() -> Array:
        index = faiss.IndexFlatIP(_LENGTH)
        for chunk in pq.read_table(path, columns=["embedding"])[0].chunks:
            index.add(np.asarray(chunk.flatten()).reshape(-1, _LENGTH))
        return np.asarray(index.search(index.reconstruct_n(0, 1), 10)[1][0])

    return Task(run)


def _smalti_duplicates(path: Path) -> Task:
    import smalti

    groups = partial(smalti.duplicates, path, threshold=_THRESHOLD)
    return Task(lambda: sorted(member["row"] for group in groups() for member in group))


def _faiss_duplicates(path: Path) -> Task:
    import faiss

    def run() -> Array:
        index = faiss.IndexFlatIP(_LENGTH)
        index.add(vectors := _matrix(path))
        return np.flatnonzero(np.diff(index.range_search(vectors, _THRESHOLD)[0]) > 1)

    return Task(run)


def _peak_memory(set_up: Callable[[], Task]) -> float:
    set_up().run()
    return memory_mb("VmHWM")


def queries(options: Options) -> Table:
    """Search and duplicates from a file, against pyarrow and FAISS's flat index"""
    columns = ["Work", "Rows", "Smalti, s", FAISS, "Ratio", "Smalti, MB", "FAISS, MB"]
    table = Table(f"From a Parquet file of vectors, on {options.cpus} CPUs", columns)
    works = {
        "search": (options.size(1_000_000, 200), _smalti_search, _faiss_search),
        "duplicates": (options.size(100_000, 200), _smalti_duplicates, _faiss_duplicates),
    }
    for name in options.chosen(works):
        rows, *set_ups = works[name]
        ours, theirs = (partial(set_up, _vectors(rows)) for set_up in set_ups)
        contestants = [Contestant(SMALTI, ours), Contestant(FAISS, theirs, tolerance=0)]
        results = best_of_each(
            race(contestants, options.cpus, options.pace(3 if name == "search" else 1))
        )
        seconds = [results[SMALTI].median, results[FAISS].median]
        memory = [in_new_process(partial(_peak_memory, one)) for one in (ours, theirs)]
        table.rows.append([name, rows, *seconds, seconds[1] / seconds[0], *memory])
    return table


def _write_answers(output: Path, rows: int, task: str) -> None:
    import onnx.parser
    import smalti

    length = _LENGTH if task == "embed" else 1000
    graph = f"""<ir_version: 9, opset_import: ["": 17]>
    g (float[N,1,1,{length}] x) => (float[N,{length}] y) {{ y = Flatten(x) }}"""
    model = smalti.load(onnx.parser.parse_model(graph).SerializeToString())
    noise = np.random.default_rng(0).integers(0, 256, (rows, 1, length), np.uint8)
    recipe = smalti.Preprocess(size=(1, length), channels="gray", mean=0.5)
    smalti.predict(model, noise, output, preprocess=recipe, task=task)  # type: ignore[arg-type]


def _write_masks(output: Path, rows: int, task: str) -> None:
    """Of 500x375, with a class for each colour of a photo that is shrunk to 16x12."""
    import onnx.parser
    import smalti

    colours = ",".join(map(str, np.random.default_rng(0).standard_normal(21 * 3).round(3)))
    graph = f"""<ir_version: 9, opset_import: ["": 17]>
    g (float[N,3,12,16] x) => (float[N,21,12,16] y) <float[21,3,1,1] w = {{{colours}}}>
    {{ y = Conv(x, w) }}"""
    model = smalti.load(onnx.parser.parse_model(graph).SerializeToString())
    recipe = smalti.Preprocess(size=(12, 16), fit="stretch", mean=0.45)
    smalti.predict(model, data.images("photos", 100), output, preprocess=recipe, task=task)  # type: ignore[arg-type]
    pq.write_table(pa.concat_tables([pq.read_table(output)] * (rows // 100)), output, 5000)


def _report_cost(task: str, rows: int) -> tuple[float, float]:
    """Seconds and megabytes. A few photos stand for all rows, so that the job is short."""
    import smalti

    with tempfile.TemporaryDirectory() as folder:
        output, page = Path(folder, "out.parquet"), Path(folder, "page.html")
        (_write_masks if task == "segment" else _write_answers)(output, rows, task)
        # Rewriting drops the checksums, so that the photos are taken for the rows' own.
        pq.write_table(
            pq.read_table(output), output, 5000, use_dictionary=False, compression="none"
        )
        parts = [pa.array(data.images("photos", 100))] * (rows // 100)
        start = time.perf_counter()
        figures = smalti.report(output, page, dataset=pa.table({"image": pa.chunked_array(parts)}))
        assert figures["pictures"]["missing"] == 0
        return time.perf_counter() - start, page.stat().st_size / 1e6


def reports(options: Options) -> Table:
    """The time and size of a report on a million rows"""
    table = Table(f"Reports, on {options.cpus} CPUs", ["Task", "Rows", "Seconds", "MB"])
    rows = options.size(1_000_000, 200)
    for task in options.chosen(["classify", "embed", "segment"]):
        table.rows.append([task, rows, *in_new_process(partial(_report_cost, task, rows))])
    return table


def _copy_of(photo: Image.Image, kind: int, random: np.random.Generator) -> bytes:
    """Encoded again, resized, cropped, or all three."""
    if kind in (2, 3):
        left, top, right, bottom = random.uniform(0, 0.05, 4) * photo.width
        photo = photo.crop((left, top, photo.width - right, photo.height - bottom))
    if kind in (1, 3):
        scale = random.uniform(0.6, 0.9)
        photo = photo.resize((round(photo.width * scale), round(photo.height * scale)))
    photo.save(
        file := io.BytesIO(), "JPEG", quality=int(random.integers(50, 80)) if kind in (0, 3) else 90
    )
    return file.getvalue()


def _embed_copies(path: Path, model: str, photos: list[Path]) -> None:
    import smalti

    random = np.random.default_rng(0)
    copied = photos[: len(photos) * 2 // 5]
    copies = [
        _copy_of(Image.open(file).convert("RGB"), row % 4, random)
        for row, file in enumerate(copied)
    ]
    smalti.predict(model, [file.read_bytes() for file in photos] + copies, path, task="embed")


def thresholds(options: Options) -> Table:
    """Precision and recall of duplicates. SMALTI_PHOTOS names a folder of distinct photos"""
    import smalti

    steps = [None, 0.9, 0.95, 0.98]
    table = Table(
        "Pairs of copies: precision / recall",
        ["Model", *(str(step or "default") for step in steps)],
    )
    folder = os.environ.get("SMALTI_PHOTOS")
    photos = sorted(Path(folder).glob("*.jpg"))[:1000] if folder and not options.smoke else []
    for model in options.chosen(_MODELS if photos else []):
        make = partial(_embed_copies, model=model, photos=photos)
        path = cached(f"datasets/copies-{model.replace('/', '-')}-{len(photos)}.parquet", make)
        table.rows.append([model])
        for threshold in steps:
            groups = [
                [one["row"] for one in group]
                for group in smalti.duplicates(path, threshold=threshold)
            ]
            right = sum(row + len(photos) in group for group in groups for row in group)
            pairs = sum(len(group) * (len(group) - 1) // 2 for group in groups)
            table.rows[-1].append(
                f"{right / max(pairs, 1):.3f} / {right / (len(photos) * 2 // 5):.3f}"
            )
    return table
