"""Put batch norm behind a network's convolutions for training, and fold it back in afterwards."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn
from torch.nn import functional


class Normed(nn.Module):
    """A convolution with filters of unit size, so that one learning rate suits every layer."""

    def __init__(self, layer: nn.Conv2d, *, fresh: bool) -> None:
        super().__init__()
        assert layer.bias is not None
        size = layer.weight.detach().square().mean((1, 2, 3)).sqrt().clamp(min=1e-8)
        self.weight = nn.Parameter(layer.weight.detach() / size[:, None, None, None])
        self.norm = nn.BatchNorm2d(layer.out_channels, momentum=0.03)
        self._stride, self._padding, self._groups = layer.stride[0], layer.padding, layer.groups
        self._unmatched = None if fresh else (size, layer.bias.detach())
        # On a processor this gradient alone would take a third of the time.
        self.weight.requires_grad_(layer.kernel_size[0] < 5)

    def forward(self, values: Tensor) -> Tensor:
        # Likewise that of a strided depthwise convolution; thinning afterwards gives the same.
        thinned = self._groups > 1 and self._stride > 1
        stride = 1 if thinned else self._stride
        raw = functional.conv2d(values, self.weight, None, stride, self._padding, 1, self._groups)
        raw = functional.avg_pool2d(raw, 1, self._stride) if thinned else raw
        if self._unmatched:
            size, bias = (part.to(raw.device) for part in self._unmatched)
            variance, mean = torch.var_mean(raw.detach().float(), (0, 2, 3))
            self.norm.load_state_dict(
                {
                    "weight": size * (variance + self.norm.eps).sqrt(),
                    "bias": size * mean + bias,
                    "running_mean": mean,
                    "running_var": variance,
                },
                strict=False,
            )
            self._unmatched = None
        normed: Tensor = self.norm(raw)
        return normed

    def folded(self) -> dict[str, Tensor]:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        return {
            "weight": self.weight * gain[:, None, None, None],
            "bias": norm.bias - norm.running_mean * gain,
        }


def unfold(network: nn.Module, fresh: Collection[nn.Module]) -> Callable[[], None]:
    """Returns what folds it back. The first batch sets the norms to what the layers gave before."""
    layers = {name: m for name, m in network.named_modules() if isinstance(m, nn.Conv2d)}
    normed = {name: Normed(layer, fresh=layer in fresh) for name, layer in layers.items()}
    for name, layer in normed.items():
        network.set_submodule(name, layer)

    def fold() -> None:
        for name, layer in layers.items():
            layer.load_state_dict(normed[name].folded())
            network.set_submodule(name, layer)

    return fold
