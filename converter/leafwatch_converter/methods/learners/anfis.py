"""ANFIS: first-order Sugeno rules with Gaussian memberships, fitted by hybrid learning."""

from dataclasses import dataclass

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from sklearn.cluster import KMeans
from torch import Tensor

from leafwatch_converter.methods.learners.selection import Learner
from leafwatch_converter.methods.learners.table import Layers, Table
from leafwatch_converter.tflite.matrix import Matrix

_EPOCHS = 25
_RATE = 0.02
_RIDGE = 0.3
_START_WIDTH = 2.0
"""Of each membership function, in standard deviations of its input."""
_SHARPNESS = 4.0
"""Outputs are fitted to 0 and 1; as scores, they need a wider range."""


@dataclass
class Anfis:
    """Rule r: IF each input is near `centres[r]` THEN each class scores linearly in the inputs."""

    centres: Tensor
    log_widths: Tensor
    consequents: Tensor
    """A row for each rule and input, and for each rule's constant; a column for each class."""

    def terms(self, inputs: Tensor) -> Tensor:
        """Each rule's normalised firing strength times each input and 1."""
        distances = ((inputs[:, None] - self.centres) / self.log_widths.exp()).square().sum(dim=2)
        firing = torch.softmax(-distances / 2, dim=1)
        with_constant = torch.nn.functional.pad(inputs, (0, 1), value=1)
        return (firing[:, :, None] * with_constant[:, None]).flatten(1)

    def layers(self, row: Matrix) -> Matrix:
        rules, inputs = self.centres.shape
        offsets = row.pair("SUB", self.centres.numpy()).pair("DIV", self.log_widths.exp().numpy())
        distances = offsets.pair("MUL", offsets).reduce("SUM").pair("MUL", -0.5)
        firing = distances.apply("SOFTMAX", options=schema.SoftmaxOptionsT(beta=1.0))
        lines = self.consequents.numpy().reshape(rules, inputs + 1, -1).transpose(0, 2, 1)
        outputs = row.linear(lines[..., :-1].reshape(-1, inputs), lines[..., -1].ravel())
        weighted = outputs.reshaped(lines.shape[:2]).pair("MUL", firing.reshaped((rules, 1)))
        return weighted.reduce("SUM", axis=0)


def fit_anfis(table: Table, rules_per_class: int) -> Anfis:
    """Least squares sets the consequents and gradient descent moves the memberships, in turn."""
    inputs, classes = torch.from_numpy(table.features), torch.from_numpy(table.classes)
    wanted = torch.nn.functional.one_hot(classes).float()
    balance = (len(classes) / wanted.shape[1] / wanted.sum(dim=0))[classes, None]
    centres = []
    for label in np.unique(table.classes):
        own = np.unique(table.features[table.classes == label], axis=0)
        clusters = KMeans(min(rules_per_class, len(own)), random_state=0).fit(own)
        centres.append(clusters.cluster_centers_)
    start = torch.from_numpy(np.vstack(centres))
    widths = (_START_WIDTH * inputs.std(dim=0) + 1e-3).log().repeat(len(start), 1)
    model = Anfis(start.requires_grad_(), widths.requires_grad_(), torch.empty(0))

    def solve(terms: Tensor) -> Tensor:
        normal = terms.T @ (balance * terms) + _RIDGE * torch.eye(terms.shape[1])
        solution: Tensor = torch.linalg.solve(normal, terms.T @ (balance * wanted))
        return solution

    optimiser = torch.optim.Adam([model.centres, model.log_widths], _RATE)
    for _ in range(_EPOCHS):
        terms = model.terms(inputs)
        optimiser.zero_grad()
        torch.autograd.backward((balance * (terms @ solve(terms.detach()) - wanted).square()).sum())
        optimiser.step()
    consequents = solve(model.terms(inputs).detach())
    return Anfis(model.centres.detach(), model.log_widths.detach(), consequents)


def anfis(rules_per_class: int) -> Learner:
    def learn(table: Table) -> Layers:
        model = fit_anfis(table, rules_per_class)
        return lambda row: model.layers(row).pair("MUL", _SHARPNESS)

    return learn
