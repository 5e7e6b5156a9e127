"""Ansible's effective configuration, as `ansible-config dump` tells it: from the environment and from ansible.cfg."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from fabricops.intent.logins import configured_settings
from fabricops.model.errors import InputError
from fabricops.model.hostlist import compress
from fabricops.system.files import write_atomically
from fabricops.system.process import run

_TIMEOUT_S = 600
_CACHE_VERSION = 2
_ENVIRONMENT = {
    # Without these two, a source that is missing or broken gives no hosts and exit status 0.
    "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    "ANSIBLE_LOG_PATH": os.devnull,
    "ANSIBLE_NOCOLOR": "true",
    "ANSIBLE_FORCE_COLOR": "false",
    "LC_ALL": "C.UTF-8",
}


def ask_ansible(folder: str | Path, argv: list[str], what: str, env: Mapping[str, str] | None = None) -> str:
    """The output of one of Ansible's programs, run in the site's folder, so that it finds the site's ansible.cfg."""
    output = run(argv, timeout_s=_TIMEOUT_S, env={**_ENVIRONMENT, **(env or {})}, cwd=folder)
    if output.status == 0:
        return output.stdout
    # Only Ansible's own summaries: the lines that it quotes from a file could hold a secret.
    said = re.findall(r"^(?:\[ERROR\]:|ERROR[!:]|\[WARNING\]: (?=.*parse)) *(.+)", output.stderr + output.stdout, re.M)
    cause = "; ".join(dict.fromkeys(said))[:600] or f"{argv[0]} exited with {output.status}"
    hosts = re.findall(r"^(\S+) \| FAILED!", output.stdout, re.M)
    whose = f" for {compress(hosts)}" if hosts else ""
    hint = " Give --vault-password-file or --ask-vault-pass." if re.search("vault|decrypt", cause, re.I) else ""
    raise InputError(f"Ansible cannot read {what}{whose}: {cause.rstrip('.')}.{hint}")


def remembered(path: Path | None, stamp: str | None, make: Callable[[], tuple[Any, bool]]) -> Any:
    """What `make` gave under the same stamp, or gives now. It also says whether its value may be kept."""
    if path and stamp:
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_bytes())
            if (stored["version"], stored["stamp"]) == (_CACHE_VERSION, stamp):
                return stored["value"]
    value, lasting = make()
    if path and stamp and lasting:
        with contextlib.suppress(InputError):
            write_atomically(path, json.dumps({"version": _CACHE_VERSION, "stamp": stamp, "value": value}), 0o600)
    return value


def effective_config(folder: Path, cache: Path | None = None) -> Mapping[str, Any]:
    """The login settings that differ from Ansible's defaults, and the `inventory`. It holds no password."""
    stamp = config_stamp(folder)
    return _dumped(folder, cache and cache / "ansible-config.json", stamp) if stamp else {}


@lru_cache(maxsize=8)
def _dumped(folder: Path, cached: Path | None, stamp: str) -> Mapping[str, Any]:
    def dump() -> tuple[dict[str, Any], bool]:
        argv = ["ansible-config", "dump", "--only-changed", "--type", "all", "--format", "json"]
        text = ask_ansible(folder if folder.is_dir() else "/", argv, "its configuration")
        options = dict(_options(json.loads(text[text.index("[") :]), ""))
        return {**configured_settings(options), "inventory": options.get("DEFAULT_HOST_LIST", [])}, True

    settings: Mapping[str, Any] = remembered(cached, stamp, dump)
    return settings


def _options(entries: Any, plugin: str) -> Iterator[tuple[str, Any]]:
    """Each option of a dump. A plugin's has the plugin's name before it, as in `ssh.port`."""
    for entry in entries if isinstance(entries, list) else ():
        if "origin" in entry:
            yield plugin + entry["name"], entry.get("value")
        else:
            for name, inner in entry.items():
                yield from _options(inner, f"{name}.")


def config_stamp(folder: Path) -> str | None:
    """A digest of all that Ansible's configuration can depend on; None where nothing configures it."""
    given = Path(folder, os.path.expandvars(os.path.expanduser(os.environ.get("ANSIBLE_CONFIG", ""))))
    places = (given, given / "ansible.cfg", folder / "ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg")
    texts = {name: value for name, value in os.environ.items() if name.startswith("ANSIBLE_")}
    for path in (os.path.expanduser(str(place)) for place in places):
        with contextlib.suppress(OSError):
            texts[path] = Path(path).read_text(errors="replace")
    if not texts:
        return None
    names = {"HOME", *re.findall(r"\$\{?(\w+)", " ".join(texts.values()))}
    open_to_all = folder.is_dir() and folder.stat().st_mode & 0o002  # Ansible then passes over its ansible.cfg
    facts = (str(folder), open_to_all, sorted(texts.items()), [(name, os.environ.get(name)) for name in sorted(names)])
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
