"""Each suite is a function from the options to a table."""

from collections.abc import Callable

from bench.options import Options
from bench.report import Table
from bench.suites import (
    checkpoints,
    datasets,
    engine,
    gpu,
    images,
    index_copy,
    jobs,
    mosaic,
    mosaic_defaults,
    mxnet,
    pipeline,
    pretrained,
    quantized,
    results,
    scaling,
)

SUITES: dict[str, Callable[[Options], Table]] = {
    "models": engine.models,
    "families": engine.families,
    "pretrained": pretrained.models,
    "quantized": quantized.files,
    "jobs": jobs.jobs,
    "new-shapes": pretrained.new_shapes,
    "startup": engine.startup,
    "first-label": checkpoints.first_label,
    "threads": engine.threads,
    "profiling": engine.profiling,
    "preprocess": images.preprocess,
    "reading": datasets.reading,
    "loading": datasets.loading,
    "adapters": datasets.adapters,
    "first-row": datasets.first_row,
    "end-to-end": pipeline.end_to_end,
    "serving": pipeline.serving,
    "memory": pipeline.memory,
    "scaling": scaling.scaling,
    "queries": results.queries,
    "reports": results.reports,
    "thresholds": results.thresholds,
    "mosaic": mosaic.to_jpeg,
    "matching": mosaic.search,
    "libraries": mosaic.scaling,
    "mosaic-cores": mosaic_defaults.cores,
    "use-all": mosaic_defaults.use_all,
    "studio": mosaic_defaults.studio,
    "mxnet": mxnet.models,
    "interfaces": mxnet.interfaces,
    "index-copy": index_copy.index_copy,
    "gpu": gpu.models,
    "gpu-mosaic": gpu.mosaic,
}
