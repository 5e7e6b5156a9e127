"""A switch, as intent describes it."""

from __future__ import annotations

from dataclasses import dataclass

from fabricops.model.sections.qos import Qos


@dataclass(frozen=True)
class Switch:
    """`port_names` has logical port 1 first, and is empty for a director. `qos` has its overrides merged in."""

    name: str
    fabric: str
    role: str
    port_names: tuple[str, ...] = ()
    platform: str | None = None
    director: bool = False
    managed: bool = True
    qos: Qos | None = None
    queue_keyword: str | None = None
