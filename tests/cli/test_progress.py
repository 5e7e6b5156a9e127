"""Signs of life on stderr, with a terminal and without."""

import os
import pty
import subprocess
import sys

from tests.support.cli import SIGN_OF_LIFE

# `drift`, with work in it that lasts until its input ends.
PROGRAM = """
import sys
from fabricops.cli import progress
from fabricops.cli.main import main
from fabricops.workflows.workspace import Workspace

def slow(workspace):
    workspace.progress.doing("batch 2: [red]n1\\x1b[2J")
    workspace.progress.start("Reading hosts", 3)
    workspace.progress.advance()
    sys.stdin.read()
    sys.exit(0)

progress.TerminalProgress.__init__.__defaults__ = (0.05,)
Workspace.site = property(slow)
sys.argv[1:] = ["drift"]
main()
"""
STANDING = "batch 2: [red]n1\N{REPLACEMENT CHARACTER}[2J; Reading hosts: 1 of 3"


def started(stderr):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    return subprocess.Popen([sys.executable, "-c", PROGRAM], env=os.environ | {"TERM": "xterm"}, text=True, **streams)


def test_without_a_terminal_timestamped_lines_keep_coming():
    with started(subprocess.PIPE) as command:
        beats = (SIGN_OF_LIFE.fullmatch(line)[1] for line in command.stderr)
        assert STANDING in beats
        assert next(beats) == STANDING
        assert command.communicate()[0] == ""
    assert command.returncode == 0


def test_a_terminal_is_redrawn_in_place_and_gets_its_cursor_back():
    ours, theirs = pty.openpty()
    with started(theirs) as command:
        os.close(theirs)
        screen = b""
        while STANDING.encode() not in screen:
            screen += os.read(ours, 4096)
        command.stdin.close()
        while b"\x1b[?25h" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    assert b" UTC " not in screen
