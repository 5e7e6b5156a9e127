"""How verdicts become drains. A node publishes its verdict at the end of its comment in Slurm; the controller's timer
drains failing nodes up to the cap, and resumes those that it drained once they say that they are healthy.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from fabricops.model.errors import FabricopsError, InputError
from fabricops.model.hostlist import compress, expand
from fabricops.node_check.state import EXCUSED, FLAGGED, REFUSED, UNREPORTED, State
from fabricops.schedulers.slurm import CHECK_REASON, Slurm, SlurmNode

HEALTHY = "healthy"
CAPPED = "not drained, too many are: "

_PROLOG_REASON = "Prolog error"
_SLURM_TIMEOUT_S = 30


def verdict_of(node: SlurmNode) -> str:
    return node.comment.partition(CHECK_REASON)[2]


def _comment(node: SlurmNode, verdict: str) -> str:
    """The node's comment with this verdict, and with whatever an administrator wrote before it."""
    own = node.comment.partition(CHECK_REASON)[0].removesuffix("; ")
    return "; ".join(filter(None, [own, verdict and CHECK_REASON + verdict]))


def _is_ours(node: SlurmNode) -> bool:
    return node.drained and node.reason.startswith(CHECK_REASON)


def report(slurm: Slurm, name: str, state: State) -> None:
    """On a node: tell Slurm the latest verdict. If that fails, the next health check leaves it again."""
    try:
        state.refuse_newer()
    except InputError:
        state.set_aside(UNREPORTED)  # systemd starts this again for as long as that file is there
        raise
    verdict = state.take(UNREPORTED)
    node = slurm.nodes(name).get(name) if verdict else None
    if node is None:
        return
    fault = verdict["fault"]
    capped = bool(fault) and verdict_of(node).startswith(CAPPED)
    if capped:
        state.write(EXCUSED, verdict["checks"])
    else:
        state.remove(EXCUSED)
    said = CAPPED * capped + (fault or HEALTHY)
    refused = state.read(REFUSED)
    if verdict_of(node) != said and (fault or refused or verdict_of(node) or _is_ours(node)):
        slurm.comment([name], _comment(node, said))
    if refused:
        # Slurm drains a node whose Prolog failed, before this or just after. This gives that drain its reason.
        if node.reason == _PROLOG_REASON or (fault and not node.reason):
            slurm.drain([name], CHECK_REASON + (fault or refused))
        state.remove(REFUSED)
    if not fault:
        state.write(FLAGGED, [])


def reconcile(slurm: Slurm, names: Collection[str], cap: int) -> list[str]:
    """On the controller: one round of the timer. Returns what it did."""
    nodes = [node for name, node in slurm.nodes().items() if name in names]
    failing = [node for node in nodes if verdict_of(node) not in ("", HEALTHY)]
    # Another's drain, or a node that is down, is not ours to change, and takes no room under the cap.
    candidates = [node for node in failing if _is_ours(node) or not (node.reason or node.drained)]
    candidates.sort(key=lambda node: (verdict_of(node).startswith(CAPPED), not _is_ours(node)))
    comments: dict[str, list[str]] = defaultdict(list)
    drains: dict[str, list[str]] = defaultdict(list)
    resumes = [node.name for node in nodes if verdict_of(node) == HEALTHY and _is_ours(node)]
    for place, node in enumerate(candidates):
        fault = verdict_of(node).removeprefix(CAPPED)
        said = fault if place < cap else CAPPED + fault
        if said != verdict_of(node):
            comments[_comment(node, said)].append(node.name)
        if place < cap and node.reason != CHECK_REASON + fault:
            drains[CHECK_REASON + fault].append(node.name)
        elif place >= cap and node.drained:
            resumes.append(node.name)
    for node in nodes:
        if verdict_of(node) == HEALTHY and not node.drained:
            comments[_comment(node, "")].append(node.name)
    for text, group in comments.items():
        slurm.comment(group, text)
    for reason, group in drains.items():
        slurm.drain(group, reason)
    slurm.resume(resumes)
    done = [f"drained {compress(group)}: {reason}" for reason, group in drains.items()]
    done += [f"resumed {compress(resumes)}"] if resumes else []
    if over := [node.name for node in candidates[cap:]]:
        done.append(f"{len(candidates)} nodes fail, and only {cap} may be drained: {compress(over)} stay in service")
    return done


def speak_to_slurm(mode: str, expected: Mapping[str, Any], state: State) -> int:
    slurm = Slurm(timeout_s=_SLURM_TIMEOUT_S)
    try:
        if mode == "report":
            report(slurm, expected["node"], state)
        else:
            timer = expected["timer"]
            print("".join(f"{line}\n" for line in reconcile(slurm, set(expand(timer["nodes"])), timer["cap"])), end="")
    except FabricopsError as error:
        print(f"error: {error}")
        return 1
    return 0
