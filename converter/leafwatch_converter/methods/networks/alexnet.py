"""AlexNet, with its layers named as in torchvision so that the usual weights files fit."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

PAPER_WIDTHS = (96, 256, 384, 384, 256, 4096)
"""The five convolutions' filters, then the units of each hidden layer."""


class AlexNet(nn.Module):
    """With no `classes`, it gives the last hidden layer's features."""

    def __init__(self, classes: int, side: int, widths: Sequence[int] = PAPER_WIDTHS) -> None:
        super().__init__()
        one, two, three, four, five, self._hidden = widths
        self.features = nn.Sequential(
            *(nn.Conv2d(3, one, 11, 4, 2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(one, two, 5, 1, 2), nn.ReLU(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(two, three, 3, 1, 1), nn.ReLU()),
            *(nn.Conv2d(three, four, 3, 1, 1), nn.ReLU()),
            *(nn.Conv2d(four, five, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(3, 2)),
        )
        last_side = (side - 31) // 32
        self.classifier = nn.Sequential(
            *(nn.Dropout(), nn.Linear(five * last_side**2, self._hidden), nn.ReLU()),
            *(nn.Dropout(), nn.Linear(self._hidden, self._hidden), nn.ReLU()),
        )
        if classes:
            self.give_classes(classes)

    def give_classes(self, count: int) -> None:
        self.classifier.append(nn.Linear(self._hidden, count))

    def normalise_batches(self) -> None:
        """Without this, a few hundred steps from scratch teach it little. Export folds it away."""
        for index, layer in enumerate(self.features):
            if isinstance(layer, nn.Conv2d):
                self.features[index] = nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels))

    def forward(self, pictures: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.features(pictures).flatten(1))
        return scores

    @classmethod
    def from_weights(cls, weights: Mapping[str, Tensor], side: int) -> "AlexNet":
        """With no classes, and as wide as the weights: torchvision's differ from the paper's."""
        layers = [*(f"features.{index}" for index in (0, 3, 6, 8, 10)), "classifier.1"]
        network = cls(0, side, [len(weights[f"{layer}.weight"]) for layer in layers])
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
        return network
