"""Asking NetBox's API for lists, through pynetbox. Nothing is written, and the token goes to no other address."""

from __future__ import annotations

import os
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qs, urlsplit

from fabricops.model.errors import ExitStatus, FabricopsError, InputError

TOKEN = "NETBOX_TOKEN"

_PAGE = 1000
_IDS = 150  # gunicorn takes a request line of 4,094 bytes
_DEVICES = re.compile(r"(?:/api)?(?:/dcim/devices)?/?$")
_NO_FILTERS = re.compile("limit|offset|start|(?:per_)?page|ordering|sort|fields|omit|brief|format|export|strict_.*")
_NONSENSE = "no-such-value-7f3a"
_OPPOSITE = {"true": "false", "false": "true"}

Row = dict[str, Any]


class Unreachable(FabricopsError):
    """NetBox is down, or too slow."""

    exit_status = ExitStatus.UNKNOWN


def is_url(text: object) -> bool:
    return isinstance(text, str) and text.lower().startswith(("http://", "https://"))


class Client:
    """`url` is that of a list of devices, in the browser or in the API. Its query is `filters`."""

    def __init__(self, url: str, timeout_s: float) -> None:
        try:
            import pynetbox
        except ImportError:
            raise InputError("NetBox's API needs pynetbox: in fabricops' clone, run pip install '.[netbox]'") from None
        self.base, self.filters = _parts(url)
        self._token = re.sub(r"^(?:Token|Bearer) ", "", os.environ.get(TOKEN, "").strip())
        if not re.fullmatch(r"[!-~]*", self._token):
            raise InputError(f"{TOKEN} has a space or another character that no token has")
        self._timeout_s = timeout_s
        self._api = pynetbox.api(self.base, token=self._token or None, pagination="cursor")
        self._api.http_session.auth = lambda request: request  # else ~/.netrc would replace the token
        self._get, self._api.http_session.get = self._api.http_session.get, self._get_here

    def _get_here(self, url: str, **options: Any) -> Any:
        """Behind a proxy, NetBox may link to its next page by plain HTTP, or by a name that only the proxy knows."""
        here = urlsplit(self.base)
        there = urlsplit(url)._replace(scheme=here.scheme, netloc=here.netloc)
        reply = self._get(there.geturl(), timeout=self._timeout_s, allow_redirects=False, **options)
        if reply.is_redirect:
            target = reply.headers["location"].partition("?")[0][:200]
            raise InputError(f"{self.base} redirects to {target}: give the address at which NetBox's API answers")
        return reply

    def devices(self, fields: str) -> list[Row]:
        """Those that the filters choose."""
        with self._explained():
            total = self._api.dcim.devices.count() if self.filters else 0
            if ignored := [key for key, values in self.filters.items() if not self._obeys(key, values, total)]:
                said = " and ".join(f"'{key}={','.join(self.filters[key])}'" for key in ignored)
                raise InputError(f"NetBox would ignore {said}, and choose too many devices: correct or remove it")
            return list(self._list("dcim.devices", fields, self.filters).values())

    def related(self, endpoint: str, fields: str, key: str, ids: Collection[int], **filters: str) -> list[Row]:
        """What belongs to these objects, each once."""
        ordered = sorted(ids)
        with self._explained():
            batches = (filters | {key: ordered[at : at + _IDS]} for at in range(0, len(ordered), _IDS))
            return list(ChainMap(*(self._list(endpoint, fields, batch) for batch in batches)).values())

    def _list(self, endpoint: str, fields: str, filters: Mapping[str, object]) -> dict[int, Row]:
        app, name = endpoint.split(".")
        found = getattr(getattr(self._api, app), name).filter(**filters, fields=f"id,{fields}", limit=_PAGE)
        # Plain JSON: a Record would make a request of its own for a field that it lacks.
        return {row["id"]: row for row in found.response}

    def _obeys(self, key: str, values: list[str], total: int) -> bool:
        """NetBox passes over a filter that it does not know. One that it knows refuses some value or some device."""
        from pynetbox import RequestError

        if self._api.dcim.devices.count(**{key: values}) != total:
            return True
        try:
            positive = re.sub("__n$|(?<=__)n(?=ic$|isw$|iew$|ie$)", "", key)
            return bool(
                self._api.dcim.devices.count(**{positive: _OPPOSITE.get(values[0].lower(), _NONSENSE)}) != total
            )
        except RequestError as error:
            if error.req.status_code != 400:
                raise
            return True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import requests
        from pynetbox import ContentError, RequestError

        try:
            yield
        except requests.Timeout:
            raise Unreachable(f"NetBox at {self.base} did not answer within {self._timeout_s:g} s") from None
        except requests.exceptions.SSLError as error:
            hint = "REQUESTS_CA_BUNDLE names your own authority's certificate"
            raise InputError(f"NetBox at {self.base} cannot be trusted: {_cause(error)}; {hint}") from None
        except OSError as error:
            raise Unreachable(f"cannot reach NetBox at {self.base}: {_cause(error)}") from None
        except (ContentError, KeyError, TypeError):
            raise InputError(f"{self.base} does not answer as NetBox's API does") from None
        except RequestError as error:
            raise self._refusal(error.req) from None

    def _refusal(self, reply: Any) -> FabricopsError:
        status, path = reply.status_code, urlsplit(reply.url).path
        said = reply.text if "json" in reply.headers.get("content-type", "") else str(reply.reason)
        said = (said.replace(self._token, "***") if self._token else said)[:300]
        if status >= 500 or status == 429:
            return Unreachable(f"NetBox at {self.base} answered with the error {status}: {said}")
        if status in (401, 403):
            hint = f"{TOKEN} needs a token that may view it" if self._token else f"put a token into {TOKEN}"
            return InputError(f"NetBox at {self.base} refused {path}: {said}; {hint}")
        if status == 404:
            return InputError(f"{self.base} has no {path}: give the address of NetBox's list of devices")
        return InputError(f"NetBox at {self.base} refused the request for {path}: {said}")


def _parts(url: str) -> tuple[str, dict[str, list[str]]]:
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("NetBox's address is no URL: write it as https://HOST/dcim/devices/?site=NAME")
    filters = parse_qs(parts.query, keep_blank_values=True)
    if "@" in parts.netloc or any("token" in key.lower() for key in filters):
        raise InputError(f"NetBox's address is written into intent, so it may hold no login: put a token into {TOKEN}")
    for key, values in filters.items():
        if _NO_FILTERS.fullmatch(key) or not all(values):
            why = "it is no filter" if _NO_FILTERS.fullmatch(key) else "NetBox ignores a filter without a value"
            raise InputError(f"remove '{key}' from NetBox's address: {why}")
    path = _DEVICES.sub("", parts.path, count=1)
    if "/dcim/" in f"{path}/":
        raise InputError(f"{parts.path} is not NetBox's list of devices: choose them as in /dcim/devices/?site=NAME")
    return f"{parts.scheme}://{parts.netloc}{path}", filters


def _cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(getattr(error, "strerror", None) or error)
