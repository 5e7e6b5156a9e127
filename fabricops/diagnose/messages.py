"""The messages of NCCL, RCCL, UCX, PyTorch and launchers, and the cause that each stands for.

Only the message is matched, never a version or a file's name: a network plugin may be older than its NCCL.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

# Not causes: a port's recovery, and an error of UCX about a transport that the job may never use.
RECOVERED, UCX_SET_UP = "recovered", "ucx-set-up"

_ADDRESS = r"(?P<peer>[\w.:%-]{1,253})<[0-9]+>"
_COMPLETION = re.compile(rf"Got completion (?:from peer {_ADDRESS} )?with (?:error |status=(?:\w+\()?)([0-9]+)\D")
_BY_STATUS = {12: "no-answer", 4: "gpudirect-blocked", 5: "aborted"}
_UCX_ON = r"(?: on (?P<device>[\w.-]+):(?P<port>[0-9]+))?"
_DETAILS = [
    re.compile(pattern)
    for pattern in (
        r" hca (?P<device>[\w.-]+)",
        r"NET/IB ?: (?P<device>[\w.-]+):(?P<port>[0-9]+) ",
        r"on dev (?P<device>[\w.-]+):(?P<port>[0-9]+)",
        r"(?:localGid|local GID) (?P<local_gid>[0-9a-f]*:[0-9a-f:.]+)",
        r"(?:remoteGids?|remote GID) ?(?P<remote_gid>[0-9a-f]*:[0-9a-f:.]+)",
        r"\(GPU (?P<gpu>[0-9]{1,3});|GPU (?P<gpu_>[0-9]{1,3}) has a total",
    )
]
_UCX_PEER = re.compile(r"\b[rd]lid[ =](?P<lid>[1-9][0-9]{0,4})\b|\bdgid[ =](?P<remote_gid>[0-9a-f]*:[0-9a-f:.]+)")
_MESSAGES = [
    (cause, re.compile(pattern))
    for cause, pattern in (
        ("out-of-memory", r"(?:CUDA|HIP) out of memory|(?:CUDA|HIP) error: out of memory|failure.{0,6}'out of memory'"),
        ("out-of-memory", r"Detected [0-9]+ oom[_-]kill|^MemoryError|OutOfMemoryError:"),
        ("gpu-fault", r"(?:CUDA|HIP) error: (?!driver shutting)|NCCL WARN (?:Cuda|HIP) failure|^Cuda failure"),
        ("gpu-fault", r"NVRM: Xid|uncorrectable (?:ECC|NVLink) error"),
        (
            "mismatched-collectives",
            r"Detected mismatch between collectives|[cC]ollective mismatch|[mM]essage truncated",
        ),
        (
            "adapter-failed",
            r"[aA]sync (?:\w+ )?event(?: on (?P<device>[\w.-]+))?.{0,200}?: (?:local|device) (?:cata|fatal)",
        ),
        ("port-down", r"[aA]sync (?:\w+ )?event(?: on (?P<device>[\w.-]+))? ?: port error"),
        (RECOVERED, r"[aA]sync (?:\w+ )?event(?: on (?P<device>[\w.-]+))? ?: port active"),
        ("queue-error", r"[aA]sync (?:\w+ )?event.{0,200}?: (?:[a-z ]{0,40}work queue (?:catastrophic )?|CQ )error"),
        ("link-layers-mixed", r"different link_layer|connect incompatible devices|IB device is incompatible"),
        ("unequal-nics", r"NCCL WARN .{0,400}(?:different number of devices|mixed local Net device counts)"),
        ("no-answer", r"ibv_modify_qp failed with .{0,10}(?:Connection timed out|Network is unreachable)"),
        ("gid-index", r"ibv_modify_qp failed with .{0,10}(?:Invalid argument|No data available|No such device)"),
        ("memory-registration", r"Call to ibv_(?:reg_\w+|create_[cq][qp]) failed(?:\s*$| with .{0,10}Cannot allocate)"),
        ("queue-error", r"Call to ibv_(?:reg_\w+|create_[cq][qp]|modify_qp) failed"),
        (
            UCX_SET_UP,
            r"UCX +ERROR .{0,200}(?:max locked memory|ibv_\w+\(.{0,200}Cannot allocate memory)|RLIMIT_MEMLOCK is",
        ),
        ("no-answer", rf"[tT]ransport retry count(?:er)? exceeded{_UCX_ON}"),
        ("no-answer", r"UD endpoint .{0,200}unhandled timeout error"),
        ("gpudirect-blocked", rf"Local protection(?: error)?{_UCX_ON}/"),
        ("queue-error", rf"(?:Remote (?:access|OP|operation|invalid request)|Local length)(?: error)?{_UCX_ON}/"),
        ("queue-error", r"completion with error: (?!Work Request Flushed)"),
        ("bootstrap", r"no socket interface found"),
        ("peer-gone", rf"[cC]onnect to {_ADDRESS} (?:failed|returned) ?:? ?Connection refused"),
        ("peer-gone", r"connect returned Connection refused"),
        ("bootstrap", rf"[cC]onnect to {_ADDRESS} (?:failed|returned)|connect returned .{{1,80}}exceeded error retry"),
        ("peer-gone", rf"(?:closed by remote peer|Call to (?:recv from|send to)) {_ADDRESS}"),
        ("timeout-only", r"Watchdog caught collective operation timeout"),
        ("aborted", r"ncclRemoteError|NCCL error|NCCL failure|NCCL communicator was aborted|encountered a fatal error"),
        ("aborted", r"failed \(exitcode: |\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED|Primary job  terminated"),
        ("aborted", r"Failed to execute operation|dump signal|watchdog got stuck|Endpoint timeout"),
    )
]
_EXCEPTION = re.compile(
    r"\s?(?:[a-z_][\w.]{0,200}\.)?(?P<exception>[A-Z]\w{0,80}(?:Error|Exception)|Exception)(?::|\s*$)"
)
# An exception that says only that talking to another process failed.
_OF_THE_CASCADE = re.compile(
    r"(?i)nccl|gloo|c10d|\bucx\b|\bMPI|Dist\w{0,20}Error|ChildFailed|SignalException|Rendezvous|TCPStore|CalledProcess"
    r"|Process(?:Exited|Raised)|Actor\w{0,20}Error|RayTaskError|EngineDead|time[d ]{0,2}out|broken ?pipe|EOFError"
    r"|connection ?(?:reset|closed|refused|error|aborted)|unreachable|no route to host"
)
_NOT_YET = re.compile(r"retrying|NCCL INFO (?!.{0,200}[aA]sync )|HINT:")


def meaning(text: str) -> tuple[str, dict[str, str]] | None:
    """The cause that a line stands for, and what it names: `device`, `port`, `peer`, GIDs, `gpu`, `exception`."""
    if _NOT_YET.search(text):
        return None
    if match := _COMPLETION.search(text):
        return _BY_STATUS.get(int(match[2][:9]), "queue-error"), dict(_named(match, text))
    for cause, pattern in _MESSAGES:
        if match := pattern.search(text):
            return cause, dict(_named(match, text))
    if match := _EXCEPTION.match(text):
        return ("aborted", {}) if _OF_THE_CASCADE.search(text) else ("exception", match.groupdict())
    return None


def _named(match: re.Match[str], text: str) -> Iterator[tuple[str, str]]:
    for found in filter(None, (match, *(pattern.search(text) for pattern in _DETAILS))):
        yield from ((key.rstrip("_"), value) for key, value in found.groupdict().items() if value)


def ucx_peer(text: str) -> dict[str, str]:
    """UCX describes a failed queue pair's peer on the line after the error."""
    if "[rqpn " not in text:
        return {}
    return {key: value for match in _UCX_PEER.finditer(text) for key, value in match.groupdict().items() if value}
