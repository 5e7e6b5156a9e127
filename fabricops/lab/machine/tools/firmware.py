"""mstflint, mstconfig and mstfwreset, and MFT's names for them. An image is JSON with a checksum of its own."""

from __future__ import annotations

import getopt
import json
import os
import re
import sys
import zlib
from pathlib import Path

from fabricops.lab.machine.machine import Machine, call_parts
from fabricops.lab.machine.parts.firmware import activate, number_of
from fabricops.lab.machine.state import State, on_bus

PROGRAMS = ("mstflint", "mstconfig", "mstfwreset", "flint", "mlxconfig", "mlxfwreset")
Options = dict[str, str]


class Failure(Exception):
    pass


def image_bytes(psid: str, version: str) -> bytes:
    return json.dumps({"psid": psid, "version": version, "crc": zlib.crc32(f"{psid} {version}".encode())}).encode()


def present(machine: Machine, program: str) -> bool:
    return machine.path(f"/usr/bin/{program}").exists() or (not machine.inside and program.startswith("mst"))


def main(machine: Machine, program: str, arguments: list[str]) -> int:
    tool, failure = (_flint, 1) if "flint" in program else (_config, 3) if "config" in program else (_reset, 1)
    if tool is _flint and arguments == ["--version"]:
        print(f"{program}, {'mft' if program == 'flint' else program} {_version(machine, program)}, Git SHA Hash: N/A")
        return 0
    arguments = ["--ir" if word == "-ir" else word for word in arguments]
    short, long = {_flint: ("d:i:y", ["ir"]), _config: ("d:ey", []), _reset: ("d:y", ["level=", "sync="])}[tool]
    try:
        options, words = getopt.gnu_getopt(arguments, short, long)
        if not words:
            raise Failure("No command found.")
        return tool(machine, {**dict(options), "program": program}, words)
    except (Failure, getopt.GetoptError) as error:
        print(f"-E- {error}", file=sys.stdout if tool is _config else sys.stderr)
        return failure


def _version(machine: Machine, program: str) -> str:
    """That of the package on a booted host; a folder's is in its state."""
    status = machine.path("/var/lib/dpkg/status")
    block = r"(?m)^Package: mstflint\n(?:.+\n)*?Version: ([0-9.]+)"
    found = re.search(block, status.read_text()) if program == "mstflint" and status.exists() else None
    return str(machine.read().get("firmware_tools", {}).get(program) or (found[1] if found else "4.31.0"))


def _require_format(machine: Machine, options: Options, image: State, verifying: bool) -> None:
    """ConnectX-7's images are encrypted, and ConnectX-8's have a new format."""
    family, minor = int(image["version"].split(".")[0]), int(_version(machine, options["program"]).split(".")[1])
    if family >= 40 and minor < 24:
        raise Failure(f"Cannot open Image: {options['-i']}. No valid image found")
    if verifying and family in (28, 32) and minor < 23:
        raise Failure("FW image verification failed: Cannot verify an encrypted image. AN HCA DEVICE CAN NOT BOOT")


def _card(machine: Machine, state: State, options: Options, refusal: str) -> State:
    address = options.get("-d", "")
    address = address if address.count(":") == 2 else f"0000:{address}"
    allowed = not state.get("lockdown") and not (machine.inside and os.geteuid())
    if not allowed or address[:-2] not in state["cards"] or address not in state["pci"] or not on_bus(state, address):
        raise Failure(refusal)
    card: State = state["cards"][address[:-2]]
    return card


def _image(options: Options) -> State:
    try:
        image: State = json.loads(Path(options["-i"]).read_bytes())
        image["intact"] = json.loads(image_bytes(image["psid"], image["version"]))["crc"] == image["crc"]
    except (OSError, ValueError, KeyError, TypeError):
        raise Failure(f"Cannot open Image: {options.get('-i')}. No valid image found") from None
    return image


def _print_query(psid: str, flashed: str, running: str) -> None:
    fields = [("Image type", "FS4"), ("FW Version", flashed)]
    fields += [("FW Version(Running)", running)] if running != flashed else []
    fields += [("Product Version", flashed), ("Image VSD", "N/A"), ("Device VSD", "N/A"), ("PSID", psid)]
    for name, value in (*fields, ("Security Attributes", "N/A")):
        print(f"{name + ':':<23}{value}")


