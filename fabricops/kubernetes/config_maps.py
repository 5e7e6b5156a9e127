"""The checker and the agent as ConfigMaps, so that no image has to be built."""

from __future__ import annotations

import base64
import lzma

from fabricops.kubernetes.agent.checker import PART
from fabricops.model.site import Site
from fabricops.node_check.build import site_checker, zipped

AGENT_MAP, AGENT = "fabricops-agent", "agent.zip"

_MAIN = "fabricops.kubernetes.agent.main"
# `kubectl apply` copies a ConfigMap into an annotation, which holds 256 KiB. Base64 adds a third.
_PART_BYTES = 190_000


def contents(site: Site) -> dict[str, dict[str, str]]:
    """The `binaryData` of each ConfigMap, by its name."""
    packed = lzma.compress(site_checker(site))
    maps = {AGENT_MAP: (AGENT, zipped([_MAIN], {"__main__.py": _MAIN}))}
    for number, start in enumerate(range(0, len(packed), _PART_BYTES)):
        maps[f"fabricops-checker-{number}"] = f"{PART}{number:03d}", packed[start : start + _PART_BYTES]
    return {name: {key: base64.b64encode(content).decode()} for name, (key, content) in maps.items()}
