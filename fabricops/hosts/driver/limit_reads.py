"""The limits on locked memory and open files: slurmd's own; for drift, also those of its unit and of logins."""

from __future__ import annotations

from fabricops.hosts.reading import by_node_type, config_files, find_process, lines_with
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.evidence import Evidence
    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

SLURMD = "the process of slurmd"
_PID_FILES = ("/run/slurmd.pid", "/run/slurm/slurmd.pid")
_UNIT_FOLDERS = tuple(f"{top}/systemd/system" for top in ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"))


def login_files(evidence: Evidence) -> list[str]:
    """In the order in which pam_limits reads them."""
    return ["/etc/security/limits.conf", *config_files(evidence, ["/etc/security/limits.d"])]


def unit_files(evidence: Evidence) -> list[str]:
    """slurmd's unit and its drop-ins, as the next boot will read them; none without a unit."""
    units = (f"{folder}/slurmd.service" for folder in _UNIT_FOLDERS)
    unit = next((path for path in units if evidence.maybe_link(path)), None)
    return [unit, *config_files(evidence, [f"{folder}/slurmd.service.d" for folder in _UNIT_FOLDERS])] if unit else []


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return by_node_type(site, scope, lambda kind: {"files": bool(kind.driver) and scope.purpose == "drift"})


def read(host: Recorder, wanted: dict[str, Any]) -> None:
    host.keep_note(SLURMD, lambda: find_process(host, "slurmd", _PID_FILES))
    with attempt():
        if pid := host.note(SLURMD):
            host.keep_filtered(f"/proc/{pid}/limits", lines_with("Max locked memory", "Max open files"))
    if wanted["files"]:
        with attempt():
            for path in login_files(host):
                host.keep_filtered(path, lines_with("memlock", "nofile"))
        for path in unit_files(host):
            host.keep_filtered(path, lines_with("LimitMEMLOCK", "LimitNOFILE"))
