"""What a job's logs hold: its errors, and what it says of its hosts, addresses and devices."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from fabricops.diagnose.clock import time_of
from fabricops.diagnose.messages import meaning, ucx_peer
from fabricops.jobs.log_prefixes import Line, split_line

_HOST = r"[A-Za-z0-9][\w.-]{0,252}"
# A line may start in the middle of another, or of a progress bar.
_NCCL = re.compile(rf"(?<![\w.-])(?P<host>{_HOST}):(?P<pid>[0-9]+):[0-9]+ \[(?:-1|[0-9]+)\] (?=.{{0,200}}?NCCL )")
_UCX = re.compile(rf"\[(?P<host>{_HOST}):(?P<pid>[0-9]+) *:[0-9a-z:]+\] ")
_OTHER_HOST = re.compile(rf"slurmstepd-(?P<host>{_HOST}): |srun: error: (?P<node>{_HOST}): task")
_OWN_ADDRESS = re.compile(r"(?:OOB|Bootstrap ?: Using) [^\s:]+:([\w.:%-]+)<")
_USING = re.compile(r"\[[0-9]+\]([\w.-]+):[0-9]+/(?:IB|RoCE)")
_COMMUNICATOR = re.compile(r" rank ([0-9]{1,9}) n[rR]anks ([0-9]{1,9})(?: nNodes ([0-9]{1,9}))?")
_RANK = re.compile(r"\bRank ([0-9]{1,9})(?:\]| is running)")
_NO_GPUDIRECT = re.compile(r"GPU Direct RDMA Disabled for HCA [0-9]+ '([\w.-]+)'")
_TABLE_RANK = re.compile(rf"# +Rank +([0-9]{{1,9}}) .{{0,80}}? on +({_HOST}) device")
_AVERAGE = re.compile(r"# Avg bus bandwidth *: ([0-9]{1,9}(?:\.[0-9]+)?)")
# Of each cause. A job of 100,000 ranks may repeat one error on every rank.
MOST_EVENTS = 10_000
_SHOWN_CHARACTERS = 500


class Event(NamedTuple):
    """One error. `order` is its place among the lines read from `source`; `address` is the writer's own."""

    cause: str
    source: str
    text: str
    order: int = 0
    time: float | None = None
    host: str | None = None
    pid: str | None = None
    ranks: tuple[int, ...] = ()
    address: str | None = None
    device: str | None = None
    port: str | None = None
    peer: str | None = None
    lid: str | None = None
    local_gid: str | None = None
    remote_gid: str | None = None
    gpu: str | None = None
    exception: str | None = None


def plain_address(text: str) -> str:
    """Without a zone, and an IPv4 address without its mapping. A name stays as it is."""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(text.partition("%")[0])
        return str(getattr(address, "ipv4_mapped", None) or address)
    return text


