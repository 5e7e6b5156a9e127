"""What is on each card's flash, and its settings. The tools take seconds, so a pre-flight does without them."""

from __future__ import annotations

from fabricops.hosts.firmware.tools import newest_first, version_in
from fabricops.hosts.reading import by_node_type, located, selectors, side_by_side
from fabricops.hosts.vendors.table import NVIDIA, vendor_of
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.evidence import Evidence, Output
    from fabricops.model.scope import Scope
    from fabricops.model.sections.nodes import NodeType
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

LOCKDOWN = "/sys/kernel/security/lockdown"
ATTEMPTS = "/var/lib/fabricops/firmware-attempts.json"
FLINT, MLXCONFIG = ("mstflint", "flint"), ("mstconfig", "mlxconfig")
_VERSIONS = "versions of the firmware tools"


def query(programs: tuple[str, str], program: str, pci: str) -> list[str]:
    return [program, "-d", pci, *(["-e"] if programs == MLXCONFIG else []), "query"]


def tool_versions(evidence: Evidence) -> dict[str, list[int]]:
    """Of `mstflint` and `flint`, where they are installed. An earlier release did not read them."""
    found: dict[str, list[int]] = evidence.note(_VERSIONS) if _VERSIONS in evidence.record.get("notes", ()) else {}
    return found


def _read_versions(host: Recorder) -> dict[str, list[int]]:
    versions = {}
    for program in FLINT:
        with attempt():
            if answer := host.maybe_run([program, "--version"]):
                versions[program] = version_in(answer.stdout)
    return versions


def ask(evidence: Evidence, programs: tuple[str, str], pci: str) -> Output | None:
    """The answer of mstflint's program or of MFT's, whichever is newer; None when neither is installed."""
    in_order = newest_first(programs[0], tool_versions(evidence))
    answers = (evidence.maybe_run(query(programs, program, pci)) for program in in_order)
    return next((answer for answer in answers if answer is not None), None)


def is_locked_down(evidence: Evidence) -> bool:
    """The kernel then keeps tools from opening a card."""
    return "[none]" not in (evidence.maybe_text(LOCKDOWN) or "[none]")


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    def parameters(kind: NodeType) -> dict[str, Any]:
        return {"nics": selectors(site, scope, kind), "settings": list(kind.firmware.settings)} if kind.firmware else {}

    return by_node_type(site, scope, parameters) if scope.purpose == "drift" else {}


def read(host: Recorder, wanted: dict[str, Any]) -> None:
    for path in (LOCKDOWN, ATTEMPTS):
        host.keep_filtered(path, str)
    host.keep_note(_VERSIONS, lambda: _read_versions(host))
    cards: dict[str, str] = {}
    for _, at in located(host, wanted["nics"]):
        with attempt():
            if at.pci and vendor_of(at) is NVIDIA:
                cards.setdefault(at.pci.rpartition(".")[0], at.pci)
    # A card has one semaphore for its tools: cards are read side by side, and each one's tools in turn.
    side_by_side(lambda pci: _read_card(host, pci, wanted["settings"]), cards.values())


def _read_card(host: Recorder, pci: str, names: list[str]) -> None:
    def own_rows(text: str) -> str:
        kept = {*names, "Configurations:", "-E-"}
        return "".join(line for line in text.splitlines(True) if kept.intersection(line.split()[:3]))

    with attempt():
        ask(host, FLINT, pci)
    for program in newest_first(MLXCONFIG[0], tool_versions(host)) if names else ():
        with attempt():
            host.keep_output(query(MLXCONFIG, program, pci), wanted=own_rows)
            if host.maybe_run(query(MLXCONFIG, program, pci)) is not None:
                return
