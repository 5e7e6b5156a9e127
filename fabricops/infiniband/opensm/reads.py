"""OpenSM on a manager's host: its process, unit, files and log. Its keys are compared here and go no further."""

from __future__ import annotations

import glob
import os
import re
from functools import partial

from fabricops.hosts.nics.locate import locate, selector
from fabricops.hosts.nics.ports import port_guid
from fabricops.infiniband.opensm.opensm_conf import (
    DEFAULTS,
    UNSET,
    canonical,
    parse_arguments,
    parse_options,
    without_secrets,
)
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

_UNITS = "/etc/systemd/system"
_RHEL_LAUNCHER = "/usr/libexec/opensm-launch"
_LOG_TAIL_BYTES = 32 * 1024 * 1024
_LOG_MARKS = (b" tables configured on all switches", b"-> Entering MASTER state", b"-> OpenSM ")


def service_name(site: Site, fabric: str, host: str) -> str:
    """`opensm` for the first subnet that a host manages, and `opensm-FABRIC` for any other."""
    sections = [(other.name, other.subnet_manager) for other in site.fabrics.values()]
    own = [name for name, section in sections if section and any(one.host == host for one in section.managers)]
    return "opensm" if fabric == own[0] else f"opensm-{fabric}"


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    asked: dict[str, Any] = {}
    for fabric in scope.fabrics:
        section = site.fabrics[fabric].subnet_manager
        if section is None:
            continue
        for manager in section.managers:
            # The on-node checker has no vault, and pre-flight judges no key.
            keys = section.keys if scope.purpose == "drift" and not scope.local else {}
            if manager.host in scope.nodes or not scope.local:
                asked.setdefault(manager.host, []).append(
                    {
                        "fabric": fabric,
                        "service": service_name(site, fabric, manager.host),
                        "nic": selector(site.nodes[manager.host].type.nics[manager.nic]),
                        "keys": {key: {"secret": variable} for key, variable in keys.items()},
                    }
                )
    return asked


def read(host: Recorder, managers: list[dict[str, Any]]) -> None:
    for wanted in managers:
        host.keep_note(f"manager {wanted['fabric']}", partial(_read_manager, host, wanted))


def _read_manager(host: Recorder, wanted: dict[str, Any]) -> dict[str, Any]:
    service, guid = wanted["service"], None
    with attempt():
        at = locate(host, wanted["nic"])
        guid = port_guid(host, at.port_folder) if at else None
    folder = _folder(host)
    processes = _processes(host, f"{folder}/opensm.conf")
    process = _own_process(processes, service, guid)
    usual = f"{folder}/{service}.conf"
    config = process["config"] if process else usual
    started = f"/run/{service}/started.conf"
    for path in (config, started):
        host.keep_filtered(path, without_secrets)
    options = {
        "partition_config_file": f"{folder}/partitions{service.removeprefix('opensm')}.conf",
        "log_file": f"/var/log/{service}.log",
        **_options(host, config),
        **(process["options"] if process else {}),
    }
    paths = {name: options.get(name, UNSET) for name in ("partition_config_file", "root_guid_file", "log_file")}
    unit, link = f"{_UNITS}/{service}.service", f"{_UNITS}/multi-user.target.wants/{service}.service"
    for path in (paths["partition_config_file"], paths["root_guid_file"], unit):
        with attempt():
            _ = path.startswith("/") and host.maybe_text(path)
    host.keep_note(f"log {wanted['fabric']}", partial(_log_lines, host.local_path(paths["log_file"])))
    return {
        "installed": os.path.exists(host.local_path("/usr/sbin/opensm")),
        "enabled": os.path.lexists(host.local_path(link)),
        "guid": guid,
        "process": process,
        "others": [other for other in processes if other is not process],
        "paths": {"config": config, "usual_config": usual, "started": started, "unit": unit, **paths},
        "keys": _compare_keys(_options(host, config), wanted["keys"]),
    }


def _folder(host: Recorder) -> str:
    return "/etc/rdma" if os.path.exists(host.local_path(_RHEL_LAUNCHER)) else "/etc/opensm"


