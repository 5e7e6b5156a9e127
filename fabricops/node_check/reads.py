"""The on-node checker as it is installed: its two parts, its links, and its systemd units."""

from __future__ import annotations

from fabricops.node_check.own_node import expectations_of, is_site_wide, own_name
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

CHECKER = "/usr/local/sbin/fabricops-check"
LINKS = ("/usr/local/libexec/fabricops/prolog", "/usr/local/libexec/fabricops/health")
REPORT_UNIT, TIMER_UNIT = "fabricops-report.path", "fabricops-drains.timer"
EXPECTATIONS = f"{CHECKER} expectations"
# In place of the expectations, from a whole site's checker that does not know this host.
STRANGER = "null"
ENABLED = "/etc/systemd/system/multi-user.target.wants"


def hosts_in(site: Site, scope: Scope) -> list[str]:
    """A controller that is no node belongs to the whole site alone."""
    if not site.rollout.installs_checker or scope.purpose != "drift":
        return []
    controller = site.rollout.controller
    return [*scope.nodes, *([controller] if controller and scope.whole and controller not in site.nodes else [])]


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return dict.fromkeys(hosts_in(site, scope), True)


def digest(content: bytes) -> str:
    import hashlib

    return hashlib.sha256(content).hexdigest()[:12]


def _own_part(line: str, root: str) -> str:
    """Of a whole site's expectations, those that the checker would take. The others are no matter of this host's."""
    import json
    import zlib

    try:
        expected = json.loads(line)
        return json.dumps(expectations_of(own_name(root), expected)) if is_site_wide(expected) else line
    except (ValueError, TypeError, LookupError, zlib.error):
        return "damaged"


def read(host: Recorder, _: Any) -> None:
    def parts() -> list[str]:
        with open(host.local_path(CHECKER), "rb") as stream:
            stream.readline()
            return [digest(stream.readline().rstrip(b"\n")), digest(stream.read())]

    def expectations() -> str | None:
        """None when the program behind them is damaged."""
        import zipfile

        with open(host.local_path(CHECKER), "rb") as stream:
            stream.readline()
            line = _own_part(stream.readline().decode("ascii", "replace"), host.local_path(""))
            try:
                return None if zipfile.ZipFile(stream).testzip() else line
            except zipfile.BadZipFile:
                return None

    with attempt():
        if host.maybe_link(CHECKER):
            host.keep_note(CHECKER, parts)
            host.keep_note(EXPECTATIONS, expectations)
    for path in LINKS:
        with attempt():
            host.maybe_link(path)
    for unit in (REPORT_UNIT, TIMER_UNIT):
        with attempt():
            host.maybe_link(f"{ENABLED}/{unit}")
            if host.maybe_link(f"/etc/systemd/system/{unit}"):
                host.keep_output(["systemctl", "is-active", unit])
