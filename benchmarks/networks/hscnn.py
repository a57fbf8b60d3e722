"""The two networks of Shi, Chen, Xiong, Liu and Wu, "HSCNN+" (2018), with fewer and narrower blocks.

Without biases, every layer here is a linear map, a ReLU, a sum or a concatenation, and all padding is
zero. Each of those commutes with a positive factor, so the whole network does: it is exposure-invariant.
"""

import torch
from torch import Tensor, nn

CHANNELS, BANDS = 3, 31


def _convolution(inputs: int, outputs: int, size: int, bias: bool) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=bias)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def _rectified(inputs: int, outputs: int, size: int, bias: bool) -> nn.Sequential:
    layer = _convolution(inputs, outputs, size, bias)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.ReLU())


class Residual(nn.Sequential):
    """Layers whose output is added to their input."""

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class Dense(nn.Sequential):
    """Layers whose output is appended to their input."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, super().forward(features)], 1)


class Paths(nn.ModuleList):
    """Layers side by side, with their outputs joined: the path-widening fusion."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([path(features) for path in self], 1)


class Scaled(nn.Module):
    """A network that works in units of a typical pixel. The unit is a constant, not the image's own."""

    def __init__(self, layers: nn.Module, unit: float) -> None:
        super().__init__()
        self.layers, self.unit = layers, unit

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(pixels / self.unit).float() * self.unit


def hscnn_r(bias: bool = True, blocks: int = 4, width: int = 32) -> nn.Module:
    """Residual blocks, inside one more skip."""
    body = [
        Residual(_rectified(width, width, 3, bias), _convolution(width, width, 3, bias))
        for _ in range(blocks)
    ]
    return nn.Sequential(
        _convolution(CHANNELS, width, 3, bias),
        Residual(*body),
        nn.ReLU(),
        _convolution(width, BANDS, 3, bias),
    )


def hscnn_d(bias: bool = True, blocks: int = 4, growth: int = 16) -> nn.Module:
    """Densely connected blocks, each of which fuses parallel paths."""

    def path() -> nn.Module:
        return nn.Sequential(
            _rectified(2 * growth, growth, 3, bias), Dense(_rectified(growth, growth // 2, 1, bias))
        )

    def first(size: int, then: int) -> nn.Module:
        return nn.Sequential(_rectified(CHANNELS, growth, size, bias), _rectified(growth, growth, then, bias))

    def block(inputs: int) -> nn.Module:
        paths = Paths([path(), path()])
        return Dense(_rectified(inputs, 2 * growth, 1, bias), paths, _rectified(3 * growth, growth, 1, bias))

    return nn.Sequential(
        Paths([first(3, 1), first(1, 3)]),
        *(block((2 + number) * growth) for number in range(blocks)),
        _convolution((2 + blocks) * growth, BANDS, 1, bias),
    )
