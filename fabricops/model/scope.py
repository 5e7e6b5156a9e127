"""The part of a site that one run looks at, and why."""

from __future__ import annotations

from typing import NamedTuple

DRIFT = "drift"
PREFLIGHT = "preflight"


class Scope(NamedTuple):
    """`whole` is false when the user narrowed the run. With `local`, no other device may be contacted.

    `partition`, `traffic_class` and `job` describe the job that a pre-flight is for. Under Kubernetes, `pods` has
    the ids of its pods.
    """

    nodes: tuple[str, ...]
    switches: tuple[str, ...]
    fabrics: tuple[str, ...]
    purpose: str = DRIFT
    whole: bool = True
    local: bool = False
    partition: str | None = None
    traffic_class: str | None = None
    job: str | None = None
    pods: tuple[str, ...] = ()
