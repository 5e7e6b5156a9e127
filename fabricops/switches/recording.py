"""Reading one switch into a snapshot's record."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from fabricops.model.evidence import Evidence, Unreadable
from fabricops.switches.platform import Platform, Session, SwitchError, Tree, must, parsing
from fabricops.switches.readers import NO_TIME
from fabricops.switches.reading import Configuration, SwitchState


def record_switch(
    session: Session,
    platform: Platform,
    ports: Sequence[str] = (),
    has_time: Callable[[], bool] = lambda: True,
    more: Callable[[dict[str, Any]], None] = lambda record: None,
) -> dict[str, Any]:
    """Of a configuration only the known lines are kept, and `more` may then add to the record.

    Commands about single ports come last, and are sent while `has_time`.
    """
    commands: dict[str, Any] = {}
    record = {"time": time.time(), "commands": commands}
    for command in filter(None, (platform.dialect.running, platform.dialect.startup)):
        output = session.run(command)
        try:
            if output.status != 0:
                refusal = [line for line in output.stdout.splitlines() if line.strip()]
                raise Unreadable(f"it was refused: {refusal[-1][:200]}" if 0 < len(refusal) < 4 else "it failed")
            with parsing("the reply"):
                commands[command] = [0, platform.unparse(_tree(session, platform, output.stdout)), ""]
        except Unreadable as error:
            commands[command] = {"error": str(error)}
    more(record)
    needed = platform.status_commands(())
    for command in dict.fromkeys([*needed, *platform.status_commands(ports)]):
        commands[command] = list(session.run(command)) if command in needed or has_time() else {"error": NO_TIME}
    for command in [command for command, answer in commands.items() if isinstance(answer, list) and answer[0]]:
        if has_time():  # a busy switch may refuse a command once
            commands[command] = list(session.run(command))
    return record


def _tree(session: Session, platform: Platform, text: str) -> Tree:
    tree = platform.parse(text)
    platform.supplement(session, tree)
    return tree


def state_now(session: Session, platform: Platform, name: str) -> SwitchState:
    return SwitchState(platform, Evidence(name, record_switch(session, platform)))


def configuration_now(session: Session, platform: Platform, *, startup: bool = False) -> Configuration:
    dialect = platform.dialect
    try:
        text = must(session, (startup and dialect.startup) or dialect.running)
        with parsing("the configuration"):
            return Configuration(platform, _tree(session, platform, text))
    except Unreadable as error:
        raise SwitchError(str(error)) from None
