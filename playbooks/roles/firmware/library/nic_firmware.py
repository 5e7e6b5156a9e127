"""An Ansible module that brings a host's cards to their intended firmware. It needs only Python 3.9."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import hashlib
import json
import os
import re
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.firmware_tools import MFT_NAMES, newest_first, too_old, version_in
from ansible.module_utils.nic_location import locate_here

DOCUMENTATION = """
module: nic_firmware
short_description: Verify, burn and configure NIC firmware
description:
  - Every card and image is checked before the first is written. A card that has its image is not burned again.
  - A change that one reboot or reset did not activate is an error that asks for a power cycle.
options:
  cards: {description: The role's firmware_cards., type: list, elements: dict, required: true}
  boards: {description: The role's firmware_boards., type: dict, required: true}
  images: {description: The folder that has each image in a folder named after its PSID., type: path, required: true}
  reset: {description: Reset cards that have a change waiting where that is safe., type: bool, default: false}
"""

ATTEMPTS = "/var/lib/fabricops/firmware-attempts.json"
COMMANDS = {
    "query": "mstflint -d {pci} query",
    "query image": "mstflint -i {image} query",
    "verify image": "mstflint -i {image} verify",
    "burn": "mstflint -d {pci} -i {image} -y burn",
    "burn over a pending image": "mstflint -d {pci} -i {image} -y -ir burn",
    "query settings": "mstconfig -d {pci} -e query",
    "set": "mstconfig -d {pci} -y set",
    # The level is given because the tool's own choice may be 4, which reboots the host.
    "reset": "mstfwreset -d {pci} --level 3 -y reset",
}
STORAGE_MODULES = ("ko2iblnd", "nvme_rdma", "nvmet_rdma", "rpcrdma", "ib_iser", "ib_srp", "beegfs", "mmfslinux")
RETURN_TIMEOUT_S = 120


class Refusal(Exception):
    pass


def text_of(path: str) -> str:
    try:
        with open(path) as stream:
            return stream.read().strip()
    except OSError:
        return ""


def numbers(version: str) -> list[int]:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)+", version):
        raise Refusal(f"{version!r} is not a firmware version")
    return [int(part) for part in version.split(".")]


def means(printed: str, value: str) -> bool:
    """`ETH(2)` means both `eth` and `2`."""

    def canonical(word: str) -> int | str:
        number = re.fullmatch(r"[0-9]+|0x[0-9a-f]+", word)
        return int(word, 16 if "x" in word else 10) if number else word

    return canonical(value.lower()) in map(canonical, printed.lower().rstrip(")").split("("))


def find_pci(wanted: dict[str, Any]) -> str:
    if wanted.get("pci"):
        return str(wanted["pci"])
    at = locate_here(wanted)
    if at is None or at.pci is None:
        names = wanted.get("description") or [wanted.get("device") or wanted.get("interface", "")]
        raise Refusal(f"there is no RDMA device {' or '.join(names)}")
    return str(at.pci)


def uses_mlx5(interface: str) -> bool:
    """The interface is on this driver, or is a bond, bridge or VLAN above one that is."""
    folder = f"/sys/class/net/{interface}"
    lower = [os.path.basename(path)[len("lower_") :] for path in glob.glob(f"{folder}/lower_*")]
    lower += text_of(f"{folder}/bonding/slaves").split()
    return os.path.realpath(f"{folder}/device/driver").endswith("/mlx5_core") or any(map(uses_mlx5, lower))


def reset_hazard() -> str:
    """Why no card may be reset while this host runs; empty when one may."""
    routes = [line.split() for line in text_of("/proc/net/route").splitlines()]
    routes6 = [line.split() for line in text_of("/proc/net/ipv6_route").splitlines()]
    defaults = [row[0] for row in routes if row[1] == "00000000"] + [row[-1] for row in routes6 if row[1] == "00"]
    for interface in filter(uses_mlx5, defaults):
        return f"the default route leaves by {interface}, which is on the same driver"
    for module in STORAGE_MODULES:
        # rdma-core loads some of these on every host; only one that is in use has references.
        if os.path.exists(f"/sys/module/{module}") and text_of(f"/sys/module/{module}/refcnt") != "0":
            return f"the storage module {module} is in use"
    return ""


def find_program(module: AnsibleModule, name: str) -> str | None:
    return module.get_bin_path(name, opt_dirs=["/usr/local/sbin"])


def tool_versions(module: AnsibleModule) -> dict[str, list[int]]:
    programs = {name: find_program(module, name) for name in ("mstflint", "flint")}
    ask = {name: [path, "--version"] for name, path in programs.items() if path}
    return {name: version_in(module.run_command(argv, environ_update={"LC_ALL": "C"})[1]) for name, argv in ask.items()}


class Card:
    def __init__(self, module: AnsibleModule, wanted: dict[str, Any], tools: dict[str, list[int]]) -> None:
        self.module = module
        self.tools = tools
        self.pci = find_pci(wanted)
        self.slot = self.pci.rpartition(".")[0]
        self.settings = {name: str(value) for name, value in wanted.get("settings", {}).items()}
        self.psid, self.flashed, self.running = self.query("query")
        self.board = module.params["boards"].get(self.psid) if wanted.get("burn", True) else None
        self.version = self.board["version"] if self.board else wanted.get("version")
        self.rows = self.query_settings()

    def run(self, action: str, *more: str, image: str = "") -> str:
        name, *words = (word.format(pci=self.pci, image=image) for word in COMMANDS[action].split())
        found = (find_program(self.module, each) for each in newest_first(name, self.tools))
        program = next(filter(None, found), None)
        if program is None:
            raise Refusal(f"neither {name} nor {MFT_NAMES[name]} is installed")
        status, stdout, stderr = self.module.run_command(
            [program, *words, *more], environ_update={"LC_ALL": "C"}, expand_user_and_vars=False
        )
        if status and not image and "[none]" not in (text_of("/sys/kernel/security/lockdown") or "[none]"):
            raise Refusal(f"{self.pci}: Secure Boot lockdown keeps {name} from opening the card")
        if status:
            raise Refusal(f"{self.pci}: {action} failed with status {status}: {(stdout + stderr).strip()[-300:]}")
        return str(stdout)

    def query(self, action: str, image: str = "") -> tuple[str, str, str]:
        """The PSID, the stored version and the running version."""
        fields = dict(re.findall(r"^([^:\n]+):[ \t]+(\S+)", self.run(action, image=image), re.MULTILINE))
        if "PSID" not in fields or "FW Version" not in fields:
            raise Refusal(f"{self.pci}: {action} gave no PSID or no version")
        return fields["PSID"], fields["FW Version"], fields.get("FW Version(Running)", fields["FW Version"])

    def query_settings(self) -> dict[str, list[str]]:
        """The current and the next value of each intended setting."""
        lines = self.run("query settings").splitlines() if self.settings else []
        rows = {words[-4]: words[-2:] for words in map(str.split, lines) if len(words) >= 4}
        for name in self.settings.keys() - rows.keys():
            raise Refusal(f"{self.pci} offers no setting {name}")
        return rows

    @property
    def needs_burn(self) -> bool:
        return bool(self.board) and numbers(self.flashed) != numbers(self.version)

    @property
    def to_set(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.settings.items() if not means(self.rows[name][1], value)]

    @property
    def waiting(self) -> dict[str, str]:
        """What is intended and does not run yet."""
        found = {name: value for name, value in self.settings.items() if not means(self.rows[name][0], value)}
        if self.version and numbers(self.running) != numbers(self.version):
            found["version"] = self.version
        return found

    @property
    def image(self) -> str:
        return os.path.join(self.module.params["images"], self.psid, os.path.basename(self.board["image"]))

    def check_image(self) -> None:
        later = max(self.flashed, self.running, key=numbers)
        if numbers(later) > numbers(self.version) and not self.board.get("allow_downgrade"):
            raise Refusal(f"{self.pci} has {later}, and a downgrade to {self.version} needs `allow_downgrade`")
        if reason := too_old(self.version, self.tools):
            raise Refusal(f"{self.pci}: {reason}")
        if self.module.check_mode and not os.path.exists(self.image):
            return
        with open(self.image, "rb") as stream:
            checksum = hashlib.sha256(stream.read()).hexdigest()
        name = os.path.basename(self.image)
        if checksum != self.board["sha256"].lower():
            if self.module.check_mode:  # an earlier image, which a real run would have replaced by now
                return
            raise Refusal(f"{name} has the checksum {checksum}, not {self.board['sha256']}")
        psid, version, _ = self.query("query image", self.image)
        if psid != self.psid:
            raise Refusal(f"{name} is for PSID {psid}, and the card at {self.pci} has PSID {self.psid}")
        if numbers(version) != numbers(self.version):
            raise Refusal(f"{name} holds version {version}, not {self.version}")
        try:
            self.run("verify image", image=self.image)
        except Refusal as error:
            # Before 4.23 the tools cannot look into such an image. The card checks its signature as it is burned.
            if "Cannot verify an encrypted" not in str(error):
                raise

    def burn(self) -> None:
        try:
            self.run("burn", image=self.image)
        except Refusal as error:
            if "pending reset" not in str(error):
                raise
            self.run("burn over a pending image", image=self.image)

    def stage(self) -> None:
        if self.needs_burn:
            self.burn()
        if self.to_set:
            self.run("set", *self.to_set)

    def wait_and_read(self) -> None:
        deadline = time.monotonic() + RETURN_TIMEOUT_S
        while not glob.glob(f"/sys/bus/pci/devices/{self.pci}/infiniband/*"):
            if time.monotonic() > deadline:
                raise Refusal(f"{self.pci} did not return from its reset: power cycle the host")
            time.sleep(1)
        self.psid, self.flashed, self.running = self.query("query")
        self.rows = self.query_settings()


class Attempts:
    """What was staged in which boot, so that a change which needs a power cycle costs one reboot and not many."""

    def __init__(self) -> None:
        self.boot_id = text_of("/proc/sys/kernel/random/boot_id")
        try:
            record = json.loads(text_of(ATTEMPTS) or '{"version": 1, "cards": {}}')
            if record["version"] != 1:
                raise Refusal(f"{ATTEMPTS} has version {record['version']}, which needs a later fabricops")
            self.cards = {
                slot: {"boot_id": last["boot_id"], "reset": last["reset"], "wanted": {**last["wanted"]}}
                for slot, last in record["cards"].items()
            }
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Refusal(f"{ATTEMPTS} is damaged; remove it") from None

    def refuse_second(self, card: Card) -> None:
        last = self.cards.get(card.slot)
        spent = last and (last["reset"] or last["boot_id"] != self.boot_id)
        if spent and card.waiting and card.waiting.items() <= last["wanted"].items():
            names = ", ".join(card.waiting)
            raise Refusal(f"{card.pci}: one reboot or reset did not activate {names}: power cycle the host")

    def note(self, card: Card, reset: bool = False) -> None:
        self.cards[card.slot] = {"boot_id": self.boot_id, "reset": reset, "wanted": card.waiting}
        with open(f"{ATTEMPTS}.new", "w") as stream:
            json.dump({"version": 1, "cards": self.cards}, stream)
            stream.flush()
            os.fsync(stream.fileno())
        os.chmod(f"{ATTEMPTS}.new", 0o644)
        os.replace(f"{ATTEMPTS}.new", ATTEMPTS)


def converge(module: AnsibleModule) -> dict[str, Any]:
    cards: dict[str, Card] = {}
    tools = tool_versions(module)
    if module.check_mode and not tools:  # a real run would have installed them by now
        return {"changed": True, "reboot_required": False, "no_reset": "", "msg": "the cards cannot be read yet"}
    for wanted in module.params["cards"]:
        pci = find_pci(wanted)
        is_nvidias = text_of(f"/sys/bus/pci/devices/{pci}/vendor") in ("", "0x15b3")
        if is_nvidias and pci.rpartition(".")[0] not in cards:
            card = Card(module, wanted, tools)
            cards[card.slot] = card
    attempts = Attempts()
    to_stage = [card for card in cards.values() if card.needs_burn or card.to_set]
    for card in cards.values():
        if card.needs_burn:
            try:
                card.check_image()
            except Refusal as error:
                raise Refusal(f"{error}; nothing was burned") from None
        elif not card.to_set:
            attempts.refuse_second(card)
    waiting = [card for card in cards.values() if card.waiting]
    result = {"changed": bool(to_stage), "reboot_required": bool(waiting), "no_reset": ""}
    if module.check_mode:
        resets = bool(waiting and module.params["reset"] and not reset_hazard())
        return {**result, "changed": bool(to_stage) or resets, "reboot_required": bool(waiting) and not resets}
    for card in waiting:
        attempts.note(card)
    for card in to_stage:
        card.stage()
    if waiting and module.params["reset"]:
        why_not = reset_hazard() or reset(waiting, attempts)
        result.update(changed=bool(to_stage) or not why_not, reboot_required=bool(why_not), no_reset=why_not)
    return result


def reset(cards: list[Card], attempts: Attempts) -> str:
    """Reset each card; the answer says why one could not be."""
    for card in cards:
        try:
            card.run("reset")
        except Refusal as error:
            return str(error)
        attempts.note(card, reset=True)
        card.wait_and_read()
        attempts.refuse_second(card)
    return ""


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "cards": {"type": "list", "elements": "dict", "required": True},
            "boards": {"type": "dict", "required": True},
            "images": {"type": "path", "required": True},
            "reset": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    try:
        with contextlib.ExitStack() as stack:
            if not module.check_mode:
                # A burn outlives a control host that is killed, and the next run has to wait for it.
                os.makedirs(os.path.dirname(ATTEMPTS), 0o755, exist_ok=True)
                fcntl.flock(stack.enter_context(open(f"{ATTEMPTS}.lock", "w")), fcntl.LOCK_EX)
            result = converge(module)
    except (Refusal, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
