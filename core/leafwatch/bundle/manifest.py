"""What a bundle says of itself. Readers ignore fields that they do not know."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from leafwatch import __version__
from leafwatch.errors import BundleError

FORMAT = 1
MAX_PART_BYTES = 512 * 2**20

Share = Annotated[float, Meta(ge=0, le=1)]
Side = Annotated[int, Meta(ge=8, le=2048)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]


class Part(Struct, frozen=True):
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    size: Annotated[int, Meta(ge=0, le=MAX_PART_BYTES)]


class Preprocessing(Struct, frozen=True, kw_only=True):
    """How a picture becomes a network's input: (byte - mean) / deviation per channel."""

    width: Side
    height: Side
    crop: Annotated[float, Meta(gt=0, le=1)] | None = None
    """Share of the shorter side that a centred crop keeps; None squeezes the whole picture in."""
    mean: tuple[float, float, float] = (0, 0, 0)
    deviation: tuple[float, float, float] = (1, 1, 1)
    """Mean and deviation are on the 0-255 scale, in the network's channel order."""
    channels: Literal["rgb", "bgr"] = "rgb"


class LinearHead(Struct, frozen=True, tag="linear"):
    """Part `head`: a matrix from the network's features, and a bias, to class logits."""


class FeatureHead(Struct, frozen=True, tag="features"):
    """Part `head`: a TFLite file from the network's features to class probabilities."""


class PictureClassifier(Struct, frozen=True, tag="picture"):
    """Part `classifier`: a TFLite file from a picture to class scores."""

    input: Preprocessing
    output: Literal["logits", "probabilities"] = "logits"


class Method(Struct, frozen=True, tag="method"):
    """A published method from `leafwatch.methods`, which names its own parts."""

    name: str
    settings: dict[str, float | str] = {}


class Segmenter(Struct, frozen=True, kw_only=True):
    """Part `segmenter`: a TFLite file whose masks replace the network's."""

    input: Preprocessing
    lesion_channel: int
    leaf_channel: int | None = None
    """None where it marks lesions alone; the network then gives the leaf."""
    output: Literal["logits", "probabilities"] = "logits"


class Thresholds(Struct, frozen=True, kw_only=True):
    """Where the verdict rule draws its lines."""

    healthy: Share = 0.8
    """Probability of the healthy class from which a leaf is healthy."""
    diseased: Share = 0.8
    """Probability of all diseases together from which a lone leaf is diseased."""
    named: Share = 0.4
    """Probability that the likeliest disease needs as well."""
    spotted_percent: float = 2.0
    """Severity from which a leaf is not called healthy, whatever its class."""
    no_leaf: Share = 0.5
    other_plant: Share = 0.5
    likeness: float = 0.0
    """Cosine between the features and the nearest prototype, below which a leaf is unfamiliar."""


class Credit(Struct, frozen=True):
    data: str
    makers: str
    licence: str


class Card(Struct, frozen=True, kw_only=True):
    """What a person should know before trusting the model."""

    summary: str = ""
    terms: str = ""
    credits: tuple[Credit, ...] = ()
    measured: dict[str, str] = {}
    """Each figure, by a name that says on which photos it was measured."""
    blind_spots: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class KnownAnswer(Struct, frozen=True, kw_only=True):
    """What the model said of part `known_picture` when it was made."""

    probabilities: tuple[float, ...]
    leaf_share: float
    lesion_share: float


class Manifest(Struct, frozen=True, kw_only=True):
    """Every bundle has the parts `network`, `gate` and `focus`; `classifier` says what else."""

    format: int = FORMAT
    needs: Annotated[str, Meta(pattern=r"^\d{1,6}(\.\d{1,6}){0,3}\Z")] = "0.1.0"
    """The oldest Leafwatch that runs this bundle."""
    extras: tuple[str, ...] = ()
    """The install extras that it needs."""
    name: Name
    crop: Name
    subject: Literal["leaf", "fruit"] = "leaf"
    labels: Annotated[tuple[Name, ...], Meta(min_length=2)]
    healthy: str
    unmeasured: tuple[str, ...] = ()
    """Diseases that the lesion mask does not see, whose severity is null."""
    close_up_only: tuple[str, ...] = ()
    """Diseases that a tile of a wider frame may not report, as any twig looks like them."""
    input: Preprocessing
    classifier: LinearHead | FeatureHead | PictureClassifier | Method = LinearHead()
    segmenter: Segmenter | None = None
    thresholds: Thresholds = Thresholds()
    card: Card = field(default_factory=Card)
    known_answer: KnownAnswer | None = None
    parts: Annotated[dict[str, Part], Meta(max_length=32)] = {}

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("a label is listed twice")
        if self.healthy not in self.labels:
            raise ValueError(f"the healthy class {self.healthy!r} is not among the labels")

    @property
    def node_parts(self) -> dict[str, Part]:
        """The parts that diagnosing needs: all but the example features, which only train."""
        return {role: part for role, part in self.parts.items() if role != "examples"}

    def runs_on(self, version: str) -> bool:
        """Whether that version of Leafwatch is new enough."""

        def numbers(text: str) -> list[int]:
            return [int(n) if n.isdecimal() else 0 for n in f"{text}.0.0.0".split(".")[:4]]

        return numbers(version) >= numbers(self.needs)


class _Versioned(Struct):
    format: int


def decode_manifest(raw: bytes) -> Manifest:
    """Read and check a manifest, refusing one that this Leafwatch is too old for."""
    try:
        found = msgspec.json.decode(raw, type=_Versioned).format
        if found != FORMAT:
            raise BundleError(
                f"the bundle has format {found}, and this Leafwatch reads {FORMAT}: "
                "upgrade Leafwatch"
            )
        manifest = msgspec.json.decode(raw, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BundleError(f"the bundle's manifest is damaged: {error}") from error
    if not manifest.runs_on(__version__):
        raise BundleError(
            f"the bundle needs Leafwatch {manifest.needs}, and this is {__version__}: "
            "upgrade Leafwatch"
        )
    return manifest
