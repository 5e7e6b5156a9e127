"""On the routed level, the commands of Cumulus Linux and SONiC that FRR and the kernel answer themselves."""

from __future__ import annotations

import json
import shlex

from fabricops.lab.routed import switch
from fabricops.lab.switches.emulator import Refused, command
from fabricops.lab.switches.shell import Shell


class WithFrr(Shell):
    """Goes before a platform's emulator. It only shows: BGP follows the emulator's own configuration."""

    @command(r"(vtysh -c 'show [\w ./:]+'|ip(?: -[46]| -j(?:son)?)* route(?: show[\w ./:]*)?)")
    def show_routing(self, line: str) -> str:
        output = switch.run(self.state["lab"], self.name, shlex.split(line))
        if output.status != 0:
            raise Refused((output.stderr or output.stdout).strip(), output.status)
        return output.stdout

    def dispatch(self, line: str) -> str:
        said = super().dispatch(line)
        if line != "show runningconfiguration all":
            return said
        return json.dumps(json.loads(said) | {"bgpraw": self.show_routing("vtysh -c 'show running'")}, indent=4)
