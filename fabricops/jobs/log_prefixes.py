"""What launchers and log collectors put before each line of a job's output. The prefixes stack, in any order."""

from __future__ import annotations

import re
from typing import NamedTuple

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_HOST = r"[A-Za-z0-9][\w.-]{0,252}"
_FORMS = (
    r"(?:P[0-9]{1,4} )? {0,9}[0-9]{1,9}:(?: |$)",  # srun --label: a task, which need not be a rank
    rf"\[[^\s,\]]{{1,99}},(?P<mpi_rank>[0-9]{{1,9}})\](?:\[(?P<mpi_host>{_HOST}):[0-9]+\])?<std(?:out|err|diag)>:",
    r"\[rank(?P<rank>[0-9]{1,9})\]:?",  # PyTorch
    r"\[[0-9]{1,9}\] ",  # MPICH
    rf"\[(?P<role>{_HOST}):[0-9]{{1,3}}\]:",  # torchrun --role HOST:
    r"\[[A-Za-z_-]{1,40}[0-9]{1,3}\]:",  # torchrun --tee
    r"\((?:[^\n]{0,200}? )??pid=[0-9]{1,9}(?:, ip=(?P<address>[0-9a-f.:]{3,45}))?\) ?",  # Ray, SkyPilot
    r"\[pod/(?P<pod>[^/\]\s]{1,253})/[^\]\s]{1,253}\] ?",  # kubectl logs --prefix
    r"(?:[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]{8,18}(?:Z|[-+][0-9]{2}:?[0-9]{2})?)(?: std(?:out|err) [FP])?(?: |$)",
    r"\[[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9:.,]{8,18}\] ",
    r"(?:DEBUG|INFO|WARNING|ERROR) [0-9]{2}-[0-9]{2} [0-9:.]{8,15} \[?[\w./]{1,99}:[0-9]+\] ",  # vLLM
    rf"(?P<shell>{_HOST}): (?=[\[#]|\S+:[0-9]+:[0-9]+ \[)",  # pdsh, as DeepSpeed starts it, and clush
)
_PREFIX = re.compile(" ?(?:" + "|".join(_FORMS) + ")")


class Line(NamedTuple):
    """A line's own text, and what its prefixes say of who wrote it."""

    text: str
    host: str | None = None
    rank: int | None = None
    address: str | None = None


def split_line(line: str) -> Line:
    line = _COLOUR.sub("", line) if "\x1b" in line else line
    said: dict[str, str] = {}
    start = 0
    while match := _PREFIX.match(line, start):
        said.update((key, value) for key, value in match.groupdict().items() if value)
        start = match.end()
    host = said.get("role") or said.get("mpi_host") or said.get("shell") or said.get("pod")
    rank = said.get("rank") or said.get("mpi_rank")
    return Line(line[start:], host, int(rank) if rank else None, said.get("address"))


def plain_lines(text: str) -> list[str]:
    """Without the terminal's colours, and without prefixes."""
    return [split_line(line).text for line in text.split("\n")]
