"""Ports and the cables between them."""

from __future__ import annotations

from typing import NamedTuple


class End(NamedTuple):
    """A port: a node and its NIC's name in intent, or a switch and its own name for the port.

    A director's chip is a device, as in `core1/L16/U2`. InfiniBand switch ports are numbers in text.
    """

    device: str
    port: str

    def __str__(self) -> str:
        return f"{self.device}:{self.port}"

    @property
    def chassis(self) -> str:
        """The device's name in intent: for a director's chip, the director."""
        return self.device.partition("/")[0]


class Cable(NamedTuple):
    """A cable, planned or seen. In a Site, a node's end is `a`, and rate and length have their defaults resolved."""

    a: End
    b: End
    rate_gbps: float | None = None
    length_m: float | None = None

    def other(self, end: End) -> End:
        return self.b if end == self.a else self.a
