"""What intent asks of an InfiniBand subnet."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from fabricops.model.sections.cabling import End

DEFAULT_PKEY = 0x7FFF
DEFAULT_SUBNET_PREFIX = 0xFE80 << 48


@dataclass(frozen=True)
class Manager:
    host: str
    nic: str
    priority: int


@dataclass(frozen=True)
class SubnetManager:
    """`managers` has the intended master first.

    `roots` are switches, by name or by GUID. `keys` maps an option such as `sm_key` to the name of the inventory
    variable that holds its value.
    """

    managers: tuple[Manager, ...] = ()
    routing: tuple[str, ...] = ()
    build: str = "upstream"
    options: Mapping[str, str] = field(default_factory=dict)
    managed: bool = True
    roots: tuple[str, ...] = ()
    subnet_prefix: int = DEFAULT_SUBNET_PREFIX
    keys: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Partition:
    """`pkey` has no membership bit. `everyone` is the membership of every port that is not listed.

    `switches` (`full`, `limited` or `none`) overrides that for the switches' own ports. `guids` gives the membership
    of ports that are no node's. `flags` and `multicast_groups` are as partitions.conf writes them.
    """

    name: str
    pkey: int
    full: tuple[End, ...] = ()
    limited: tuple[End, ...] = ()
    everyone: str | None = None
    ipoib: bool = False
    mtu: int = 2048
    index0: bool = False
    switches: str | None = None
    guids: Mapping[int, str] = field(default_factory=dict)
    flags: Mapping[str, int] = field(default_factory=dict)
    multicast_groups: tuple[str, ...] = ()

    @cached_property
    def members(self) -> Mapping[End, str]:
        """The membership, `full` or `limited`, of each listed NIC."""
        return {**dict.fromkeys(self.limited, "limited"), **dict.fromkeys(self.full, "full")}


@dataclass(frozen=True)
class TrafficClass:
    name: str
    sl: int
    vl: int
    weight: int