def keys_for_tools(host: Recorder, service: str, guid: int) -> dict[str, str]:
    """The keys of this host's manager without which the diagnostic tools get no answer. Never record them."""
    folder = _folder(host)
    process = _own_process(_processes(host, f"{folder}/opensm.conf"), service, guid)
    options = {**DEFAULTS, **_options(host, process["config"] if process else f"{folder}/{service}.conf")}
    needed = {
        "m_key": options["m_key_protection_level"] in ("2", "3"),
        "sa_key": options["sa_key"] != DEFAULTS["sa_key"],
    }
    return {key: options[key] for key in needed if needed[key]}


def _options(host: Recorder, path: str) -> dict[str, str]:
    """With the keys in it: never recorded."""
    try:
        with open(host.local_path(path), encoding="utf-8", errors="replace", newline="") as stream:
            return parse_options(stream.read())
    except OSError:
        return {}


def _compare_keys(options: dict[str, str], keys: dict[str, Any]) -> dict[str, bool | None]:
    """Whether each key is the vault's; None where the vault's is no key."""
    wanted = {key: canonical(key, str(value).strip()) for key, value in keys.items()}
    return {key: None if value is None else value == options.get(key, DEFAULTS[key]) for key, value in wanted.items()}


def _processes(host: Recorder, usual_config: str) -> list[dict[str, Any]]:
    found = []
    for folder in sorted(glob.glob(glob.escape(host.local_path("/proc")) + "/[0-9]*")):
        try:
            if _text(f"{folder}/comm").strip() != "opensm" or not (words := _text(f"{folder}/cmdline")):
                continue
            units = re.findall(r"(?m)/([^/\n]+)\.service$", _text(f"{folder}/cgroup"))
        except OSError:  # it has ended
            continue
        options, flags = parse_arguments(words.split("\0")[1:])
        config = options.pop("config", usual_config)
        options.pop("pidfile", None)
        guid = int(options.get("guid") or _options(host, config).get("guid", "0"), 16)
        found.append(
            {"service": [None, *units][-1], "config": config, "guid": guid, "options": options, "flags": flags}
        )
    return found


def _text(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as stream:
        return stream.read()


def _own_process(processes: list[dict[str, Any]], service: str, guid: int | None) -> dict[str, Any] | None:
    """The one on this port; else the service's, which is then on a wrong port; else one that is pinned to none."""
    ranked = (
        [process for process in processes if process["guid"] == guid]
        + [process for process in processes if process["service"] == service]
        + [process for process in processes if not process["guid"] and service == "opensm"]
    )
    return ranked[0] if ranked else None


def _log_lines(path: str) -> list[str]:
    """The latest line of each kind that matters, oldest first. No other is kept: some lines quote a key.

    A quiet subnet is not routed again for weeks, so the search goes on into rotated logs.
    """
    rotated = sorted(glob.glob(glob.escape(path) + "[.-][0-9]*"), key=os.path.getmtime, reverse=True)
    lines: list[str] = []
    marks = list(_LOG_MARKS)
    for name in [path, *rotated[:4]]:
        if name != path and _LOG_MARKS[0] not in marks:
            break
        tail = _tail(name) if os.path.exists(name) or not rotated else b""
        found = sorted((at, mark) for mark in marks if (at := tail.rfind(mark)) >= 0)
        spans = [(tail.rfind(b"\n", 0, at) + 1, at + len(mark) + 60) for at, mark in found]
        lines[:0] = [tail[start:end].partition(b"\n")[0].decode("utf-8", "replace") for start, end in spans]
        marks = [mark for mark in marks if mark not in tail]
        if len(tail) >= _LOG_TAIL_BYTES:  # older logs would be taken for what was passed over
            break
    return lines


def _tail(path: str) -> bytes:
    if not path.endswith(".gz"):
        with open(path, "rb") as stream:
            stream.seek(max(os.fstat(stream.fileno()).st_size - _LOG_TAIL_BYTES, 0))
            return stream.read(_LOG_TAIL_BYTES)
    import gzip
    import zlib

    tail = b""
    try:
        with gzip.open(path) as packed:
            while chunk := packed.read(_LOG_TAIL_BYTES):
                tail = (tail + chunk)[-_LOG_TAIL_BYTES:]
    except (EOFError, zlib.error) as error:
        raise OSError(f"{path} is damaged") from error
    return tail
