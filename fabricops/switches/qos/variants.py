"""Policies of our own that are named for their content: a change makes a new one, and the old one goes unused."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar

from fabricops.switches.platform import OWN_PREFIX, Tree
from fabricops.switches.trees import is_own, made

K = TypeVar("K")


def own_policy(tree: Tree, kind: str, stem: str, body: list[Any]) -> str:
    """The name of our policy of this kind that has this body, which is added if there is none."""
    policies = made(tree, kind)
    same = (name for name, there in policies.items() if is_own(name) and there == body)
    name = next(same, f"{OWN_PREFIX}_{stem}_{hashlib.sha256(json.dumps(body).encode()).hexdigest()[:8]}")
    policies[name] = body
    return name


def fitted(shares: Mapping[K, int], room: int) -> dict[K, int]:
    """Percentages, lowered in proportion if together they need more room than there is."""
    needed = sum(shares.values())
    return {key: share * room // needed if needed > room else share for key, share in shares.items()}
