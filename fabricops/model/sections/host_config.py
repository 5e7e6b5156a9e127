"""What intent asks of a host's driver and firmware."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

INBOX, DOCA = "inbox", "doca-ofed"


@dataclass(frozen=True)
class Ipoib:
    mode: str = "datagram"
    mtu: int | None = None


@dataclass(frozen=True)
class Driver:
    """`modules` maps each kernel module that is to be loaded to its options. `kernels` are shell patterns."""

    stack: str
    version: str | None = None
    repository: str | None = None
    signing_key: str | None = None
    profile: str = DOCA
    kernels: tuple[str, ...] = ()
    modules: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    open_files: int | None = None
    ipoib: Ipoib | None = None
    managed: bool = True


@dataclass(frozen=True)
class Board:
    """The firmware for one PSID. `image` is an absolute path on the control host."""

    version: str
    also_accept: tuple[str, ...] = ()
    image: str | None = None
    sha256: str | None = None
    allow_downgrade: bool = False


@dataclass(frozen=True)
class Firmware:
    boards: Mapping[str, Board] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    activation: str = "reboot"
    managed: bool = True
