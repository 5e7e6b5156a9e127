"""The switches of a lab: their state on disk, and their ports as the cables leave them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from fabricops.lab.handle import ROUTED, Lab
from fabricops.lab.programs import LabError
from fabricops.lab.switches.emulator import Emulator, Port, State, emulator_of
from fabricops.lab.switches.frr import WithFrr
from fabricops.system.locks import locked


def document(name: str) -> str:
    return f"switches/{name}"


def emulated(lab: Lab) -> list[str]:
    return sorted(path.stem for path in (lab.private / "switches").glob("*.json"))


@contextmanager
def editing(lab: Lab, name: str) -> Iterator[State]:
    """A switch's state, which its server and other processes take turns at. Healing puts back what a fault edits."""
    with locked(lab.private / "switches" / f"{name}.lock"):
        if lab.undo is not None:
            with lab.edit_document(document(name)) as state:
                yield state
            return
        text = (lab.private / f"{document(name)}.json").read_text()
        state = json.loads(text)
        yield state
        if json.dumps(state) != text:
            lab.save(document(name), state)


def log_in(lab: Lab, state: State) -> Emulator:
    kind = emulator_of(state["platform"])
    kind = type(kind.__name__, (WithFrr, kind), {}) if lab.level == ROUTED else kind
    return kind(state, partial(ports_of, lab, state["name"], state["ports"]))


@contextmanager
def console(lab: Lab, name: str) -> Iterator[Emulator]:
    """A login at the switch's console, which needs no network."""
    with editing(lab, name) as state:
        emulator = log_in(lab, state)
        emulator.tick()
        yield emulator


def type_in(emulator: Emulator, lines: Iterable[str]) -> None:
    """Lines that the switch has to know."""
    for line in lines:
        said = emulator.execute(line)
        if emulator.unknown in said or getattr(emulator, "status", None):
            raise LabError(f"{emulator.name} refused `{line}`: {said}")


def ports_of(lab: Lab, name: str, names: Iterable[str]) -> dict[str, Port]:
    """Faults of ports are in the document `switch-ports`, by `switch:port`, as fields of Port."""
    links, faults, errors = lab.links(), lab.load("switch-ports", {}), lab.load("damage")["counters"]
    ports, peers = {}, dict[str, State]()

    def is_shut(end: str) -> bool:
        device, _, port = end.partition(":")
        state = peers[device] = peers[device] if device in peers else lab.load(document(device), {})
        return bool(state) and emulator_of(state["platform"]).is_shut(state["running"], port)

    for port in names:
        end = f"{name}:{port}"
        link, found = links.get(end), Port()
        if link:
            link = link._replace(up=link.up and not is_shut(end) and not is_shut(link.peer))
            found = Port(link.up, rate_gbps=link.rate_gbps)
            peer, _, peer_port = link.peer.partition(":")
            if link.up and peer in lab.hosts:
                nic = lab.state(peer)["ports"][peer_port]
                found = found._replace(peer=peer, peer_port=nic["mac"], peer_description=nic["netdev"])
            elif link.up:
                far = peers[peer] = peers.get(peer) or lab.load(document(peer), {})
                kind = emulator_of(far["platform"]) if far else Emulator
                heard, description = kind.lldp_words(far.get("ports", ()), peer_port)
                found = found._replace(peer=peer, peer_port=heard, peer_description=description)
        found = found._replace(enabled=not is_shut(end))
        counted = errors.get(end, {})
        counters = {"receive_errors": counted.get("port_rcv_errors", 0), "link_downs": counted.get("link_downed", 0)}
        fault = faults.get(end, {})
        ports[port] = found._replace(**fault | {"counters": counters | fault.get("counters", {})})
    return ports
