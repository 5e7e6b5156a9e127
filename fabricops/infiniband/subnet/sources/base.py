"""What checks may ask of a subnet, whoever read it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from fabricops.infiniband.subnet.discovery import Discovery


class SubnetSource(Protocol):
    """A method raises Inapplicable for what its source never holds, and Unreadable for what it failed to read."""

    @property
    def origin(self) -> str:
        """The host or the file, for a finding's evidence."""

    def topology(self) -> Discovery: ...

    def complaints(self) -> str:
        """What ibnetdiscover said of the peers that did not answer it."""

    def port_states(self) -> Mapping[tuple[int, int], str]:
        """The state of each switch port that has a link, by GUID and number, in iblinkinfo's words."""
