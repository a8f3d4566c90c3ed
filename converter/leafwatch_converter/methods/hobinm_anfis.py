"""Train `hobinm-anfis`: ANFIS on the principal components of the pulse signatures."""

from typing import Annotated

import msgspec
from sklearn.decomposition import PCA

from leafwatch.bundle import Bundle
from leafwatch.methods.hobinm_anfis import Channels, Settings, describe
from leafwatch.methods.steps.pulses import ITERATIONS
from leafwatch_converter.job import Job
from leafwatch_converter.methods.bundling import packed, table_of, views
from leafwatch_converter.methods.learners.anfis import anfis
from leafwatch_converter.methods.learners.selection import choose
from leafwatch_converter.methods.learners.table import Reduction, Table

_RULES_PER_CLASS = (1, 2, 4)
_SIGNATURES = {
    "grey": "The pulse signature is of grey levels, as in the paper.",
    "colour": "Pulse signatures of a* and b* are added to the paper's grey one.",
}


class Options(msgspec.Struct, frozen=True):
    channels: Channels = "colour"
    inputs: Annotated[int, msgspec.Meta(ge=1, le=ITERATIONS)] = 12
    rules: Annotated[int, msgspec.Meta(ge=1, le=32)] | None = None


def train(job: Job, options: Options) -> Bundle:
    def components(rows: Table) -> Reduction:
        scaling = Reduction.standardising(rows)
        scaled = scaling.of(rows).features
        found = PCA(min(options.inputs, len(scaled)), svd_solver="full").fit(scaled)
        return scaling.then(found.components_, rows)

    table = table_of(job, [describe(view, options.channels).features for view in views(job)])
    counts = [options.rules] if options.rules else _RULES_PER_CLASS
    choice = choose(
        table, {f"ANFIS (rules a class: {count})": anfis(count) for count in counts}, components
    )
    return packed(
        job,
        "hobinm-anfis",
        {"classifier": choice.content},
        Settings(channels=options.channels, temperature=choice.temperature),
        [_SIGNATURES[options.channels], choice.note],
        extras=("methods",),
    )
