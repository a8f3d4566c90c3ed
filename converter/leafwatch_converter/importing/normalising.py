"""Settle how a network's input is normalised, the commonest cause of a silently wrong model."""

from collections.abc import Sequence

from leafwatch.bundle.manifest import FeatureHead, Segmenter
from leafwatch.errors import LeafwatchError
from leafwatch_converter.importing.options import NORMALISATIONS, Options
from leafwatch_converter.importing.roles import Role
from leafwatch_converter.verification.samples import Sample

_TRIALS = 48
_CLOSE = 5
"""Points within which the commoner normalisation is preferred: so few photos cannot tell."""
_CLEARLY_BETTER = 15


def settle_normalisation(
    role: Role, samples: Sequence[Sample], options: Options
) -> tuple[Role, list[str]]:
    """As the options or the model say, else as the labelled photos show; with notes to the user."""
    if isinstance(role.kind, FeatureHead):
        return role, []
    known = [s for s in samples if s.label is not None or s.lesions is not None][:_TRIALS]
    convincing = 40 if isinstance(role.kind, Segmenter) else 50 + 50 / len(role.labels)

    def score(fed: Role) -> float | None:
        answers = fed.source_answers(known)
        return fed.compare(answers, answers, known).score if known else None

    def trials() -> tuple[dict[str, Role], dict[str, float], str]:
        roles = {name: role.fed(each, samples[:_TRIALS]) for name, each in NORMALISATIONS.items()}
        scores = {name: score(fed) or 0 for name, fed in roles.items()}
        return roles, scores, ", ".join(f"{name} {value:.0f}%" for name, value in scores.items())

    if stated := options.normalisation or role.source.normalisation:
        fed = role.fed(stated, samples[:_TRIALS])
        if (own := score(fed)) is None or own >= 100 - _CLEARLY_BETTER:
            return fed, []
        _, scores, listed = trials()
        if max(scores.values()) < max(convincing, own + _CLEARLY_BETTER):
            return fed, []
        return fed, [f"Check --normalize: the source scores {own:.0f}% as set, against {listed}."]

    advice = f"give --normalize {'|'.join(NORMALISATIONS)}, or --mean and --deviation"
    if not known:
        raise LeafwatchError(f"the model does not say how its input is normalised: {advice}")
    roles, scores, listed = trials()
    if (best := max(scores.values())) < convincing:
        raise LeafwatchError(
            f"the model does not say how its input is normalised, and does poorly on the photos "
            f"whichever is tried ({listed}): {advice}, and check the order of the labels"
        )
    name = next(name for name, value in scores.items() if value >= best - _CLOSE)
    return roles[name], [
        f"No normalisation was stated, so {name} was chosen by trial ({listed}). "
        "Give --normalize if training used another."
    ]
