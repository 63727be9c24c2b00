"""Exports an architecture of Gluon's zoo with seeded weights. It runs on MXNet's own packages.

mxnet_zoo.py NAME IMAGE_SIZE PREFIX
"""

import sys
import warnings
from typing import Any

import numpy as np


def _crnn(gluon: Any) -> Any:
    """Reads a line of text: convolutions, then an LSTM and a GRU along the image's width."""
    nn = gluon.nn
    net = nn.HybridSequential()
    for channels in (16, 32):
        net.add(
            nn.Conv2D(channels, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D()
        )
    net.add(nn.HybridLambda(lambda _, x: x.reshape((0, -3, 0)).transpose((0, 2, 1))))
    net.add(gluon.rnn.LSTM(48, 2, "NTC", 0.2, bidirectional=True, input_size=32 * 8))
    net.add(gluon.rnn.GRU(40, layout="NTC", input_size=96), nn.Dense(37, flatten=False))
    return net


def main(name: str, size: str, prefix: str) -> None:
    warnings.simplefilter("ignore")
    vars(np)["bool"] = bool  # MXNet still uses this alias.
    import mxnet as mx

    mx.random.seed(0)
    random = np.random.default_rng(0)
    net = _crnn(mx.gluon) if name == "crnn" else mx.gluon.model_zoo.vision.get_model(name)
    net.initialize(mx.init.Xavier(factor_type="in", magnitude=6))
    images = mx.nd.array(random.uniform(-1, 1, (2, 3, int(size), int(size))))
    net.hybridize()

    # One step of training leaves a tenth of the batch's statistics beside the initial 0 and 1.
    # Without real ones the activations would vanish, and any output would match any other.
    with mx.autograd.train_mode():
        net(images).wait_to_read()
    for key, parameter in net.collect_params().items():
        value = parameter.data()
        if key.endswith("running_mean"):
            value *= 10
        elif key.endswith("running_var"):
            value[:] = (value - 0.9) * 10 + 0.05
        elif key.endswith(("gamma", "beta", "bias")):
            value += mx.nd.array(random.uniform(-0.1, 0.1, value.shape))
    net.export(prefix)


if __name__ == "__main__":
    main(*sys.argv[1:])
