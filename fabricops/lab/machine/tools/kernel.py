"""modprobe and modinfo; and `lab-kernel`, which does what the kernel, systemd-modules-load and udev would.

A module's file holds the name of its build.
"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from fabricops.lab.machine.machine import Machine
from fabricops.lab.machine.parts.driver import INBOX_BUILD, kernel_of, limits_text
from fabricops.lab.machine.state import State, driven_ports

PROGRAMS = ("modprobe", "modinfo", "lab-kernel")
_FOR_THE_CARDS = ("mlx5_core", "mlx5_ib")


def present(machine: Machine, program: str) -> bool:
    return machine.inside or program == "modinfo"


def main(machine: Machine, program: str, arguments: list[str]) -> int:
    if program == "lab-kernel":
        if arguments == ["boot"]:
            _boot(machine)
        else:
            _show_limits(arguments[1])
        return 0
    name, state = arguments[-1].replace("-", "_") if arguments else "", machine.read()
    path = _modules(machine, state).get(name)
    if path is None or {"-r", "--remove"} & set(arguments):
        problem = "is in use." if path else f"not found in directory /lib/modules/{kernel_of(state)}"
        print(f"{program}: FATAL: Module {name} {problem}", file=sys.stderr)
        return 1
    if program == "modinfo":
        print(_build(path))
        return 0
    with machine.edit() as state:
        _load(machine, state, name)
    return 0


def _modules(machine: Machine, state: State) -> dict[str, Path]:
    folder = machine.path(f"/lib/modules/{kernel_of(state)}")
    lines = (folder / "modules.dep").read_text().splitlines() if (folder / "modules.dep").exists() else []
    return {Path(line).name.partition(".")[0]: folder / line.partition(":")[0] for line in lines}


def _build(path: Path) -> str:
    return path.read_text().strip() if path.exists() else INBOX_BUILD


def _lines(machine: Machine, folder: str, pattern: str = "*.conf") -> list[str]:
    texts = (path.read_text() for path in sorted(machine.path(folder).glob(pattern)))
    return [line for text in texts for line in text.splitlines() if line.strip() and not line.startswith("#")]


def _load(machine: Machine, state: State, name: str) -> None:
    rows = (line.split() for line in _lines(machine, "/etc/modprobe.d"))
    options = dict(word.partition("=")[::2] for row in rows if row[:2] == ["options", name] for word in row[2:])
    state["driver"]["modules"].setdefault(name, options)
    if name == "nvidia_peermem" and "gpu_driver" in state:
        state["gpu_driver"]["peermem"] = True


def _boot(machine: Machine) -> None:
    with machine.edit() as state:
        modules = _modules(machine, state)
        for name in (*_FOR_THE_CARDS, *_lines(machine, "/etc/modules-load.d")):
            if name in modules:
                _load(machine, state, name)
        if "mlx5_core" in modules and "/updates/" in str(modules["mlx5_core"]):
            state["driver"]["vendor"] = _build(modules["mlx5_core"])
    machine.link_tools()
    rules = [rule for rule in _lines(machine, "/etc/udev/rules.d", "*.rules") if 'ATTR{type}=="32"' in rule]
    for port in (port for port in driven_ports(state).values() if port["link_layer"] == "InfiniBand"):
        for rule in (rule for rule in rules if "KERNELS" not in rule or port["pci"] in rule):
            folder = f"/sys/class/net/{port['netdev']}"
            for program in re.findall(r'PROGRAM="([^"]*)"', rule):
                subprocess.run(shlex.split(program.replace("%S%p", folder)), check=False)
            for name, value in re.findall(r'ATTR\{(\w+)\}="([^"]*)"', rule):
                if name != "mode":  # udev writes no newline, without which the kernel refuses a mode
                    Path(folder, name).write_text(f"{value}\n")


def _show_limits(pid: str) -> None:
    asked = ["systemctl", "show", "--property=LimitMEMLOCK,LimitNOFILE", "slurmd.service"]
    shown = subprocess.run(asked, capture_output=True, text=True, check=True).stdout.replace("infinity", "unlimited")
    limits = dict(line.split("=") for line in shown.split())
    path = Path(f"/run/fabricops-lab/limits-{pid}")
    path.write_text(limits_text(limits["LimitMEMLOCK"], limits["LimitNOFILE"]))
    os.execvp("mount", ["mount", "--bind", str(path), f"/proc/{pid}/limits"])
