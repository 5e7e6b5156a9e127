"""Collection through gateways, on ClusterShell's tree: they take over the cost of the SSH connections.

ClusterShell moves a gateway's hosts elsewhere only if it fails before their commands are sent, and without their
standard input. So hosts are shared out here, and those that a gateway left unanswered go round again.
"""

from __future__ import annotations

import logging
import os
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ClusterShell.Event import EventHandler
from ClusterShell.NodeSet import NodeSet
from ClusterShell.Task import task_self
from ClusterShell.Topology import TopologyGraph
from ClusterShell.Worker.Exec import ExecClient, ExecWorker
from ClusterShell.Worker.Tree import TreeWorker

from fabricops.collect.clustershell import overriding
from fabricops.collect.ssh import FANOUT, NO_ANSWER, python_argv, python_of
from fabricops.model.evidence import Output
from fabricops.model.inventory import Connection
from fabricops.model.limits import DEVICE_OUTPUT_BYTES
from fabricops.system.ssh import host_argv

# A channel's command lists its hosts, and Linux takes at most 128 KiB in one argument.
_HOSTS_PER_CHANNEL = 512
_GATEWAY_GRACE_S = 15


class Batch(NamedTuple):
    """Hosts that get the same standard input, and the gateways that may serve them."""

    hosts: Sequence[str]
    gateways: Sequence[str]
    stdin: bytes


class _Channel(NamedTuple):
    gateway: str
    hosts: Sequence[str]
    stdin: bytes


def run_through_gateways(
    batches: Sequence[Batch],
    connections: Mapping[str, Connection],
    timeout_s: float,
    done: Callable[[str, Output], None],
    say: Callable[[str], None],
) -> None:
    """Run each host's Python on its batch's input. `done` hears of a host once, or never if no gateway is left."""
    answered: set[str] = set()
    lost: set[str] = set()

    def answer(host: str, output: Output) -> None:
        answered.add(host)
        done(host, output)

    while channels := _share_out(batches, answered, lost):
        complaints = _run_round(channels, connections, timeout_s, answer)
        for gateway in {channel.gateway for channel in channels if not answered.issuperset(channel.hosts)}:
            lost.add(gateway)
            why = complaints.get(gateway, "it stopped answering")
            say(f"warning: the gateway {gateway} failed, and its hosts are read another way: {why}")


def _share_out(batches: Sequence[Batch], answered: set[str], lost: set[str]) -> list[_Channel]:
    channels = []
    for batch in batches:
        waiting = [host for host in batch.hosts if host not in answered]
        alive = [gateway for gateway in batch.gateways if gateway not in lost]
        for index, gateway in enumerate(alive):
            share = waiting[index :: len(alive)]
            for start in range(0, len(share), _HOSTS_PER_CHANNEL):
                channels.append(_Channel(gateway, share[start : start + _HOSTS_PER_CHANNEL], batch.stdin))
    return channels


def _command(hosts: Mapping[str, Connection], timeout_s: float) -> str:
    """What a gateway runs for each host, with its label for %h. Keys and SSH arguments are the gateway's own."""
    cases = []
    for label, connection in hosts.items():
        own = connection._replace(key_file=None, ssh_args=(), ssh="ssh")
        cases.append(f"{label}) exec {shlex.join(host_argv(own, python_argv(own), timeout_s))};;".replace("%", "%%"))
    return f"case %h in {' '.join(cases)} esac"


def _run_round(
    channels: Sequence[_Channel],
    connections: Mapping[str, Connection],
    timeout_s: float,
    answer: Callable[[str, Output], None],
) -> dict[str, str]:
    """Returns the last complaint of each gateway. The tree knows channels and hosts by labels: g1, n1, n2..."""
    by_label = {f"g{number}": channel for number, channel in enumerate(channels, 1)}
    hosts = (host for channel in channels for host in channel.hosts)
    labels = {host: f"n{number}" for number, host in enumerate(hosts, 1)}
    listener = _Listener({label: host for host, label in labels.items()}, answer, timeout_s)

    @overriding
    class Client(ExecClient):  # type: ignore[misc]
        def _build_cmd(self) -> tuple[list[str], None]:
            gateway = connections[by_label[str(self.key)].gateway]._replace(become=False)
            python = python_of(gateway)
            return host_argv(gateway, [*python, "-m", "ClusterShell.Gateway", "-Bu"], timeout_s), None

    class ChannelWorker(ExecWorker):  # type: ignore[misc]
        SHELL_CLASS = Client

    @overriding
    class Worker(TreeWorker):  # type: ignore[misc]
        def _relaunch(self, previous_gateway: str) -> None:
            """Left to the next round."""

    graph = TopologyGraph()
    graph.add_route(NodeSet("controller"), NodeSet.fromlist(by_label))
    targets = {label: NodeSet.fromlist(labels[host] for host in each.hosts) for label, each in by_label.items()}
    for label, nodes in targets.items():
        graph.add_route(NodeSet(label), nodes)
    logging.getLogger("ClusterShell").addHandler(logging.NullHandler())
    task = task_self()
    task.topology = graph.to_tree("controller")
    task.set_info("fanout", FANOUT)
    task.set_default("distant_worker", ChannelWorker)
    task.set_default("stdout_msgtree", False)
    task.set_default("stderr_msgtree", False)
    for label, channel in by_label.items():
        command = _command({labels[host]: connections[host] for host in channel.hosts}, timeout_s)
        worker = Worker(targets[label], listener, timeout_s, command=command, stderr=True, remote=False)
        task.schedule(worker)
        worker.write(channel.stdin)
        worker.set_write_eof()
    task.timer(1, listener, interval=1, autoclose=True)
    try:
        task.resume()
    except _Silence:
        pass
    finally:
        task.abort(kill=True)
    said = {each.gateway: listener.received[label, "stderr"] for label, each in by_label.items()}
    return {gateway: lines[-1].decode("utf-8", "replace") for gateway, lines in said.items() if lines}


class _Silence(Exception):
    """No gateway has sent anything for longer than any host may take."""


class _Listener(EventHandler):  # type: ignore[misc]
    def __init__(self, hosts: Mapping[str, str], answer: Callable[[str, Output], None], timeout_s: float) -> None:
        super().__init__()
        self.received: dict[tuple[str, str], list[bytes]] = defaultdict(list)
        self._waiting = dict(hosts)
        self._sizes: dict[str, int] = defaultdict(int)
        self._answer = answer
        self._timeout_s = timeout_s
        self._heard = time.monotonic()

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        self._sizes[str(node)] += len(msg) + 1
        if msg and self._sizes[str(node)] <= DEVICE_OUTPUT_BYTES:
            self.received[str(node), sname].append(msg)

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self._heard = time.monotonic()
        if rc != os.EX_PROTOCOL and node in self._waiting:  # that status is how ClusterShell tells of a lost gateway
            streams = (b"\n".join(self.received.pop((node, name), [])) for name in ("stdout", "stderr"))
            self._answer(self._waiting.pop(node), Output(rc, *(data.decode("utf-8", "replace") for data in streams)))

    def ev_close(self, worker: Any, timedout: bool) -> None:
        for node in map(str, list(worker.iter_keys_timeout())):
            if node in self._waiting:
                self._answer(self._waiting.pop(node), Output(NO_ANSWER, "", f"no answer within {self._timeout_s:g} s"))

    def ev_timer(self, timer: Any) -> None:
        if time.monotonic() - self._heard > self._timeout_s + _GATEWAY_GRACE_S:
            raise _Silence
