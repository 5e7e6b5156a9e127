"""The demo's stage: it runs real commands, shows each, and stops when one does not do what the demo says it does."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from fabricops.lab import lifecycle
from fabricops.lab.handle import Lab
from fabricops.lab.programs import LabError
from fabricops.system import process
from fabricops.system.discovery import modules_in

PROGRAM = (sys.executable, "-m", "fabricops")
_COMMAND_TIMEOUT_S = 1800


class Stage:
    def __init__(self, level: str, folder: Path) -> None:
        self.level = level
        self._folder = folder

    def say(self, text: str) -> None:
        _show(f"\n# {text}", "1;36")

    def run(self, command: str, expect: int = 0) -> None:
        """Run `fabricops COMMAND` in view; it has to exit with the status `expect`."""
        _show(f"$ fabricops {command}", "1")
        argv = [*PROGRAM, *shlex.split(command)]
        try:
            done = subprocess.run(
                argv, cwd=self._folder, stdin=subprocess.DEVNULL, stderr=sys.stdout, timeout=_COMMAND_TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            raise LabError(f"the demo stops: `fabricops {command}` did not finish") from None
        if done.returncode != expect:
            raise LabError(f"the demo stops: `fabricops {command}` exited with {done.returncode}, not {expect}")

    def run_on(self, lab: Lab, host: str, command: str) -> None:
        """Run a command in a booted host, in view."""
        _show(f"{host}# {command}", "1")
        print(lab.must(host, command), end="", flush=True)

    def drift_names(self, subjects: Collection[str]) -> None:
        """Run `drift` in view; it has to fail for exactly these subjects."""
        self.run("drift", expect=1)
        again = [*PROGRAM, "drift", "--snapshot", "latest", "--format", "json"]
        report = json.loads(process.run(again, timeout_s=_COMMAND_TIMEOUT_S, cwd=self._folder).stdout)
        named = {finding["subject"] for finding in report["findings"] if finding["status"] == "fail"}
        if named != set(subjects):
            raise LabError(f"the demo stops: drift named {sorted(named)}, not {sorted(subjects)}")

    def preflight_gives(self, **hostlists: str) -> None:
        """Run `preflight` in view; its lists of nodes have to be these."""
        self.run("preflight --report preflight.json", expect=int("unfit" in hostlists))
        report = json.loads((self._folder / "preflight.json").read_text())
        (self._folder / "preflight.json").unlink()
        if (given := {name: report[name] for name in hostlists}) != hostlists:
            raise LabError(f"the demo stops: the pre-flight gave {given}, not {hostlists}")

    def write(self, file: Path, text: str) -> None:
        """Write a file of the site, in view."""
        _show(f"$ cat > {file.relative_to(self._folder)}", "1")
        print(text, end="", flush=True)
        file.write_text(text)

    def plan_is_empty(self) -> None:
        """Run `plan` in view; it has to find nothing."""
        self.run("plan --save plan.json")
        plan = json.loads((self._folder / "plan.json").read_text())
        (self._folder / "plan.json").unlink()
        if plan["changes"] or plan["withheld"] or plan["unknown"]:
            raise LabError("the demo stops: the plan is not empty")

    @contextmanager
    def lab(self, kind: str, level: str | None = None, boot: str | None = None) -> Iterator[Lab]:
        """Start the example site of this kind as a lab. Within the block, commands run in the lab's folder."""
        outside = self._folder
        self.run(f"init {kind} --kind {kind}")
        try:
            booting = f" --boot {boot}" if boot else ""
            self.run(f"lab up --site {kind} --level {level or self.level}{booting} --output {kind}-lab")
            lab = Lab(outside / f"{kind}-lab")
            _show(f"$ cd {kind}-lab", "1")
            self._folder = lab.folder
            yield lab
            self._folder = outside
            _show("$ cd ..", "1")
            self.run(f"lab down --site {kind}-lab")
        finally:
            self._folder = outside
            if (outside / f"{kind}-lab" / ".lab").exists():
                lifecycle.down(outside / f"{kind}-lab")


def play(level: str) -> None:
    began = time.monotonic()
    os.environ[lifecycle.OWNED_BY_PARENT] = str(os.getpid())
    with tempfile.TemporaryDirectory(prefix="fabricops-demo-") as folder:
        stage = Stage(level, Path(folder))
        for act in modules_in("fabricops.lab.acts"):
            act.play(stage)
        stage.say(
            f"That took {time.monotonic() - began:.0f} s. `fabricops lab up` gives you a fabric to try things on."
        )


def _show(text: str, style: str) -> None:
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\033[{style}m{text}\033[0m" if styled else text, flush=True)
