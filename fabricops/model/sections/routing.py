"""A RoCE fabric's routing, and the addresses of NICs, as intent describes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Routing:
    """Without `load_balancing`, any will do. `managed` is about it alone, since BGP is never written."""

    protocol: str = "bgp"
    load_balancing: str | None = None
    managed: bool = True


class Address(NamedTuple):
    """`address` has its prefix length, as in 198.18.0.1/31."""

    address: str
    gateway: str | None = None
    managed: bool = True
