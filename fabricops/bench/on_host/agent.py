"""Answers the controller's requests, one JSON line each, and ends with all that it started when they stop coming."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from typing import Any

from fabricops.bench.on_host import survey
from fabricops.bench.on_host.programs import Programs
from fabricops.probe.recorder import Recorder

# Login scripts may print anything, so an answer starts with this.
MARK = "<fabricops-bench>"


def serve(settings: dict[str, Any]) -> None:
    """`settings` has the run's `token`, the host's `root` and `tools`, and `lease_s`, the longest silence."""
    programs = Programs(settings["token"], settings["tools"] if settings["root"] else None)

    def answer(request: dict[str, Any]) -> None:
        host = Recorder("this host", request["timeout_s"], settings["root"], settings["tools"])
        actions = {
            "survey": lambda nics: survey.describe(host, nics),
            "counters": lambda nics: survey.counters(host, nics),
            "users": lambda resident: survey.users(host, resident),
            "listen": programs.listen,
            "run": programs.run,
            "finish": lambda _: programs.finish(),
        }
        try:
            reply = {"value": actions[request["action"]](request["with"])}  # type: ignore[no-untyped-call]
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        sys.stdout.write(f"\n{MARK}{json.dumps(reply)}\n")
        sys.stdout.flush()

    endings = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGALRM)
    try:
        for ending in endings:
            signal.signal(ending, lambda *_: sys.exit())
        signal.alarm(settings["lease_s"])
        for line in sys.stdin.buffer:
            signal.alarm(settings["lease_s"])
            # In a thread, so that the end of the input is seen at once.
            threading.Thread(target=answer, args=(json.loads(line),), daemon=True).start()
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)
        programs.close()
        os._exit(0)
