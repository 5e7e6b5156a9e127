"""An `apply` that is killed at each step of its journal. Its first argument is a file that lists its deaths."""

# Dies just before each kind of journal entry is first written, and the next time just after.
DYING_APPLY = """
import os, pathlib, signal, sys
from fabricops.cli.main import main
from fabricops.deploy.journal import Journal

deaths, write = pathlib.Path(sys.argv.pop(1)), Journal.write

def die_once(moment):
    if moment not in deaths.read_text().splitlines():
        deaths.write_text(deaths.read_text() + moment + "\\n")
        os.kill(os.getpid(), signal.SIGKILL)

def dying(self, event, **values):
    entry = f"{event} {values.get('step', '')}".strip()
    if entry != "start":
        die_once(f"before {entry}")
    write(self, event, **values)
    if entry not in ("start", "end"):
        die_once(f"after {entry}")

Journal.write = dying
main()
"""
