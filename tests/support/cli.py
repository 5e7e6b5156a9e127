"""Running the real program."""

import json
import os
import re
import subprocess
import sys
from typing import NamedTuple

_WATCHED = ["-P", os.path.join(os.path.dirname(__file__), "watching.py")]
_PROGRAM = _WATCHED if "FABRICOPS_VERDICTS" in os.environ else ["-m", "fabricops"]
# Whether a command takes long enough to print these depends on the machine's load.
SIGN_OF_LIFE = re.compile(r"(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC \[[^]]+\] (.*)\n")


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def findings(self, *statuses):
        """(check, subject) of each finding in a JSON report, or of those with these statuses."""
        return sorted(
            (f["check"], f["subject"]) for f in self.json["findings"] if f["status"] in statuses or not statuses
        )


def fabricops(*arguments, timeout=600, env=None, cwd=None, stdin=""):
    """Run a command. A traceback or a bug's exit status fails the test."""
    done = subprocess.run(
        [sys.executable, *_PROGRAM, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    assert done.returncode != 4, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return Result(done.returncode, done.stdout, SIGN_OF_LIFE.sub("", done.stderr))
