"""Each card runs the firmware that intent names for its board, with the settings that intent names."""

from __future__ import annotations

import json
from collections.abc import Iterator

from fabricops.hosts.firmware.cards import card_of, card_settings, each_card
from fabricops.hosts.firmware.parse import means, parse_flint, parse_settings, parse_version
from fabricops.hosts.firmware.reads import ATTEMPTS, FLINT, MLXCONFIG, ask, is_locked_down, tool_versions
from fabricops.hosts.firmware.tools import too_old
from fabricops.hosts.nics.targets import NicTarget
from fabricops.hosts.vendors.table import NVIDIA, board_of, vendor_of
from fabricops.model.change import Comparison, Impact
from fabricops.model.check import compares
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Outcome, Subject, failed, passed, skipped, unknown
from fabricops.model.scope import DRIFT
from fabricops.model.sections.host_config import Board

VERSION, TOOLS = "version", "firmware tools"
POWER_CYCLE = "power cycle the host: the card has the change, and one reboot or reset did not activate it"
_LOCKED = "Secure Boot lockdown keeps the firmware tools from opening the card"


def psid_of(target: NicTarget) -> str:
    return board_of(target.at)


@compares("firmware.version", area="firmware", over=each_card)
def firmware_version(target: NicTarget) -> Iterator[Comparison | Outcome]:
    """Each card runs the version that intent names for its PSID, or one of `also_accept`, and has it on its flash.

    Reads: `board_id` and `fw_ver` in sysfs; for drift, also `mstflint query` or `flint query` on NVIDIA's cards.
    A card that has no `board_id` goes by its PCI ids.

    Why: cards with another vendor's PSID are easily left behind by an upgrade, and then fail in ways of their own.

    Next: give the board an `image` and its `sha256`, and run `fabricops apply --only firmware --allow disruptive`.
    """
    firmware = target.node.type.firmware
    if firmware is None or not firmware.boards:
        return
    psid, running = psid_of(target), target.device_text("fw_ver")
    board = firmware.boards.get(psid)
    if board is None:
        fix = f"add {psid} to `firmware.boards` of the node type {target.node.type.name}, or replace the card"
        yield failed(f"PSID {' or '.join(firmware.boards)}", f"PSID {psid}", fix, item=VERSION)
        return
    flashed = running
    if target.facts.scope.purpose == DRIFT:
        try:
            flashed = parse_flint(_answer(target, FLINT)).flashed
        except (Inapplicable, Unreadable) as error:
            expected = isinstance(error, Inapplicable) or _locked(target) or target.node.type.platform == "vm"
            yield (skipped if expected else unknown)(str(error), item="version on the flash")
    wanted = parse_version(board.version)
    running, flashed = (board.version if parse_version(each) == wanted else each for each in (running, flashed))
    accepted = {wanted, *map(parse_version, board.also_accept)}
    tolerated = {parse_version(running), parse_version(flashed)} <= accepted
    if tolerated and not board.image:
        yield passed(running, expected=board.version, item=VERSION)
        return
    blocked = None if running == flashed == board.version else _obstacle(target, psid, board, running, flashed)
    values = (board.version, running, flashed, Impact.DISRUPTIVE, firmware.managed, blocked)
    yield Comparison(VERSION, *values, detail=f"PSID {psid}", tolerated=tolerated)


def _obstacle(target: NicTarget, psid: str, board: Board, running: str, flashed: str) -> str | None:
    if (vendor := vendor_of(target.at)) is not NVIDIA:
        return f"firmware is burned on NVIDIA's cards only: update this one with the tools of {vendor.name}"
    if flashed == board.version:
        return POWER_CYCLE if _tried(target, VERSION, board.version) else None
    if not board.image:
        return f"give {psid} an `image` and its `sha256` in intent, or burn it by hand"
    if max(parse_version(running), parse_version(flashed)) > parse_version(board.version) and not board.allow_downgrade:
        return f"this would be a downgrade: give {psid} `allow_downgrade: true`, or name the later version"
    if _locked(target):
        return f"{_LOCKED}: burn it through the BMC, or boot without lockdown"
    return too_old(board.version, tool_versions(target.evidence))


