"""How to reach devices, as an Ansible inventory says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Connection(NamedTuple):
    """One device's connection settings. It holds no secret. Paths in `ssh_args` are relative to `folder`.

    `root` (`fabricops_root`) makes a host a folder on this machine, such as an unpacked support bundle: its files
    are read there, and no role ever runs on it. Commands then come from the folder `tools` (`fabricops_tools`) alone.

    `listed_as` is the inventory's name for it, where that is not intent's. `unused_secrets` names the passwords that
    Ansible would use for a host, and `refusal` says why it cannot be reached as a host at all.
    """

    name: str
    address: str
    port: int | None = None
    user: str | None = None
    key_file: str | None = None
    ssh_args: tuple[str, ...] = ()
    python: str = "python3"
    become: bool = False
    local: bool = False
    root: str | None = None
    tools: str | None = None
    folder: str | None = None
    network_os: str | None = None
    listed_as: str | None = None
    ssh: str = "ssh"
    become_with: tuple[str, ...] = ("sudo", "-n")
    unused_secrets: tuple[str, ...] = ()
    refusal: str | None = None


@dataclass(frozen=True)
class Inventory:
    """`sources` are absolute paths; `vault_args` are Ansible's own flags for opening the vault."""

    folder: str
    sources: tuple[str, ...]
    connections: Mapping[str, Connection]
    vault_args: tuple[str, ...] = ()

    def listed(self, device: str) -> str:
        """What Ansible calls a device of intent."""
        connection = self.connections.get(device)
        return (connection and connection.listed_as) or device

    @property
    def ansible_args(self) -> list[str]:
        """The flags that give any Ansible program this inventory."""
        return [*(flag for source in self.sources for flag in ("-i", source)), *self.vault_args]
