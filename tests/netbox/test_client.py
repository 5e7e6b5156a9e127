"""What real NetBox does not do on demand: be down, be slow, or stand behind a careless proxy."""

import json
import socket
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fabricops.model.errors import FabricopsError, InputError
from fabricops.netbox.client import Client
from tests.support.cli import fabricops
from tests.support.sites import write_tree

TOKEN = "nbt_key.s3cret"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("NETBOX_TOKEN", TOKEN)


@contextmanager
def serving(answer):
    """`answer(path)` gives a status, headers and a body. Yields the address, and the credentials that were sent."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(self.headers["authorization"])
            status, headers, body = answer(self.path)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", sent
        finally:
            server.shutdown()


def test_the_token_stays_with_the_address_that_was_given(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(write_tree(tmp_path, {"netrc": "default login a password b"}) / "netrc"))
    with serving(lambda path: (200, {}, '{"count": 2, "results": [{"id": 9}]}')) as (other, leaked):

        def answer(path):
            last = "start=2" in path
            page = {"count": None, "results": [{"id": 1 + last}], "next": not last and f"{other}/api/?start=2"}
            return 200, {"API-Version": "4.7"}, json.dumps(page)

        with serving(answer) as (address, sent):
            assert Client(address, 60).devices("name") == [{"id": 1}, {"id": 2}]
    assert (set(sent), leaked) == ({f"Bearer {TOKEN}"}, [])


@pytest.mark.parametrize(
    ("reply", "status", "said"),
    [
        ((502, {}, "<html>"), 3, "answered with the error 502"),
        ((200, {}, "<html>"), 2, "does not answer as NetBox's API does"),
        ((200, {}, '{"hello": 1}'), 2, "does not answer as NetBox's API does"),
        ((302, {"Location": "/sso?state=1"}, ""), 2, "redirects to /sso:"),
        ((403, {"Content-Type": "application/json"}, f'"{TOKEN} is wrong"'), 2, r"\*\*\* is wrong"),
    ],
)
def test_other_answers(reply, status, said):
    with serving(lambda path: reply) as (address, _), pytest.raises(FabricopsError, match=said) as raised:
        Client(address, 60).devices("name")
    assert raised.value.exit_status == status


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("http://me:s3cret@127.0.0.1/", "may hold no login"),
        ("http://127.0.0.1/?token=s3cret", "may hold no login"),
        ("http://127.0.0.1/?site=", "ignores a filter without a value"),
        ("http://127.0.0.1/?site=a&per_page=50", "remove 'per_page'"),
        ("http://127.0.0.1/dcim/cables/?site=a", "is not NetBox's list of devices"),
        ("http://127.0.0.1:port/", "is no URL"),
    ],
)
def test_addresses_that_are_refused_before_any_request(url, said):
    with pytest.raises(InputError, match=said) as raised:
        Client(url, 60)
    assert "s3cret" not in str(raised.value)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynetbox", None)
    with pytest.raises(InputError, match=r"pip install '\.\[netbox\]'"):
        Client("http://127.0.0.1/", 60)


def test_only_the_refresh_notices_that_netbox_is_down(tmp_path):
    copy = "Device A,Termination A,Device B,Termination B\ngpu1,ens1,leaf1,swp1\n"
    with socket.socket() as netbox:
        netbox.bind(("127.0.0.1", 0))
        intent = f"""
        version: 1
        fabrics:
          compute:
            kind: roce
            switches: {{leaf1: {{role: leaf, ports: 4, port_name: "swp{{n}}"}}}}
            cabling: [netbox: "http://127.0.0.1:{netbox.getsockname()[1]}"]
        node_types: {{gpu: {{nics: {{rail0: {{interface: ens1, fabric: compute}}}}}}}}
        nodes: {{gpu1: {{type: gpu}}}}
        """
        write_tree(tmp_path, {"intent/site.yml": intent, "intent/netbox-compute.csv": copy, "root/sys/class/x": ""})
        refused = fabricops("import", "--netbox", "--site", tmp_path)
        assert (refused.status, "Connection refused" in refused.stderr) == (3, True)

        netbox.listen()  # and never answers
        judged = fabricops("preflight", "--site", tmp_path, "--root", tmp_path / "root", "--all", "--format", "json")
        assert judged.json["findings"]
        netbox.setblocking(False)
        with pytest.raises(BlockingIOError):
            netbox.accept()
        silent = fabricops("import", "--netbox", "--site", tmp_path, "--timeout", 1)
        assert (silent.status, "did not answer within 1 s" in silent.stderr) == (3, True)
    assert (tmp_path / "intent/netbox-compute.csv").read_text() == copy
