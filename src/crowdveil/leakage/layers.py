"""Small dense networks. The same code runs them on NumPy's arrays and trains them on JAX's."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from crowdveil.model.arrays import Floats

Array: TypeAlias = Any  # of NumPy or of JAX
Layers: TypeAlias = Sequence[Array]  # each (inputs + 1, outputs), with the biases in its last row


def new_layers(sizes: Sequence[int], rng: np.random.Generator) -> list[Floats]:
    """The last layer is zero, so training starts from whatever the outputs are added to."""
    layers = [np.zeros((inputs + 1, outputs)) for inputs, outputs in pairwise(sizes)]
    for layer in layers[:-1]:
        layer[:-1] = rng.standard_normal(layer[:-1].shape) * math.sqrt(2 / len(layer))
    return layers


def forward(layers: Layers, values: Array) -> Array:
    """With leaky ReLUs between the layers."""
    xp = values.__array_namespace__()
    for layer in layers[:-1]:
        values = values @ layer[:-1] + layer[-1]
        values = xp.maximum(values, 0.01 * values)
    return values @ layers[-1][:-1] + layers[-1][-1]
