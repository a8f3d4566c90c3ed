"""The shipped models: what each is trained on, its thresholds, and what its card says."""

from dataclasses import dataclass

from leafwatch.bundle.manifest import Credit, Thresholds

_OPEN_CREDITS = (
    Credit("MobileNetV4 weights, from ImageNet-1k", "timm, Ross Wightman", "Apache-2.0"),
    Credit("DINOv2-small, as teacher", "Meta AI", "Apache-2.0"),
    Credit("BRACOL coffee leaves and masks", "Esgario et al.", "MIT"),
    Credit("PlantDoc photos", "Singh et al.", "CC BY 4.0"),
    Credit("Lesion masks for PlantDoc", "Fakhre Alam", "CC0"),
    Credit(
        "Guava_Disease_segmentation v4",
        "Roboflow, apparently from Rauf and Lali, and Chouhan et al.",
        "CC BY 4.0, per the uploader",
    ),
    Credit("Pomegranate fruit, doi 10.17632/b6s2rkpmvh.1", "Pakruddin and Hemavathy", "CC BY 4.0"),
    Credit("Pomegranate leaves, Mendeley hb74ynkjcn", "Chouhan et al.", "CC BY 4.0"),
    Credit("AppleBBCH81 and Pear640 canopies", "Kodors et al., LatHort", "CC BY 4.0"),
    Credit("Non-leaves", "PlantVillage; Klasson et al.; Mavi et al.", "CC BY 4.0; MIT; Apache-2.0"),
)
CREDITS = {
    "open": _OPEN_CREDITS,
    "orchard": (
        Credit("MangoLeafBD, doi 10.17632/hxsnvwty3r.1", "Ali et al.", "CC BY-NC"),
        Credit("Plant Pathology 2021 apple leaves", "Thapa et al., Cornell", "unconfirmed"),
        Credit("Guava leaves", "Rajbongshi et al.", "unconfirmed"),
        *_OPEN_CREDITS,
    ),
}
_READ_SECOND_HAND = "Licences were read from mirrors and third parties, not the publishers' pages."
TERMS = {
    "open": f"CC BY 4.0: commercial use is allowed, with the credits kept. {_READ_SECOND_HAND}",
    "orchard": "Non-commercial use only: the network learned from CC BY-NC photos and from photos "
    f"whose licence is unconfirmed. {_READ_SECOND_HAND}",
}
BLIND_SPOTS = (
    "It has not been tried in an orchard, or on a node's own camera.",
    "On a wide view of a real canopy, twigs, fruit and deep shade mislead it.",
    "Rain, spray residue, shadow and red young leaves may pass for lesions.",
    "Distant green and brown scenery, or a green printed picture, may be called diseased.",
    "Severity is an estimate, checked against people's masks on coffee alone.",
)


@dataclass(frozen=True)
class Entry:
    network: str
    summary: str
    thresholds: Thresholds
    blind_spots: tuple[str, ...]
    measured_on: tuple[str, ...]
    penalty: float = 0.3
    least_temperature: float = 0.4
    """Photos like the training ones must not make the model bolder on those that are not."""


CATALOGUE = {
    "any": Entry(
        "open",
        "Healthy or diseased, with severity, for any crop. It names no disease.",
        Thresholds(healthy=0.89, diseased=0.75, no_leaf=0.3),
        (
            "It knows spots, blotches and bites. Mildew and faint scab may be called healthy.",
            "It has seen no diseased pomegranate leaf and no neem, and seldom judges a neem sprig.",
            "On a branch of a crop that it never saw, it is mostly unsure.",
        ),
        ("apple/test", "pomegranate-leaf/test", "lesions-coffee/test", "lesions-field/test"),
        penalty=0.1,
    ),
    "pomegranate-fruit": Entry(
        "open",
        "Four diseases of pomegranate fruit on the tree.",
        Thresholds(no_leaf=0.3),
        (
            "In its photos the day's light goes with the class, so the figures may flatter it.",
            "Nobody drew lesions on fruit: its masks are carried over from leaves.",
        ),
        ("pomegranate-fruit/test",),
        penalty=0.003,
        least_temperature=0.8,
    ),
    "mango": Entry(
        "orchard",
        "Seven diseases and pests of mango leaves.",
        Thresholds(healthy=0.9, diseased=0.7, named=0.3, no_leaf=0.3, other_plant=0.85),
        (
            "It learned from picked leaves, pasted on foliage; on the tree it is less sure.",
            "On other cameras' photos it names the right disease about half the time.",
            "A disease or pest that it does not know gets the name of the nearest one.",
            "cutting_weevil was learned from twigs, and is reported only in a close-up.",
        ),
        ("mango/test", "mango-elsewhere/val", "mango-on-tree/val"),
    ),
    "apple": Entry(
        "orchard",
        "Four diseases of apple leaves on the tree.",
        Thresholds(diseased=0.65, no_leaf=0.3),
        (
            "Early scab is faint, and is the disease most often missed.",
            "It names one disease a leaf.",
        ),
        ("apple/test",),
    ),
    "guava": Entry(
        "orchard",
        "Four diseases of guava leaves.",
        Thresholds(no_leaf=0.12),
        (
            "Its disease names are less sure than healthy against diseased; rust has few photos.",
            "Its photos include altered copies, some of which may cross the splits.",
        ),
        ("guava/test",),
    ),
    "demo": Entry(
        "open",
        "For the drawn leaves of `leafwatch demo`, and for tests.",
        Thresholds(),
        ("Its head has seen nothing but drawings: do not use it on real leaves.",),
        (),
        penalty=0.03,
    ),
}
