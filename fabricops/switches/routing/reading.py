"""From a snapshot to the routing of one switch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from fabricops.hosts.ip.parse import parse_prefix
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.switches.platform import parsing
from fabricops.switches.reading import Configuration, switch_state
from fabricops.switches.routing.recording import ASKED, RELOAD, ROUTES, SESSIONS
from fabricops.switches.routing.state import Setup, is_address
from fabricops.switches.routing.support import support_of


def setup_of(configuration: Configuration) -> Setup:
    with parsing("the configuration"):
        return support_of(configuration.platform).setup(configuration.tree)


class Router:
    """Build it through `facts.memo`. It raises Unreadable or Inapplicable where the configuration is not known."""

    def __init__(self, facts: Facts, name: str) -> None:
        self.name = name
        self.state = switch_state(facts, name)
        self.support = support_of(self.state.platform)
        self._notes = self.state.evidence.record.get("notes", {})
        if ASKED not in self._notes and not self.state.evidence.from_files:
            raise Inapplicable("this snapshot holds nothing of routing")
        self.setup = setup_of(self.state.running)

    @property
    def asked(self) -> Sequence[str]:
        """The prefixes within which its routes were read."""
        return list(self._notes.get(ASKED, {}).get("value", ()))

    @property
    def awaits_reload(self) -> bool:
        return RELOAD in self._notes and bool(self._note(RELOAD, ""))

    def sessions_on(self, port: str) -> Sequence[str]:
        """The states of the sessions on a port's link."""
        return self._sessions.get(port, ())

    def routes(self, vrf: str) -> list[tuple[Sequence[str], Sequence[str]]]:
        """Each set of next hops in the forwarding table, with its destinations."""
        groups = self._note(ROUTES.format(vrf), "no routes were asked for: the NICs need a `subnet` or `addresses`")
        with parsing("the list of routes"):
            return [(hops if self.setup.installs_all else hops[:1], destinations) for hops, destinations in groups]

    def is_down(self, port: str) -> bool:
        """Whether the port is known to have no link."""
        return port in self._down

    @cached_property
    def _down(self) -> set[str]:
        with suppress(Unreadable, Inapplicable):
            return {port for port, link in self.state.links.items() if not link.up}
        return set()

    @cached_property
    def _sessions(self) -> Mapping[str, list[str]]:
        found: dict[str, list[str]] = {}
        with parsing("the list of BGP sessions"):
            for name, state in self._note(SESSIONS, "its sessions were not read").items():
                if not (is_address(name) and parse_prefix(name).link_local and ":" in name):
                    for port in self.setup.ports_of(name):
                        found.setdefault(port, []).append(state.lower())
        return found

    def _note(self, key: str, unasked: str) -> Any:
        if key not in self._notes and not self.state.evidence.from_files:
            raise Inapplicable(unasked)
        value = self.state.evidence.note(key)
        if isinstance(value, str):
            raise Inapplicable(value)
        return value


def known_router(facts: Facts, name: str) -> Router | None:
    """None for a switch that was not read, or whose configuration is another check's finding."""
    with suppress(Unreadable, Inapplicable):
        return facts.memo(Router, name)
    return None
