"""What the readings of a node share."""

from __future__ import annotations

import contextlib
import errno
import os

from fabricops.hosts.nics.locate import locate, selector
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from fabricops.hosts.nics.locate import Location
    from fabricops.model.evidence import Evidence
    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

    Parameters = dict[str, Any]


def by_node_type(site: Site, scope: Scope, parameters: Callable[[NodeType], Any]) -> dict[str, Any]:
    """Requests that are the same for all nodes of a type. A type whose parameters are empty is not asked."""
    by_type = {name: parameters(kind) for name, kind in site.node_types.items()}
    return {name: wanted for name in scope.nodes if (wanted := by_type[site.nodes[name].type.name])}


def selectors(site: Site, scope: Scope, kind: NodeType) -> list[Parameters]:
    """How to find each of a type's NICs in scope, and whether it is on `roce` and is a `rail`."""
    return [
        {**selector(nic), "roce": site.fabrics[nic.fabric].kind == "roce", "rail": nic.rail is not None}
        for nic in kind.nics.values()
        if nic.fabric in scope.fabrics
    ]


def located(host: Recorder, nics: Iterable[Parameters]) -> list[tuple[Parameters, Location]]:
    found = []
    for nic in nics:
        with attempt():
            if (at := locate(host, nic)) is not None:
                found.append((nic, at))
    return found


def peek(host: Recorder, path: str) -> str:
    """A file's text, which is not recorded: for a search, of which only the result is worth keeping."""
    with open(host.local_path(path), "rb", buffering=0) as stream:
        return stream.read().decode("utf-8", "replace").removesuffix("\n")


def manages_nvswitch(host: Recorder, device_folder: str) -> bool:
    """Such a function says so in its product data, which only root may read."""
    with contextlib.suppress(OSError):
        return "SW_MNG" in peek(host, f"{device_folder}/device/vpd")
    return False


def side_by_side(work: Callable[[Any], None], items: Iterable[Any]) -> None:
    """A thread for each item."""
    import threading

    threads = [threading.Thread(target=work, args=(item,), daemon=True) for item in items]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def process_ids(host: Recorder) -> list[str]:
    """Raises OSError where /proc hides the processes of other users."""
    ids = sorted(filter(str.isdigit, os.listdir(host.local_path("/proc"))), key=int)
    if "1" not in ids and host.local_path("/") == "/":
        raise OSError(errno.EACCES, "/proc hides the processes of other users")
    return ids


def find_process(host: Recorder, name: str, pid_files: Iterable[str] = ()) -> str | None:
    """The id of the oldest process of a program. A file with its id spares the search."""

    def holds(path: str) -> str:
        try:
            return peek(host, path).strip()
        except (FileNotFoundError, ProcessLookupError, NotADirectoryError, PermissionError):
            return ""

    def first(ids: Iterable[str]) -> str | None:
        return next((pid for pid in ids if pid.isdigit() and holds(f"/proc/{pid}/comm") == name[:15]), None)

    return first(map(holds, pid_files)) or first(process_ids(host))


def lines_with(*words: str) -> Callable[[str], str]:
    """A filter that keeps the lines that have one of these words. It searches, since `ethtool -S` has 7,000 lines."""

    def keep(text: str) -> str:
        lines, text = {}, f"{text}\n"
        for word in words:
            end = 0
            while (found := text.find(word, end)) >= 0:
                start, end = text.rfind("\n", 0, found) + 1, text.index("\n", found)
                lines[start] = text[start:end]
        return "\n".join(lines[start] for start in sorted(lines))

    return keep


def config_files(evidence: Evidence, folders: Iterable[str]) -> list[str]:
    """The .conf files of some folders, by name. One in an earlier folder hides those of its name in later ones."""
    found: dict[str, str] = {}
    for folder in folders:
        for name in evidence.maybe_listing(folder) or ():
            if name.endswith(".conf"):
                found.setdefault(name, f"{folder}/{name}")
    return [found[name] for name in sorted(found)]
