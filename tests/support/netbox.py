"""Real NetBox on loopback. Its PostgreSQL and Redis listen on sockets in a private folder."""

import json
import os
import secrets
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import requests

from fabricops.lab.programs import wait_for
from tests.support.sites import REPOSITORY
from tests.support.tools import require

_NOT_ROOT = ["unshare", "--map-user=65534", "--map-group=65534"]  # PostgreSQL refuses to run as root
_OURS = ["setpriv", "--pdeathsig", "TERM"]


@contextmanager
def running_netbox():
    """The programs are those beside `netbox`, as .ci/run installs them."""
    tools = Path(require("netbox")).resolve().parent
    with tempfile.TemporaryDirectory(prefix="netbox-") as scratch, ExitStack() as stack:
        folder = Path(scratch)
        log = stack.enter_context((folder / "log").open("w"))

        def start(*words, ready, **options):
            process = subprocess.Popen(list(map(str, words)), cwd=folder, stdout=log, stderr=log, **options)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            wait_for(f"{words} to start", lambda: process.poll() is not None or ready(), 600)
            assert process.poll() is None, (folder / "log").read_text()

        initdb = [*_NOT_ROOT, tools / "initdb", "-NU", "netbox", "-Atrust", "-EUTF8", "--no-locale", folder / "data"]
        subprocess.run(initdb, check=True, stdout=log)
        asking = [tools / "pg_isready", "-qh", folder, "-U", "netbox", "-d", "postgres"]
        postgres = [tools / "postgres", "-FD", "data", "-k", folder, "-h", "", "-c", "jit=off"]
        start(*_NOT_ROOT, *_OURS, *postgres, ready=lambda: subprocess.run(asking).returncode == 0)
        redis = [tools / "redis-server", "--port", 0, "--unixsocket", folder / "redis", "--save", ""]
        start(*_OURS, *redis, ready=(folder / "redis").exists)
        (folder / "conf").mkdir()
        (folder / "conf/configuration.py").write_text("".join(f"{k} = {v!r}\n" for k, v in _settings(folder).items()))
        with socket.create_server(("127.0.0.1", 0)) as listening:
            serve = [tools / "python", "-P", REPOSITORY / "tests/netbox/serve.py", listening.fileno()]
            env = {"PATH": os.environ["PATH"], "NETBOX_ROOT": scratch, "DJANGO_SETTINGS_MODULE": "netbox.settings"}
            start(*_OURS, *serve, ready=(folder / "access.log").exists, env=env, pass_fds=[listening.fileno()])
            address = f"http://127.0.0.1:{listening.getsockname()[1]}"
        yield NetBox(address, folder)


def _settings(folder):
    return {
        "ALLOWED_HOSTS": ["127.0.0.1"],
        "DATABASES": {"default": {"NAME": "postgres", "USER": "netbox", "HOST": str(folder)}},
        "REDIS": {use: {"URL": f"unix://{folder}/redis?db={n}"} for n, use in enumerate(("tasks", "caching"))},
        "SECRET_KEY": secrets.token_hex(32),
        "API_TOKEN_PEPPERS": {1: secrets.token_hex(32)},
        "ISOLATED_DEPLOYMENT": True,
        "CENSUS_REPORTING_ENABLED": False,
        "COPILOT_ENABLED": False,
    }


class NetBox:
    """`api` is the administrator's. `env` gives fabricops a token that can only view."""

    def __init__(self, address, folder):
        import pynetbox

        self.address, self._log = address, folder / "access.log"
        self.tokens = json.loads((folder / "tokens.json").read_text())
        self.env = {"NETBOX_TOKEN": self.tokens["reader"]}
        self.api = pynetbox.api(address, token=self.tokens["admin"])
        self.named = cache(self._named)

    def _named(self, endpoint, name, **more):
        return getattr(self.api.dcim, endpoint).create(name=name, slug=name.lower(), **more).id

    @contextmanager
    def requests(self):
        """Gives a list, which afterwards has the method and path of each request that was made in the block."""

        def logged():
            requests.get(f"{self.address}/api/", timeout=300)  # the one worker has then logged those before it
            return [line for line in self._log.read_text().splitlines() if line != "GET /api/"]

        before, made = len(logged()), []
        yield made
        made += logged()[before:]

    def export(self, site):
        """The bytes that Export, All Data gives in the list of a site's cables."""
        with requests.Session() as browser:
            browser.get(f"{self.address}/login/")
            login = {"username": "admin", "password": self.tokens["password"]}
            browser.post(f"{self.address}/login/", login | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
            reply = browser.get(f"{self.address}/dcim/cables/?site={site}&export")
        assert "csv" in reply.headers["content-type"]
        return reply.content


class Entered:
    """One of NetBox's sites, entered through its API as an administrator would."""

    def __init__(self, netbox, name):
        self._netbox, self._dcim = netbox, netbox.api.dcim
        self.url = f"{netbox.address}/dcim/devices/?site={name}"
        self._site = netbox.named("sites", name)
        self._type = netbox.named("device_types", name, model=name, manufacturer=netbox.named("manufacturers", "any"))
        self.devices, self.ports = {}, {}

    def device(self, name, role, ports=(), kind=None, *, platform=None, rack=None, **more):
        named = self._netbox.named
        more |= {"platform": named("platforms", platform)} if platform else {}
        more |= {"rack": named("racks", rack[0], site=self._site), "position": rack[1], "face": "front"} if rack else {}
        role = named("device_roles", role)
        self.devices[name] = self._dcim.devices.create(
            name=name, role=role, site=self._site, device_type=self._type, **more
        )
        self.interfaces(name, ports, kind)

    def interfaces(self, device, names, kind, **more):
        wanted = [{"device": self.devices[device].id, "name": name, "type": kind, **more} for name in names]
        for made in self._dcim.interfaces.create(wanted) if wanted else ():
            self.ports[f"{device}:{made.name}"] = ("dcim.interface", made.id)

    def panel(self, name, fronts, rears):
        """Its front ports are shared equally among its rear ports."""
        self.device(name, "patch-panel")
        common, each = {"device": self.devices[name].id, "type": "mpo"}, fronts // rears
        for rear in range(rears):
            made = self._dcim.rear_ports.create(name=f"Rear {rear + 1}", positions=each, **common)
            self.ports[f"{name}:{made.name}"] = ("dcim.rearport", made.id)
            for at in range(each):
                mapping = [{"position": 1, "rear_port": made.id, "rear_port_position": at + 1}]
                front = self._dcim.front_ports.create(
                    name=f"Front {rear * each + at + 1}", rear_ports=mapping, **common
                )
                self.ports[f"{name}:{front.name}"] = ("dcim.frontport", front.id)

    def ends(self, ports):
        """Ports that are separated by commas, as the API takes them."""
        return [dict(zip(("object_type", "object_id"), self.ports[port], strict=True)) for port in ports.split(",")]

    def cable(self, a, b, **more):
        return self._dcim.cables.create(a_terminations=self.ends(a), b_terminations=self.ends(b), **more)

    def address(self, port, address):
        kind, key = self.ports[port]
        self._netbox.api.ipam.ip_addresses.create(address=address, assigned_object_type=kind, assigned_object_id=key)
