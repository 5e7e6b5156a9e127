"""What must not be changed on a running node that boots an image, because the next boot would undo it."""

from __future__ import annotations

from fabricops.model.change import Comparison
from fabricops.model.check import Check
from fabricops.model.facts import Target

_AREAS_IN_IMAGE = ("driver", "roce", "node-check")
# Firmware is in the card, and only its tools are in the image. A node description is in no file.
_IN_IMAGE = {"firmware.tools": True, "driver.description": False}


def why_not_live(check: Check, target: Target, comparison: Comparison) -> str | None:
    """None also for a node that has only strayed from an image which is right: `apply` brings that one back."""
    node = target.site.nodes.get((comparison.subject or target.subject).device or "")
    if node is None or node.type.image is None or comparison.after_reboot == comparison.intended:
        return None
    if check.area == "addresses":
        return f"the image {node.type.image} holds no node's addresses: set them in whatever boots it"
    if _IN_IMAGE.get(check.id, check.area in _AREAS_IN_IMAGE):
        return f"it needs its new image: run the roles against {node.type.image}, and boot the node from the result"
    return None