class Log:
    """`notes` are events that are no errors, such as the choice of TCP. `sizes` has each communicator's ranks."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.hosts: set[str] = set()
        self.hosts_at: dict[str, set[str]] = defaultdict(set)
        self.devices: dict[str, tuple[frozenset[str], Event]] = {}
        self.notes: dict[tuple[str, str | None, str | None], Event] = {}
        self.with_gpudirect: set[str] = set()
        self.node_count: int | None = None
        self.started: Event | None = None
        self.average: tuple[float, Event] | None = None
        self.written = 0.0
        self._events: dict[str, dict[Event, Event]] = defaultdict(dict)
        self._size = 0
        self._hosts_of_rank: dict[int, set[str]] = defaultdict(set)
        self._failed_queue: dict[tuple[str | None, str | None], Event] = {}

    @property
    def events(self) -> list[Event]:
        """Each with its host, where the log tells it only elsewhere."""
        return [self._placed(event) for kept in self._events.values() for event in kept.values()]

    @property
    def on_one_host(self) -> bool:
        every_rank = self._size and len(self._hosts_of_rank) == self._size
        return len(self.hosts) < 2 and bool(self.node_count == 1 or every_rank)

    def host_at(self, address: str | None) -> str | None:
        """None also for an address that several hosts have, as a container bridge's is."""
        hosts = self.hosts_at.get(plain_address(address or ""), ())
        return next(iter(hosts)) if len(hosts) == 1 else None

    def _placed(self, event: Event) -> Event:
        if event.host and event.pid and event.host not in self.hosts:  # its name ran into the end of another line
            tails = (event.host[start:] for start in range(len(event.host)))
            return event._replace(host=next((tail for tail in tails if tail in self.hosts), event.host))
        hosts = self._hosts_of_rank.get(event.ranks[0], ()) if len(event.ranks) == 1 else ()
        host = event.host or self.host_at(event.address) or (next(iter(hosts)) if len(hosts) == 1 else None)
        return event._replace(host=host)

    def read(self, lines: Iterable[str], source: str, written: float) -> None:
        self.written = max(self.written, written)
        asked: Line | None = None
        for order, raw in enumerate(lines):
            line = split_line(raw.replace("\N{NO-BREAK SPACE}", " "))
            if asked and line.rank is None:  # what PyTorch quotes after "Last error:" has no prefix of its own
                line = line._replace(rank=asked.rank)
            if "NCCL error" in line.text:
                asked = line
            elif not line.text.startswith(("nccl", "Last error")):
                asked = None
            starts = [match.start() for match in _NCCL.finditer(line.text)] if line.text.count("NCCL ") > 1 else []
            for start, end in zip([0, *starts[1:]], [*starts[1:], None], strict=True):
                self._take(line._replace(text=line.text[start:end]), raw, Event("", source, "", order), written)

    def add(self, event: Event) -> None:
        """Of events that differ only in their time, process and wording, the first is kept."""
        self.counts[event.cause] += 1
        kept = self._events[event.cause]
        if len(kept) < MOST_EVENTS:
            kept.setdefault(_key(event), event)

    def _take(self, line: Line, raw: str, event: Event, written: float) -> None:
        text = line.text
        writer = (_NCCL if "NCCL " in text else _UCX).search(text)
        other = None if writer else _OTHER_HOST.search(text)
        host = writer["host"] if writer else (other["host"] or other["node"]) if other else line.host
        shown = (
            raw if raw.endswith(text) and len(raw) <= _SHOWN_CHARACTERS else text[writer.start() if writer else 0 :]
        ).strip()
        event = event._replace(
            text=shown[:_SHOWN_CHARACTERS], host=host, pid=writer and writer["pid"], address=line.address
        )
        if writer and (writer.re is _UCX or not text[: writer.start()].rpartition(" ")[2]):
            self.hosts.add(writer["host"])
        if "NCCL INFO " in text and "sync " not in text:
            self._take_information(text, event, host or "")
        elif text.startswith("#"):
            self._take_table(text, event)
        elif found := meaning(text):
            cause, named = found
            ranks: tuple[int, ...] = (line.rank,) if line.rank is not None else ()
            if cause == "mismatched-collectives" or not (ranks or "[PG" in text):
                ranks = tuple(sorted({*ranks, *map(int, _RANK.findall(text))}))
            event = event._replace(cause=cause, ranks=ranks, time=time_of(text, written) or time_of(raw, written))
            event = event._replace(**named)  # type: ignore[arg-type]
            self.add(event)
            if writer and writer.re is _UCX:
                self._failed_queue[host, event.pid] = event
        elif (peer := ucx_peer(text)) and (failed := self._failed_queue.pop((host, event.pid), None)):
            self._events[failed.cause].pop(_key(failed), None)
            self.counts[failed.cause] -= 1
            self.add(failed._replace(text=f"{failed.text}\n{event.text}", **peer))  # type: ignore[arg-type]

    def _take_information(self, text: str, event: Event, host: str) -> None:
        if " via NET/" in text:
            if "/GDRDMA" in text:
                self.with_gpudirect.add(host)
        elif match := _COMMUNICATOR.search(text):
            self._take_rank(int(match[1]), int(match[2]), host)
            self.node_count = max(self.node_count or 0, int(match[3])) if match[3] else self.node_count
            self.started = event if "Init COMPLETE" in text else self.started
        elif match := _OWN_ADDRESS.search(text):
            self.hosts_at[plain_address(match[1])].add(host)
            if using := frozenset(_USING.findall(text)):
                self.devices[host] = (using.union(self.devices.get(host, ((),))[0]), event)
        elif match := _NO_GPUDIRECT.search(text):
            self.notes.setdefault(
                ("gpudirect-off", host, match[1]), event._replace(cause="gpudirect-off", device=match[1])
            )
        elif "Using network Socket" in text:
            self.notes.setdefault(("socket-fallback", host, None), event._replace(cause="socket-fallback"))

    def _take_rank(self, rank: int, size: int, host: str) -> None:
        """A rank is counted within its communicator, and the largest is the job's."""
        if size > self._size:
            self._size = size
            self._hosts_of_rank.clear()
        if size == self._size and host:
            self._hosts_of_rank[rank].add(host)

    def _take_table(self, text: str, event: Event) -> None:
        if match := _TABLE_RANK.match(text):
            self.hosts.add(match[2])
        elif match := _AVERAGE.match(text):
            self.average, self.started = (float(match[1]), event), event
        elif text.startswith("# OSU "):
            self.started = event


def _key(event: Event) -> Event:
    return event._replace(text="", order=0, time=None, pid=None)
