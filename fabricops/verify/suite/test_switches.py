"""Every Ethernet switch, over a login of its own, runs the intended QoS and would keep it through a reboot."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import pytest

from fabricops.model.evidence import Unreadable
from fabricops.model.inventory import Inventory
from fabricops.model.sections.switch import Switch
from fabricops.model.site import Site
from fabricops.switches.changing import described
from fabricops.switches.platform import platform_named
from fabricops.switches.qos.desired import desired_of, differences
from fabricops.switches.reading import SwitchState
from fabricops.switches.recording import state_now
from fabricops.verify.verdicts import confirm

pytestmark = [pytest.mark.area("switch-qos"), pytest.mark.check("switch.qos")]


@pytest.fixture(scope="session")
def live_state(site: Site, site_inventory: Inventory, command_timeout_s: float) -> Callable[[str], SwitchState | str]:
    """A switch's state, or why it could not be read."""

    @cache
    def read(name: str) -> SwitchState | str:
        from fabricops.collect.switches import on_switches  # Netmiko is slow to import

        platform = platform_named(str(site.switches[name].platform))
        states, errors = on_switches(
            site_inventory, {name: platform}, lambda _, session: state_now(session, platform, name), command_timeout_s
        )
        return states.get(name) or errors[name]

    return read


@pytest.mark.parametrize("which", ["running", "startup"])
def test_qos(site: Site, switch: Switch, live_state: Callable[[str], SwitchState | str], which: str) -> None:
    desired = desired_of(site.fabrics[switch.fabric], switch) if switch.platform else {}
    if not desired:
        pytest.skip("intent asks no QoS of it")
    state = live_state(switch.name)
    if isinstance(state, str):
        raise Unreadable(state)
    if missing := [port for port in desired if port not in state.links]:
        confirm("every cabled port", f"no {', '.join(missing)}", "break out its cage, or correct `port_name`")
    left = differences(getattr(state, which), desired)
    confirm("as intended", described(left) if left else "as intended", "run `fabricops plan --only switch-qos`")
