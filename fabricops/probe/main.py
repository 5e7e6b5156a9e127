"""The probe: runs each requested reading on this host, and returns what they recorded by the deadline."""

from __future__ import annotations

import importlib
import threading

from fabricops.probe.recorder import Recorder, attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def probe(request: dict[str, Any]) -> dict[str, Any]:
    """`request` has `timeout_s`, `root`, `tools` and `readings`: pairs of a module and its parameters.

    Each reading has a thread, because a read of sysfs can hang for good in a card's firmware, and must hold up
    neither the other readings nor the answer.
    """
    host = Recorder(request.get("name", "this host"), request["timeout_s"], request.get("root"), request.get("tools"))
    crashes: list[str] = []

    def read(module: Any, parameters: Any) -> None:
        try:
            with attempt():
                module.read(host, parameters)
        except Exception as error:  # its text could quote a secret
            crashes.append(f"{module.__name__} raised {type(error).__name__}")

    readings = [(importlib.import_module(name), parameters) for name, parameters in request["readings"]]
    threads = [threading.Thread(target=read, args=reading, daemon=True) for reading in readings]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(host.seconds_left + 0.2, 0))
    record = {key: dict(value) if isinstance(value, dict) else value for key, value in dict(host.record).items()}
    if any(thread.is_alive() for thread in threads):
        record["cut_short"] = f" within {request['timeout_s']:.3g} s"
    elif crashes:
        record["cut_short"] = f" ({crashes[0]})"
    return record
