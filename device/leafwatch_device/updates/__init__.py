"""Take a new model over the air, so that no update can leave the node unable to diagnose."""

from leafwatch_device.updates.trial import Frame
from leafwatch_device.updates.updater import Updater

__all__ = ["Frame", "Updater"]
