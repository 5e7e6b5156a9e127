"""What an emulated program prints for a command that only reads, kept as a file.

Its launcher prints that file without starting Python, which makes reading a lab several times quicker.
"""

from __future__ import annotations

import os
import sys

from fabricops.lab.machine.tree import Tree

# Under /proc, so that a reboot forgets them.
FOLDER = "/proc/answers"
# What a launcher does for a program that takes commands on its standard input. One that has no answer fails the batch.
BATCHES = {
    "dcb": """if [ "$*" = "-N -b -" ]; then
    set --
    while read -r line; do
        case $line in app*) line="-N $line" ;; esac
        set -- "$@" "${kept% -N -b -} $line"
    done
    exec /bin/cat "$@"
fi
"""
}


def answer(tree: Tree, command: str, text: str) -> None:
    tree.binary(f"{FOLDER}/{command}", text.encode())


def pass_on(inside: bool, program: str, arguments: list[str]) -> int:
    """Leaves a command that is not emulated to the real program, in a booted host that has it."""
    for folder in ("/usr/sbin", "/usr/bin") if inside else ():
        if os.path.exists(f"{folder}/{program}"):
            os.execv(f"{folder}/{program}", [program, *arguments])
    print(f"{program}: the lab does not emulate `{' '.join([program, *arguments])}`", file=sys.stderr)
    return 1