@compares("firmware.settings", area="firmware", over=each_card, purposes=(DRIFT,))
def firmware_settings(target: NicTarget) -> Iterator[Comparison]:
    """Each firmware setting that intent names has its value, now and at the next boot.

    Reads: the columns Current and Next Boot of `mstconfig -e query` or `mlxconfig -e query`.

    Why: a setting that was changed does nothing until the card is reset, and then surprises whoever reboots the host.

    Next: run `fabricops apply --only firmware --allow disruptive`; if that asks for it, power cycle the host.
    """
    firmware = target.node.type.firmware
    wanted = card_settings(target.site, target.node.type, target.nic)
    if firmware is None or not wanted:
        return
    found = parse_settings(_answer(target, MLXCONFIG))
    for name, value in wanted.items():
        row = found.get(name)
        if row is None:
            blocked = f"the card offers no {name}: check the name, and any setting that it depends on"
            yield Comparison(name, value, None, None, Impact.DISRUPTIVE, firmware.managed, blocked)
            continue
        current, later = (value if means(printed, value) else printed for printed in (row.current, row.next_boot))
        obstacle = f"{name} is read-only on this card" if row.read_only else None
        if later == value != current and _tried(target, name, value):
            obstacle = POWER_CYCLE
        yield Comparison(name, value, current, later, Impact.DISRUPTIVE, firmware.managed, obstacle)


def _first_cards(facts: Facts) -> list[NicTarget]:
    cards = [target for target in facts.memo(each_card) if not _is_foreign(target)]
    return list({target.node.name: target for target in reversed(cards)}.values())[::-1]


def _is_foreign(target: NicTarget) -> bool:
    try:
        return vendor_of(target.at) is not NVIDIA
    except Unreadable:
        return False


@compares("firmware.tools", area="firmware", over=_first_cards, purposes=(DRIFT,))
def firmware_tools(target: NicTarget) -> Comparison | None:
    """A host whose firmware has an image or settings in intent has mstflint, or NVIDIA's MFT.

    Reads: whether `mstflint` or `flint` can be run.

    Why: without them, the flash and the settings cannot be compared.

    Next: run `fabricops apply --only firmware`, which installs mstflint; then `plan` again, to compare the settings.
    """
    firmware = target.node.type.firmware
    if firmware is None or not (firmware.settings or any(board.image for board in firmware.boards.values())):
        return None
    state = "missing" if ask(target.evidence, FLINT, _pci(target)) is None else "installed"
    subject = Subject(device=target.node.name)
    return Comparison(TOOLS, "installed", state, state, managed=firmware.managed, subject=subject)


def _pci(target: NicTarget) -> str:
    if vendor_of(target.at) is not NVIDIA:
        raise Inapplicable("the flash and the settings are read on NVIDIA's cards only")
    if target.at.pci is None:
        raise Inapplicable(f"{target.at.device} has no PCI address")
    return target.at.pci


def _answer(target: NicTarget, programs: tuple[str, str]) -> str:
    output = ask(target.evidence, programs, _pci(target))
    if output is None:
        absent = f"neither {' nor '.join(programs)} is installed"
        if programs == MLXCONFIG and ask(target.evidence, FLINT, _pci(target)) is not None:
            raise Unreadable(absent)
        raise Inapplicable(absent)
    if output.status:
        said = " ".join((output.stderr.strip() or output.stdout.strip()).split())[:200]
        raise Unreadable(_LOCKED if _locked(target) else f"{programs[0]} exited with {output.status}: {said}")
    return output.stdout


def _locked(target: NicTarget) -> bool:
    try:
        return is_locked_down(target.evidence)
    except Unreadable:
        return False


def _tried(target: NicTarget, setting: str, value: str) -> bool:
    """The role staged this value, and the host has been rebooted or the card reset since."""
    text = target.evidence.maybe_text(ATTEMPTS) if target.facts.scope.purpose == DRIFT else None
    if text is None:
        return False
    try:
        record = json.loads(text)
        if record["version"] != 1:
            raise Unreadable(f"{ATTEMPTS} has version {record['version']}, which needs a later fabricops")
        card = record["cards"].get(card_of(target))
        spent = card and (card["reset"] or card["boot_id"] != target.evidence.boot_id)
        return bool(spent and card["wanted"].get(setting) == value)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Unreadable(f"{ATTEMPTS} is damaged; remove it") from None
