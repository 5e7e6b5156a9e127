"""An ordinary Ansible inventory, read by Ansible's own programs."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from fabricops.intent.ansible_config import ask_ansible, config_stamp, effective_config, remembered
from fabricops.intent.logins import SECRET_VARIABLES, VARIABLES, connection_of, variable_settings
from fabricops.model.errors import InputError
from fabricops.model.hostlist import expand
from fabricops.model.hostnames import HostNames
from fabricops.model.inventory import Connection, Inventory
from fabricops.model.limits import INTENT_FILE_BYTES
from fabricops.model.site import Site
from fabricops.system.files import read_text, write_atomically

_DEFAULT_SOURCES = ("hosts.yml", "hosts.yaml", "hosts.ini", "hosts")
RECORD = "inventory-paths.txt"
"""Where `import` notes an inventory that lies elsewhere. An ansible.cfg would hide the user's own."""
_ANSWER = re.compile(r"<fabricops>([A-Za-z0-9+/=]+)</fabricops>")


def find_sources(folder: Path, given: Sequence[str | Path] = (), cache: Path | None = None) -> tuple[str, ...]:
    """The inventory's absolute paths: those given, else the site's hosts file or record, else Ansible's own."""
    paths = [Path(path).absolute() for path in given]
    paths = paths or [folder / name for name in _DEFAULT_SOURCES if (folder / name).is_file()][:1]
    paths = paths or _recorded(folder)
    paths = paths or [folder / name for name in effective_config(folder, cache).get("inventory", ())]
    for path in paths:
        if not path.exists():
            raise InputError(f"the inventory {path} does not exist")
    return tuple(map(str, paths))


def overrules_environment(folder: Path, sources: Sequence[str]) -> bool:
    """The site's hosts file outranks ANSIBLE_INVENTORY, or a lab's folder would reach the real cluster."""
    return "ANSIBLE_INVENTORY" in os.environ and list(sources) != effective_config(folder).get("inventory")


def devices_of(site: Site) -> list[str]:
    """All that intent may have a command log in to."""
    gateways = [name for pattern in site.gateways for name in expand(pattern)]
    return [*site.nodes, *site.switches, *gateways, *filter(None, [site.rollout.controller])]


def has_hosts_file(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _DEFAULT_SOURCES)


def _recorded(folder: Path) -> list[Path]:
    if not (folder / RECORD).is_file():
        return []
    lines = (line.strip() for line in read_text(folder / RECORD, INTENT_FILE_BYTES).split("\n"))
    # `..` is taken from where the folder really is, while a link that names the inventory keeps its neighbours.
    named = (Path(os.path.expanduser(line)) for line in lines if line and not line.startswith("#"))
    paths = [Path(os.path.normpath(folder.resolve() / path)) for path in named]
    for path in paths:
        if not path.exists():
            raise InputError(f"the inventory {path} does not exist: correct {folder / RECORD}, or give -i")
    return paths


def record_sources(folder: Path, sources: Sequence[str]) -> None:
    """An inventory near the site is noted by a relative path, so that the two can move together."""
    lines = ["# This site's Ansible inventory: one path on each line, from this folder. `-i` overrides it."]
    for source in (Path(each).parent.resolve() / Path(each).name for each in sources):
        relative = os.path.relpath(source, folder.resolve())
        lines.append(str(source) if relative.startswith("../../../") else relative)
    write_atomically(folder / RECORD, "\n".join(lines) + "\n")


def load_inventory(
    folder: Path,
    sources: Sequence[str],
    vault_args: Sequence[str] = (),
    cache: Path | None = None,
    *,
    names_only: bool = False,
    devices: Collection[str] | None = None,
) -> Inventory:
    """Every device's connection. With `names_only`, group_vars and host_vars, and so the vault, stay unread.

    With `devices`, it has those alone, under those names, whether the inventory's own are longer or shorter.
    """
    bare = Inventory(str(folder), tuple(sources), {}, tuple(vault_args))

    def read() -> tuple[dict[str, tuple[str, dict[str, str]]], bool]:
        listed = _list(bare, names_only)
        names = {name: name for name in listed} if devices is None else HostNames(devices).pair(listed)
        computed = _computed(bare, {name: listed[name] for name in names})
        values = {name: {key: _plain(value) for key, value in listed[name].items()} for name in names}
        found = {names[name]: (name, variable_settings(values[name] | computed.get(name, {}))) for name in names}
        return found, not computed  # a template may read the environment, or the vault

    cached = cache / ("inventory-names.json" if names_only else "inventory.json") if cache else None
    hosts = remembered(cached, _stamp(bare, devices) if cache else None, read)
    defaults = {} if names_only else dict(effective_config(folder, cache))
    connections = {
        name: Connection(name, listed, listed_as=listed)
        if names_only
        else connection_of(folder, name, listed, defaults | settings)
        for name, (listed, settings) in hosts.items()
    }
    return Inventory(bare.folder, bare.sources, connections, bare.vault_args)


