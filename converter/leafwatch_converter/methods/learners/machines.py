"""Two-class linear SVMs for each class or pair of classes, as `voting` reads them."""

from itertools import combinations

import numpy as np
from sklearn.svm import SVC

from leafwatch.methods.voting import Strategy
from leafwatch_converter.methods.learners.selection import Learner
from leafwatch_converter.methods.learners.table import Layers, Table


def linear_machines(strategy: Strategy, penalty: float) -> Learner:
    def learn(table: Table) -> Layers:
        members = [table.classes == label for label in np.unique(table.classes)]
        if strategy == "one-vs-all":
            contests = [(member, ~member) for member in members]
        else:
            contests = list(combinations(members, 2))
        machines = [
            SVC(kernel="linear", C=penalty, class_weight="balanced").fit(
                table.features[first | second], first[first | second]
            )
            for first, second in contests
        ]
        weights = np.vstack([machine.coef_ for machine in machines])
        return lambda row: row.linear(weights, [machine.intercept_[0] for machine in machines])

    return learn
