"""On each node: its verdict, as a condition of the node."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from fabricops.kubernetes.agent.api import Api
from fabricops.kubernetes.agent.checker import UNCHECKED, Verdict

CONDITION = "FabricUnhealthy"

_HEARTBEAT_S = 300


def condition_of(node: Mapping[str, Any]) -> dict[str, str]:
    """Empty for a node that has none."""
    return next((each for each in node["status"].get("conditions", ()) if each["type"] == CONDITION), {})


def _reason(check: str) -> str:
    return check.title().replace(".", "").replace("-", "")


def _following(before: Mapping[str, str], verdict: Verdict) -> tuple[str, str, str]:
    """Status, reason and message. A fault that can no longer be read is neither there nor mended."""
    if verdict.failing:
        return "True", ",".join(map(_reason, verdict.failing)), verdict.said
    in_doubt = {*before.get("reason", "").split(","), _reason("nic.present")}.intersection(map(_reason, verdict.unread))
    if before.get("status") == "True" and (in_doubt or not verdict.passed):
        return "True", before["reason"], before["message"]
    if verdict.passed and not verdict.unread:
        return "False", "Healthy", verdict.said
    return "Unknown", "Unread", verdict.said


class Condition:
    """The API server is left alone while the verdict stays the same, but for a heartbeat."""

    def __init__(self, api: Api, node: str) -> None:
        self._api, self._node = api, node
        self._told: tuple[object, ...] = ()
        self._next_heartbeat = 0.0

    def keep(self, verdict: Verdict | None) -> list[str]:
        """Returns what is news."""
        gist = verdict[:3] if verdict else (None,)
        if gist == self._told and time.monotonic() < self._next_heartbeat:
            return []
        before = condition_of(self._api.node(self._node))
        change: dict[str, str] = {"type": CONDITION, "$patch": "delete"}
        if verdict:
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            status, reason, message = _following(before, verdict)
            change = {"type": CONDITION, "status": status, "reason": reason, "message": message}
            change["lastHeartbeatTime"] = now
            if status != before.get("status"):
                change["lastTransitionTime"] = now
        if verdict or before:
            self._api.patch(f"{self._node}/status", {"status": {"conditions": [change]}})
        is_news, self._told, self._next_heartbeat = gist != self._told, gist, time.monotonic() + _HEARTBEAT_S
        if not is_news:
            return []
        return [verdict.said, *verdict.details.splitlines()] if verdict else [UNCHECKED]
