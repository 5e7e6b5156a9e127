"""The three things that a pod can be: `node NAME SECONDS`, `taints CAP SECONDS` or `job NAME`."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable, Sequence
from http.client import HTTPException
from typing import NoReturn

from fabricops.kubernetes.agent.api import Api
from fabricops.kubernetes.agent.checker import UNCHECKED, Checker, Verdict
from fabricops.kubernetes.agent.condition import Condition
from fabricops.kubernetes.agent.taints import reconcile


def _every(interval_s: float, one_round: Callable[[], Sequence[str]]) -> NoReturn:
    last: Sequence[str] = ()
    while True:
        try:
            lines = one_round()
        except (OSError, HTTPException) as error:
            lines = [f"the API server did not answer, or refused: {error}"]
        if lines and lines != last:
            print("\n".join(lines), flush=True)
        last = lines
        time.sleep(interval_s)


def admit(checker: Checker) -> int:
    """As a job's init container. Only a fault keeps the job from starting."""
    verdict = checker.verdict() or Verdict(UNCHECKED)
    print(f"{verdict.details}{verdict.said}")
    return int(bool(verdict.failing))


def main(role: str, subject: str, interval_s: str = "0") -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process would ignore it
    if role == "job":
        return admit(Checker(subject))
    if role == "taints":
        _every(float(interval_s), lambda: reconcile(Api(), int(subject)))
    checker, condition = Checker(subject), Condition(Api(), subject)
    _every(float(interval_s), lambda: condition.keep(checker.verdict()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