def _flint(machine: Machine, options: Options, words: list[str]) -> int:
    refusal = f"Cannot open Device: {options.get('-d')}. MFE_CR_ERROR"
    if words[0] in ("q", "query") and "-d" in options:
        card = _card(machine, machine.read(), options, refusal)
        _print_query(card["psid"], card["firmware"]["flashed"], card["firmware"]["running"])
        return 0
    if words[0] not in ("q", "query", "v", "verify", "b", "burn"):
        raise Failure(f"Invalid command: {words[0]}")
    image = _image(options)
    _require_format(machine, options, image, words[0] in ("v", "verify"))
    if words[0] in ("q", "query"):
        _print_query(image["psid"], image["version"], image["version"])
        return 0
    if not image["intact"]:
        raise Failure("Bad CRC.")
    if words[0] in ("v", "verify"):
        print("-I- FW image verification succeeded. Image is bootable.")
        return 0
    with machine.edit() as state:
        card = _card(machine, state, options, refusal)
        if image["psid"] != card["psid"]:
            raise Failure(f"PSID mismatch. The PSID on flash ({card['psid']}) differs from the PSID in the given image")
        if "-y" not in options:
            return 7
        if card["firmware"]["flashed"] != card["firmware"]["running"] and "--ir" not in options:
            raise Failure("Burning FS4 image failed: The firmware image was already updated on flash, pending reset.")
        card["firmware"]["flashed"] = image["version"]
        card["burns"].append(image["version"])
    print("-I- To load new FW run mstfwreset or reboot machine.")
    return 0


def _config(machine: Machine, options: Options, words: list[str]) -> int:
    with machine.edit() as state:
        card = _card(machine, state, options, "Failed to open the device")
        if words[0] in ("q", "query"):
            _print_settings(card, options)
        elif words[0] in ("s", "set") and "-y" in options:
            for name, _, value in (word.partition("=") for word in words[1:]):
                if name not in card["config"]:
                    raise Failure(f"Unknown Parameter: {name}")
                if (number := number_of(card["config"][name], value)) is None:
                    raise Failure(f"The value {value} is not valid for the parameter {name}")
                card["config"][name]["next"] = number
            print("Applying... Done!\n-I- Please reboot machine to load new configurations.")
        else:
            raise Failure("Invalid command.")
    return 0


def _print_settings(card: State, options: Options) -> None:
    columns = {"default": "Default", "current": "Current"} if "-e" in options else {}
    columns["next"] = "Next Boot"
    print(f"\nDevice #1:\n----------\n\n{'Device:':<20}{options['-d']}\n")
    print(f"{'Configurations:':<52}" + "".join(f"{title:<21}" for title in columns.values()).rstrip())
    for name, setting in card["config"].items():
        shown = {number: f"{word}({number})" for word, number in setting["names"].items()}
        mark = "*" if len({setting[column] for column in columns}) > 1 else ""
        print(f"{mark:<8}{name:<44}" + " ".join(f"{shown.get(setting[c], setting[c]):<20}" for c in columns))
    if "-e" in options:
        print("The '*' shows parameters with next value different from default/current value.")


def _reset(machine: Machine, options: Options, words: list[str]) -> int:
    with machine.edit() as state:
        card = _card(machine, state, options, "Failed to open device")
        if state["platform"] == "vm":
            raise Failure("The tool is not supported on virtual machines.")
        if words[0] not in ("r", "reset") or "-y" not in options or options.get("--level", "3") != "3":
            raise Failure("The lab emulates only a reset of level 3, with -y.")
        activate(card)
        card["resets"] = card.get("resets", 0) + 1
        ports = [port for port in state["ports"].values() if state["cards"][port["card"]] is card]
        for port in ports:
            call_parts("forget", machine, state, port)
    for port in ports:
        call_parts("appear", machine, port)
    print("-I- FW was loaded successfully.")
    return 0