def read_variables(inventory: Inventory, hosts: Collection[str], names: Collection[str]) -> dict[str, dict[str, Any]]:
    """The defined ones of these variables for each host, with vault and templates resolved, as a playbook sees them.

    No host is contacted, and the values travel through a pipe only, so this is the way to read secrets.
    """
    if not hosts or not names:
        return {}
    for name in names:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError(f"'{name}' cannot be the name of an inventory variable")
    ours = {inventory.listed(host): host for host in hosts}
    pairs = ", ".join(f"'{name}': {name} | default(none)" for name in names)
    message = f"<fabricops>{{{{ [inventory_hostname, {{{pairs}}}] | to_json | b64encode }}}}</fabricops>"
    with tempfile.NamedTemporaryFile("w", prefix="fabricops-hosts-") as limit:
        limit.write("\n".join(ours))
        limit.flush()
        argv = ["ansible", "all", "--limit", f"@{limit.name}", "-m", "debug", "-a", json.dumps({"msg": message})]
        argv += ["-e", "ansible_connection=local"] if "ansible_connection" not in names else []
        stdout = _ansible(inventory, argv, {"ANSIBLE_LOAD_CALLBACK_PLUGINS": "false"})
    answers = (json.loads(base64.b64decode(answer)) for answer in _ANSWER.findall(stdout))
    return {
        ours[host]: {name: value for name, value in values.items() if value is not None} for host, values in answers
    }


def _ansible(inventory: Inventory, argv: list[str], env: Mapping[str, str]) -> str:
    return ask_ansible(inventory.folder, [*argv, *inventory.ansible_args], "the inventory", env)


def _list(inventory: Inventory, names_only: bool) -> dict[str, dict[str, Any]]:
    """Each host's connection variables, and nothing else: vaulted files come out in clear text."""
    env = {"ANSIBLE_VARS_ENABLED": ","} if names_only else {}
    listing = json.loads(_ansible(inventory, ["ansible-inventory", "--list", "--playbook-dir", inventory.folder], env))
    variables = listing.pop("_meta", {}).get("hostvars", {})
    names = dict.fromkeys(_plain(name) for group in listing.values() for name in group.get("hosts", ()))
    return {name: {} if names_only else _of_logins(variables.get(name, {})) for name in names}


def _of_logins(variables: Mapping[str, Any]) -> dict[str, Any]:
    present = {name: True for name in SECRET_VARIABLES if variables.get(name)}
    return {name: value for name, value in variables.items() if name in VARIABLES} | present


def _plain(value: Any) -> Any:
    return value.get("__ansible_unsafe", value) if isinstance(value, dict) else value


def _computed(inventory: Inventory, listed: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """The variables that `ansible-inventory` leaves as templates or encrypted."""

    def unresolved(value: Any) -> bool:
        return "__ansible_vault" in value if isinstance(value, dict) else "{{" in str(value) or "{%" in str(value)

    open_ones = [(host, key) for host, values in listed.items() for key, value in values.items() if unresolved(value)]
    return read_variables(inventory, {host for host, _ in open_ones}, {key for _, key in open_ones})


def _stamp(inventory: Inventory, devices: Collection[str] | None) -> str | None:
    """A digest of every file behind the inventory; None when a script or plugin makes it, which is never cached."""
    digest = hashlib.sha256(
        repr((inventory.sources, sorted(VARIABLES), devices, config_stamp(Path(inventory.folder)))).encode()
    )
    sources = [Path(source) for source in inventory.sources]
    folders = {Path(inventory.folder), *(source.parent for source in sources)}
    beside = [folder / name for folder in sorted(folders) for name in ("group_vars", "host_vars", "ansible.cfg")]
    for top in (*sources, *beside):
        below = (Path(folder, name) for folder, _, names in os.walk(top, followlinks=True) for name in names)
        for path in sorted(below) if top.is_dir() else [top] * top.is_file():
            try:
                content = path.read_bytes()
            except OSError:
                return None
            if top in sources and re.search(rb"\A#!|\A\x7fELF|^[\"']?plugin[\"']?:", content, re.M):
                return None
            digest.update(os.fsencode(path) + b"\0" + content + b"\0")
    return digest.hexdigest()
