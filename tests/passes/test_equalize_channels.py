"""Whatever magnitudes a calibration gives, a model still computes the same function."""

import string

import pyarrow as pa
import pytest
import smalti
from support.graphs import Graph, assert_close, oracle


def random_network(g):
    """Returns all of its values, and the input channels of its convolutions."""
    values, reads = [(g.input("x", ["n", 8, 9, 9]), 8)], {}

    def conv(x, channels):
        group = int(g.random.choice([1, 1, 2, channels]))
        filters = channels * (2 if channels <= 16 else 1) if group > 2 else 16
        side = int(g.random.choice([1, 3]))
        options = {"group": group, "pads": [side // 2] * 4, "bias": g.random.random() < 0.5}
        y = g.conv(x, channels, filters, side, side, **options)
        reads[g.nodes[-1].name] = channels
        return g.batch_norm(y, filters) if g.random.random() < 0.5 else y, filters

    def alike(channels):
        return g.random.choice([name for name, count in values if count == channels])

    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    layers = [conv] * 8 + [
        lambda x, c: (g.Relu(x), c),
        lambda x, c: (g.LeakyRelu(x), c),
        lambda x, c: (g.MaxPool(x, **window), c),
        lambda x, c: (g.AveragePool(x, **window), c),
        lambda x, c: (g.Add(x, alike(c)), c),
        lambda x, c: (g.Add(x, g.GlobalAveragePool(alike(c))), c),
        lambda x, c: (g.Concat(x, alike(c), axis=1), 2 * c),
        # These cannot take their inputs scaled.
        lambda x, c: (g.Clip(x, 0.0, 1.0), c),
        lambda x, c: (g.Add(x, g.conv(x, c, 1, 1, 1)), c),
        lambda x, c: (g.Slice(g.Concat(x, alike(c), axis=2), [4], [13], [2]), c),
    ]
    for _ in range(14):
        values.append(g.random.choice(layers)(*values[-int(g.random.integers(1, 3)) :][0]))
    return [name for name, _ in values], reads


@pytest.mark.parametrize("seed", range(60))
def test_float32_layers_give_the_same_results(seed):
    g = Graph(seed=seed)
    values, reads = random_network(g)
    outputs, feeds = values[-2:], {"x": g.normal(2, 8, 9, 9)}
    source = g.model(*outputs).SerializeToString()
    letters = list(string.ascii_lowercase)
    rows = pa.table({"x": feeds["x"].reshape(2, -1).tolist()})
    record = smalti.calibrate(smalti.load(source, precision="int8"), rows) | {
        "precision": "int8",
        "float_layers": [node.name for node in g.nodes],
        "input_magnitudes": {
            name: "".join(g.random.choice(letters, count)) for name, count in reads.items()
        },
    }
    results = smalti.load(source, calibration=record).run(feeds)
    assert_close(results, oracle(source).run(None, feeds), tolerance=1e-4)  # as for whole networks
