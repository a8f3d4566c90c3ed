"""SidNet, rebuilt from the paper's count of its layers: 33, with 35 connections."""

from torch import Tensor, nn

FILTERS = 96


def _convolution(given: int = FILTERS) -> nn.Conv2d:
    return nn.Conv2d(given, FILTERS, 3, padding=1)


class _Shortcut(nn.Module):
    """Its layers' result added to their input. Three of these make up the paper's count."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, maps: Tensor) -> Tensor:
        added: Tensor = maps + self.layers(maps)
        return added


class SidNet(nn.Sequential):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for given in (3, FILTERS):
            self.features.extend(
                [_convolution(given), nn.BatchNorm2d(FILTERS), nn.ReLU(), nn.MaxPool2d(3, 2)]
            )
        for last in (False, False, True):
            ending = [] if last else [nn.ReLU(), nn.BatchNorm2d(FILTERS)]
            self.features.extend(
                [_Shortcut(_convolution(), nn.ReLU(), _convolution(), *ending), nn.ReLU()]
            )
        self.features.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(FILTERS, classes))
