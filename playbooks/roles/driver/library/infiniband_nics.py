"""An Ansible module for the node descriptions and IPoIB interfaces of InfiniBand NICs. It needs only Python 3.9."""

from __future__ import annotations

import os
import re

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.driver_host import Host, Refusal, answer
from ansible.module_utils.nic_location import locate_here

DOCUMENTATION = """
module: infiniband_nics
short_description: Set node descriptions, and the mode and MTU of IPoIB interfaces
description:
  - A description that starts with the host's name is left as it is.
options:
  nics: {description: The role's driver_nics., type: list, elements: dict, required: true}
  describe: {description: Set the node descriptions., type: bool, default: false}
  ipoib: {description: The role's driver_ipoib., type: dict, default: {}}
"""

DEVICES = "/sys/class/infiniband"


def put(host: Host, path: str, value: object) -> None:
    if host.text(path).strip() != str(value):
        host.changed = True
        if not host.module.check_mode:
            try:
                with open(path, "w") as stream:
                    stream.write(f"{value}" if path.endswith("node_desc") else f"{value}\n")
            except OSError as error:
                raise Refusal(f"the driver refuses {value} for {path}: {error.strerror}") from None


def converge(host: Host) -> None:
    wanted, name = host.module.params, os.uname().nodename.partition(".")[0]
    for device in sorted({at.device for at in map(locate_here, wanted["nics"]) if at}):
        folder = f"{DEVICES}/{device}"
        if wanted["describe"] and re.split(r"[ .]", host.text(f"{folder}/node_desc").strip())[0] != name:
            put(host, f"{folder}/node_desc", f"{name} {device}")
        for interface in (f"/sys/class/net/{each}" for each in host.names(f"{folder}/device/net")):
            is_child = host.exists(f"{interface}/parent")
            for key in ("mode", "mtu") if host.text(f"{interface}/type").strip() == "32" and not is_child else ():
                if key in wanted["ipoib"]:
                    put(host, f"{interface}/{key}", wanted["ipoib"][key])


def main() -> None:
    arguments = {
        "nics": {"type": "list", "elements": "dict", "required": True},
        "describe": {"type": "bool", "default": False},
        "ipoib": {"type": "dict", "default": {}},
    }
    answer(AnsibleModule(argument_spec=arguments, supports_check_mode=True), converge)


if __name__ == "__main__":
    main()
