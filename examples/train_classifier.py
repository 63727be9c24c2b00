"""Trains a small classifier with PyTorch, on any dataset that has images and a `label`.

    python examples/train_classifier.py [DATASET] [--epochs N]

Without a dataset, it makes one of coloured stripes that run across, down or both ways.
"""

import argparse
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import smalti
import torch
from smalti.torch import IterableDataset
from torch import nn

SIDE = 32
CLASSES = ["across", "down", "both"]


def stripes(count: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    for row in range(count):
        wave = np.sin(np.arange(48) * random.uniform(0.7, 1.4) + random.uniform(0, 7))
        across, down = np.meshgrid(wave, wave, indexing="ij")
        pattern = [across, down, across * down][row % 3][..., None] * random.uniform(40, 100, 3)
        pixels = 128 + pattern + random.normal(0, 10, pattern.shape)
        yield {"image": pixels.clip(0, 255).astype(np.uint8), "label": row % 3}


def network(classes: int) -> Any:
    layers = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def train(dataset: smalti.Dataset, epochs: int) -> None:
    if dataset.class_names is None:
        raise SystemExit("The dataset has no classes: expected a folder of images for each.")
    rest, held_out = dataset.split(0.2, seed=0)
    augmented = smalti.Preprocess("imagenet-train", size=SIDE)
    training = IterableDataset(rest, 32, preprocess=augmented, shuffle=True, drop_last=True)
    validation = IterableDataset(held_out, 32, preprocess=smalti.Preprocess("imagenet", size=SIDE))

    torch.manual_seed(0)
    model = network(len(dataset.class_names))
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
    for epoch in range(epochs):
        model.train()
        training.set_epoch(epoch)
        for batch in training:
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            right = sum(int((model(b["image"]).argmax(1) == b["label"]).sum()) for b in validation)
        print(
            f"epoch {epoch}: {right / len(held_out):.0%} of {len(held_out)} held-out images right"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small classifier.")
    parser.add_argument("dataset", nargs="?", help="such as a folder with a folder for each class")
    parser.add_argument("--epochs", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.dataset is None:
            schema = {
                "image": smalti.Field("uint8", (48, 48, 3), codec="jpeg"),
                "label": smalti.Field("int64", classes=CLASSES),
            }
            smalti.write_dataset(folder, stripes(900), schema=schema)
        train(smalti.open_dataset(arguments.dataset or folder), arguments.epochs)


if __name__ == "__main__":
    main()
