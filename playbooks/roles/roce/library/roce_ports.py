"""An Ansible module that installs the program for RoCE ports, and runs it. It needs only Python 3.9."""

from __future__ import annotations

import io
import json
import os
import sys
import zipfile

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: roce_ports
short_description: Install the program that sets RoCE ports, and set them now
description:
  - In check mode the program runs from a temporary folder, and only says what it would change.
options:
  path: {description: Where the program is installed., type: path, required: true}
  sources: {description: The text of each of its modules by the name of its file., type: dict, required: true}
  now: {description: The role's roce_now., type: dict, required: true}
  kept: {description: The role's roce_nics., type: dict, required: true}
  interrupt: {description: The role's roce_interrupt., type: bool, default: false}
  resident: {description: The role's roce_resident_programs., type: list, elements: str, default: []}
"""
MAIN = "fabricops_roce.py"


def packed(sources: dict[str, str]) -> bytes:
    """One file that this host's Python runs. Its bytes depend on nothing else."""
    files = {}
    for name, text in sources.items():
        *packages, module = ["__main__"] if name == MAIN else name.split(".")
        files |= {"/".join([*packages[:depth], "__init__.py"]): "" for depth in range(1, len(packages) + 1)}
        files["/".join([*packages, f"{module}.py"])] = f"{text}\n"
    archive = io.BytesIO()
    archive.write(f"#!{sys.executable} -I\n".encode())
    with zipfile.ZipFile(archive, "a") as written:
        for name in sorted(files):
            written.writestr(zipfile.ZipInfo(name), files[name])
    return archive.getvalue()


def is_installed(path: str, program: bytes) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read() == program and os.access(path, os.X_OK)
    except FileNotFoundError:
        return False


def main() -> None:
    arguments = {name: {"type": "dict", "required": True} for name in ("sources", "now", "kept")}
    arguments |= {"path": {"type": "path", "required": True}, "interrupt": {"type": "bool", "default": False}}
    arguments["resident"] = {"type": "list", "elements": "str", "default": []}
    module = AnsibleModule(argument_spec=arguments, supports_check_mode=True, no_log=True)
    asked, program = module.params, packed(module.params.pop("sources"))
    files = {name: json.dumps({"version": 1, "nics": asked[name]}).encode() for name in ("now", "kept")}
    for name, content in {**files, "program": program}.items():
        with open(f"{module.tmpdir}/{name}", "wb") as stream:
            stream.write(content)
    argv = [sys.executable, "-I", f"{module.tmpdir}/program", "--whole", *["--check"] * module.check_mode]
    argv += ["--settings", f"{module.tmpdir}/now", "--kept", f"{module.tmpdir}/kept"]
    sparing = ["--spare-jobs", "--resident", *asked["resident"]]
    status, stdout, stderr = module.run_command(argv + ([] if asked["interrupt"] else sparing))
    changed = ": changed" in stdout
    if status:
        module.fail_json(msg=stderr.strip(), changed=changed, ports=stdout.splitlines())
    if not is_installed(asked["path"], program):
        changed = True
        if not module.check_mode:
            module.atomic_move(f"{module.tmpdir}/program", asked["path"])
            os.chmod(asked["path"], 0o755)
    module.exit_json(changed=changed, ports=stdout.splitlines())


if __name__ == "__main__":
    main()
