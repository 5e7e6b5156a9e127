"""An Ansible module for the kernel modules that a host loads at boot, and their options. It needs only Python 3.9."""

from __future__ import annotations

import re

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.driver_host import Host, Refusal, answer

DOCUMENTATION = """
module: kernel_modules
short_description: List kernel modules for every boot, set their options, and load them
description:
  - No module is ever unloaded, so one that is loaded gets a new option at the next boot.
options:
  modules: {description: The role's driver_modules., type: dict, required: true}
  load: {description: The modules to load now., type: list, elements: str, default: []}
  in_image: {description: The role's driver_in_image., type: bool, default: false}
"""

OPTIONS, LIST = "/etc/modprobe.d/zz-fabricops.conf", "/etc/modules-load.d/fabricops.conf"


def as_file(lines: list[str]) -> str | None:
    return "".join(f"{line}\n" for line in ("# Managed by fabricops.", *lines)) if lines else None


def converge(host: Host) -> None:
    modules = host.module.params["modules"]
    lines = []
    for name, options in sorted(modules.items()):
        words = [f"{key}={value}" for key, value in sorted((options or {}).items())]
        if not re.fullmatch(r"\w[\w-]*", name) or not all(re.fullmatch(r"\w+=[\w.,:;=/+-]+", word) for word in words):
            raise Refusal(f"the module {name!r} or one of its options has a character that is not allowed")
        lines += [f"options {name} {' '.join(words)}"] if words else []
    if host.text(OPTIONS) != (as_file(lines) or ""):
        host.owe("initramfs")
        host.write(OPTIONS, as_file(lines))
    host.write(LIST, as_file(sorted(modules)))
    host.settle("initramfs", host.rebuild_initramfs)
    for name in host.module.params["load"]:
        if not host.exists(f"/sys/module/{name.replace('-', '_')}"):
            host.changed = True
            if not host.module.check_mode:
                host.run("modprobe", "--", name)


def main() -> None:
    arguments = {
        "modules": {"type": "dict", "required": True},
        "load": {"type": "list", "elements": "str", "default": []},
        "in_image": {"type": "bool", "default": False},
    }
    answer(AnsibleModule(argument_spec=arguments, supports_check_mode=True), converge)


if __name__ == "__main__":
    main()
