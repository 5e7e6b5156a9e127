"""What fabricops needs of a switch's operating system. Each folder in `platforms` has one `PLATFORM`."""

from __future__ import annotations

import copy
import importlib
import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, Protocol

from fabricops.model.errors import FabricopsError
from fabricops.model.evidence import Evidence, Output, Unreadable
from fabricops.model.sections.qos import Qos
from fabricops.model.sections.switch import Switch
from fabricops.switches.qos.hazards import Hazards
from fabricops.switches.state import Link, Marking, Neighbour, PortCounters, PortQos

Tree = dict[str, Any]
"""The part of a configuration that fabricops knows, as nested mappings that JSON can hold."""

OWN_PREFIX = "FABRICOPS"
"""Starts the name of every policy that fabricops makes. It edits and removes no other."""

LABEL_PREFIX = "fabricops-"
"""Starts the name of its sessions, checkpoints and commits."""


class SwitchError(FabricopsError):
    """A switch could not be reached, or refused something."""


class Refusal(SwitchError):
    """A switch refused a command, and the login is still good."""


class Session(Protocol):
    """One login to a switch."""

    def run(self, command: str, question: tuple[str, str] | None = None) -> Output:
        """Send one line. The status is not 0 when the switch refused it. `question` is a pattern and its answer."""


def must(session: Session, command: str) -> str:
    """The reply to a command that has to be accepted."""
    output = session.run(command)
    if output.status != 0:
        said = " ".join(output.stdout.replace("^\n", "").split())
        raise Refusal(f"the switch refused `{command.strip()[:200]}`: {said[:300]}")
    return output.stdout


class Edit(NamedTuple):
    """Ports that are to be alike, and the settings in which they all depart from intent.

    The settings are among `trust`, `priority`, `queue`, `pfc`, `ecn`, `cnp`, `scheduling`, `watchdog` and
    `cable-length`. `marking` is in the platform's unit, and None without ECN; `cable_length_m` is None where it is
    not asked for.
    """

    ports: Sequence[str]
    qos: Qos
    marking: Marking | None
    cable_length_m: int | None
    settings: Collection[str]


class Objection(NamedTuple):
    """What is wrong with a `qos` block. `key` is below `qos`, with dots."""

    key: str
    message: str
    suggestion: str
    only_warns: bool = False


class Memory(Protocol):
    """JSON values about one switch that outlast the process."""

    def note(self, key: str, value: Any) -> None: ...

    def recall(self, key: str, *, ever: bool = False) -> Any:
        """This run's note, or None; with `ever`, the latest of any run."""


class Transaction(ABC):
    """One change of one switch. Its steps may come from different logins, and each may be repeated."""

    timed = False
    """Whether the switch by itself takes back a change that is not confirmed. If not, `label` names a checkpoint."""

    def __init__(self, session: Session, label: str, memory: Memory) -> None:
        self.session = session
        self.label = label
        self.memory = memory

    @abstractmethod
    def obstacle(self) -> str | None:
        """Someone else's unfinished change, in words."""

    @abstractmethod
    def start(self, commands: Sequence[str], timer_s: int) -> None:
        """Make the commands take effect, so that `abort` can still take them back."""

    @abstractmethod
    def confirm(self) -> None:
        """Stop the timer if it still runs, or delete the checkpoint if it is still there."""

    @abstractmethod
    def abort(self) -> None:
        """Take back whatever `start` did, however far it got. Does nothing once confirmed or run out.

        Without a timer it may leave the work to the reverse commands that follow.
        """

    @abstractmethod
    def save(self) -> None:
        """Make the running configuration that of the next boot."""


@dataclass(frozen=True)
class Dialect:
    """How to talk to a platform.

    `refusal` is a pattern that finds an error in a reply; without it the switch has a shell, whose exit statuses
    tell. `noise` matches the lines that come with each prompt. `network_os` are its names in Ansible.
    """

    netmiko_type: str
    network_os: tuple[str, ...]
    running: str
    startup: str | None
    refusal: str | None = None
    needs_enable: bool = False
    noise: str | None = None
    prompt: str | None = None
    """A pattern for the prompt before its `>` or `#`, where Netmiko may take another line for it."""

    def refuses(self, command: str, reply: str) -> bool:
        """A whole configuration may quote anything, as in a banner; a refusal to show it comes at once."""
        whole = command in (self.running, self.startup)
        judged = "\n".join(reply.strip().splitlines()[:3]) if whole else reply
        return bool(self.refusal and re.search(self.refusal, judged, re.M))


