"""What is known about one training photo."""

from dataclasses import dataclass

from leafwatch.arrays import Floats, Pixels

UNKNOWN = -1
TEACHER_CHANNELS = 96


@dataclass(frozen=True)
class Example:
    """A photo and its labels. Masks are 0-255 at the photo's size; None means not known."""

    pixels: Pixels
    species: int
    """Index of the plant, counted from 1: species 0 stands for a picture with no plant."""
    label: int = UNKNOWN
    """Index of the class among those of its species."""
    diseased: float = UNKNOWN
    leaf: Pixels | None = None
    lesions: Pixels | None = None
    cut_out: bool = False
    """Whether `leaf` is exact enough to paste the leaf on another background."""
    lesions_exact: bool = False
    """Whether people drew `lesions`, so that the mask alone says if a crop is diseased."""
    spotted: bool = False
    """Whether the photo shows lesions somewhere, though no mask says where."""
    taught: Floats | None = None
    """The teacher's description: a grid of TEACHER_CHANNELS values."""


@dataclass(frozen=True)
class Corpus:
    """Everything that a network is trained on."""

    groups: list[list[Example]]
    """Examples that are drawn from together, such as one class of one crop."""
    weights: list[float]
    """How often each group is drawn from."""
    classes: list[int]
    """Number of classes per species; 0 for a species without class labels."""
    canopies: list[Pixels]
    """Wide views of trees, CANOPY_LEAVES_ACROSS leaves across."""
    non_leaves: list[Pixels]


CANOPY_LEAVES_ACROSS = 20
