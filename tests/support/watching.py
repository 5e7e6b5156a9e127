"""Noting which verdicts each check gives while the tests run, as empty files in the folder $FABRICOPS_VERDICTS.

Run as a script, this is `fabricops` itself, watched in the same way.
"""

import os
import sys
from functools import cache
from pathlib import Path

from fabricops.engine import evaluate as engine
from fabricops.model.evidence import Unreadable

FOLDER = os.environ.get("FABRICOPS_VERDICTS")
_running = []


@cache
def _note(check, status):
    Path(FOLDER, f"{check} {status}").touch()


def _watched(check, facts, settings, evaluate=engine.evaluate):
    _running.append(check.id)
    try:
        verdicts = list(evaluate(check, facts, settings))
    finally:
        _running.remove(check.id)
    for _, said in verdicts:
        if hasattr(said, "status"):
            _note(check.id, said.status.value)
        else:
            _note(check.id, "pass" if said.intended == said.running == said.after_reboot else "fail")
    return verdicts


def _met_unreadable(error, *arguments):
    """A check that meets unreadable evidence may keep silent, where another check owns that cause."""
    Exception.__init__(error, *arguments)
    for check in _running[-1:]:
        _note(check, "unreadable")


if FOLDER:
    Unreadable.__init__ = _met_unreadable
    for module in list(sys.modules.values()):
        if module is not engine and getattr(module, "__dict__", {}).get("evaluate") is engine.evaluate:
            module.evaluate = _watched
    engine.evaluate = _watched

if __name__ == "__main__":
    from fabricops.cli.main import main

    sys.exit(main())