@dataclass(frozen=True)
class QosSupport:
    """What a platform's configuration means for QoS, how to edit that, and what it cannot express."""

    meaning: Callable[[Tree], Callable[[str], PortQos]]
    """Gives a function that tells any port's QoS."""
    edit: Callable[[Tree, Edit, Switch], None]
    """Is called again, a few times, with whatever still differs."""
    set_mtu: Callable[[Tree, str], None]
    """Lets a port carry `max_mtu`."""
    unused: Callable[[Tree], list[tuple[str, ...]]]
    """The keys that lead to each policy of ours that nothing refers to."""
    objections: Callable[[Qos], Iterator[Objection]]
    ecn_unit: str = "bytes"
    ecn_step: int = 1
    watchdog_timers: tuple[str, ...] = ("detect_ms", "restore_ms")
    cnp_has_priority: bool = True
    """False where a class that is never paused has only a queue, so that any strict one serves the CNPs."""
    hitless: tuple[str, ...] = ("ecn", "watchdog")
    """The settings that change without dropping a packet, unless mending them takes an `unsettling` line."""
    unsettling: str = "(?!)"
    """A pattern for the commands that may drop packets for a moment."""
    disruptive: tuple[str, ...] = ()
    """The settings whose change takes a port down."""
    hazards: Callable[[Tree], Hazards] = lambda tree: lambda port, flow: ()
    discards_by_queue: bool = True
    """Otherwise they include the lossy classes' drops, and only warn."""
    unsupported: Mapping[str, str] = field(default_factory=dict)
    """The settings that it does not have, each with the reason."""


@dataclass(frozen=True)
class Shutdown:
    """Where a port's Tree says that it is shut down, and the value there that does. Without `up`, none enables it."""

    keys: Callable[[str], tuple[str, ...]]
    down: Any
    up: Any = None

    def holds(self, tree: Tree, port: str) -> bool:
        found: Any = tree
        for key in self.keys(port):
            found = found.get(key) if isinstance(found, dict) else None
        return bool(found == self.down)

    def put(self, tree: Tree, port: str, shut: bool) -> None:
        *way, last = self.keys(port)
        for key in way:
            tree = tree.setdefault(key, {})
        if shut or self.up is not None:
            tree[last] = copy.deepcopy(self.down if shut else self.up)
        else:
            del tree[last]


@dataclass(frozen=True)
class Platform:
    """One operating system. Its readers raise Unreadable, or anything that `understanding` turns into it."""

    name: str
    dialect: Dialect
    # Configuration: text to a Tree and back, without anything that no feature knows, and so without secrets.
    recognises: Callable[[str], bool]
    parse: Callable[[str], Tree]
    unparse: Callable[[Tree], str]
    ports: Callable[[Tree], list[str]]
    qos: QosSupport
    # Changing it: a Tree is edited in place, and the difference of two, either way, becomes commands.
    factory: Callable[[Switch], Tree]
    commands: Callable[[Tree, Tree], list[str]]
    transaction: type[Transaction]
    shutdown: Shutdown
    # State: the commands that show it, the most needed first, and their readers.
    status_commands: Callable[[Sequence[str]], list[str]]
    links: Callable[[Evidence], dict[str, Link]]
    neighbours: Callable[[Evidence], dict[str, list[Neighbour]]]
    counters: Callable[[Evidence, Mapping[str, tuple[int, int]]], dict[str, PortCounters]]
    """Takes the priority and the queue of the job's class at each port."""
    counter_sources: Callable[[str], Mapping[str, str]]
    """For a port, the command behind each counter that a check rests on."""
    max_mtu: int
    """The largest IP packet that it carries."""
    lldp_sends_aliases: bool = False
    """Whether its neighbours hear a port's `Link.alias` in place of its name."""
    supplement: Callable[[Session, Tree], None] = lambda session, tree: None
    """Adds to a tree what its meaning depends on, and the configuration does not hold."""
    checkpoints: Callable[[Evidence], list[str]] | None = None
    """Without a timer: the labels of the checkpoints that are on the switch."""
    read_output: Callable[[str], tuple[str, dict[str, Any]] | None] = lambda text: None
    """For `inspect`: what a reply other than a list of ports or neighbours shows, and its values."""
    suffix: str = "cfg"
    as_file: Callable[[list[str]], str] = "\n".join


def platform_names() -> list[str]:
    folders = importlib.import_module("fabricops.switches.platforms").__path__
    return sorted(module.name for module in pkgutil.iter_modules(folders))


@cache
def platform_named(name: str) -> Platform:
    platform: Platform = importlib.import_module(f"fabricops.switches.platforms.{name}").PLATFORM
    return platform


def platform_for(network_os: str) -> Platform | None:
    """The platform that an `ansible_network_os` stands for."""
    short = network_os.rpartition(".")[2]
    every = map(platform_named, platform_names())
    return next((each for each in every if short == each.name or network_os in each.dialect.network_os), None)


class parsing:
    """Around a reader of a device's output: whatever has the wrong shape is Unreadable.

    It is entered several times for each port, where `contextmanager` would cost more than the reading.
    """

    def __init__(self, what: str) -> None:
        self._what = what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)):
            why = f"{type(error).__name__}: {str(error)[:80]}"
            raise Unreadable(f"{self._what} is not in the expected form ({why})") from None
