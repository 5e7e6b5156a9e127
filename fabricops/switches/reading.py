"""From a snapshot to the state of one switch. Each part is parsed once, and only when it is asked for."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.qos import Qos
from fabricops.switches.platform import LABEL_PREFIX, Platform, Tree, parsing, platform_named
from fabricops.switches.qos.hazards import Flow, Hazard, Hazards
from fabricops.switches.readers import failure
from fabricops.switches.state import Link, Neighbour, PortCounters, PortQos

T = TypeVar("T")


class Configuration:
    """A running or a startup configuration."""

    def __init__(self, platform: Platform, tree: Tree) -> None:
        self.platform = platform
        self.tree = tree
        with parsing("the configuration"):
            self._meaning = platform.qos.meaning(tree)
        self._ports: dict[str, PortQos] = {}

    @classmethod
    def of(cls, platform: Platform, text: str) -> Configuration:
        with parsing("the configuration"):
            return cls(platform, platform.parse(text))

    def port(self, name: str) -> PortQos:
        """Raises Unreadable where it cannot tell, as for a port that the switch does not have."""
        port = self.apparent(name)
        if port.doubt:
            raise Unreadable(f"{name}: {port.doubt}")
        return port

    def hazards(self, port: str, flow: Flow) -> list[Hazard]:
        with parsing(f"the configuration of {port}"):
            return list(self._hazards(port, flow))

    @cached_property
    def _hazards(self) -> Hazards:
        return self.platform.qos.hazards(self.tree)

    def apparent(self, name: str) -> PortQos:
        """As `port`, whatever its doubt."""
        if name not in self._ports:
            with parsing(f"the configuration of {name}"):
                self._ports[name] = self._meaning(name)
        return self._ports[name]


class SwitchState:
    """Everything that was read from one switch. Every member may raise Unreadable or Inapplicable."""

    def __init__(self, platform: Platform, evidence: Evidence) -> None:
        self.platform = platform
        self.evidence = evidence
        self._parsed: dict[str, Any] = {}

    @property
    def running(self) -> Configuration:
        return self._once("the running configuration", lambda: Configuration.of(self.platform, self._text(False)))

    @property
    def startup(self) -> Configuration:
        """What the switch would run after a reboot. A saved configuration stands for both."""
        if self.evidence.from_files or self.platform.dialect.startup is None or self._text(True) == self._text(False):
            return self.running
        return self._once("the startup configuration", lambda: Configuration.of(self.platform, self._text(True)))

    @property
    def links(self) -> Mapping[str, Link]:
        return self._once("the list of ports", lambda: self.platform.links(self.evidence))

    @property
    def neighbours(self) -> Mapping[str, list[Neighbour]]:
        """By port; a port that has heard no LLDP is left out."""
        return self._once("the LLDP table", lambda: self.platform.neighbours(self.evidence))

    @property
    def checkpoints(self) -> list[str]:
        """Those of fabricops, each of which marks a change that was cut short."""
        read = self.platform.checkpoints
        labels = self._once("the list of checkpoints", lambda: read(self.evidence)) if read else []
        return [label for label in labels if re.fullmatch(rf"{LABEL_PREFIX}\w+", label)]

    def counters(self, ports: list[str], qos: Qos | None) -> Mapping[str, PortCounters]:
        """The counters of the class that `qos` describes; a port that was not read is left out."""
        priority = qos.priority if qos else 0
        classes = {}
        for port in ports:
            if port in self.links:
                classes[port] = priority, self.running.apparent(port).by_dscp[qos.dscp if qos else 0].queue
        with parsing("a table of counters"):
            return self.platform.counters(self.evidence, classes)

    def why_unread(self, port: str, counter: str, *, needed: bool = False) -> str | None:
        """For a counter that is missing: the read that failed, or None where the switch has none to give."""
        command = self.platform.counter_sources(port).get(counter)
        return failure(self.evidence, command, needed=needed) if command else None

    def _text(self, startup: bool) -> str:
        dialect = self.platform.dialect
        return self.evidence.stdout([(startup and dialect.startup) or dialect.running])

    def _once(self, what: str, parse: Callable[[], T]) -> T:
        if what not in self._parsed:
            try:
                with parsing(what):
                    self._parsed[what] = parse()
            except (Unreadable, Inapplicable) as error:
                self._parsed[what] = error.with_traceback(None)
        found: T = self._parsed[what]
        if isinstance(found, (Unreadable, Inapplicable)):
            raise type(found)(*found.args)
        return found


def switch_state(facts: Facts, name: str) -> SwitchState:
    """Raises Unreadable for a switch that did not answer, and Inapplicable for one that has no platform."""
    return facts.memo(_switch_state, name)


def _switch_state(facts: Facts, name: str) -> SwitchState:
    platform = facts.site.switches[name].platform
    if platform is None:
        raise Inapplicable(f"intent gives {name} no `platform`, so it is not read")
    evidence = facts.snapshot.evidence(name)
    if evidence.error and evidence.from_files:
        raise Inapplicable(f"the files have no configuration of {name}")
    if evidence.error:
        raise Unreadable(f"{name} was not read: {evidence.error}")
    return SwitchState(platform_named(platform), evidence)
