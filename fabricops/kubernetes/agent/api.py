"""The API server, as a pod reaches it with its service account."""

from __future__ import annotations

import json
import os
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TIMEOUT_S = 30


class Api:
    def node(self, name: str) -> Any:
        return self._call(f"nodes/{name}/status")

    def nodes(self) -> Iterator[Any]:
        query = {"limit": "200"}
        while True:
            page = self._call(f"nodes?{urlencode(query)}")
            yield from page["items"]
            if not (following := page["metadata"].get("continue")):
                return
            query["continue"] = following

    def patch(self, path: str, change: Mapping[str, Any]) -> None:
        """Conditions are merged by their type. Taints are replaced all together."""
        self._call(f"nodes/{path}", json.dumps(change).encode())

    def _call(self, path: str, change: bytes | None = None) -> Any:
        """The token is read each time, since the kubelet renews it. A proxy that the pod is given is not for this."""
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        url = f"https://{f'[{host}]' if ':' in host else host}:{port}/api/v1/{path}"
        headers = {"Authorization": f"Bearer {(_ACCOUNT / 'token').read_text()}", "User-Agent": "fabricops-check"}
        headers["Content-Type"] = "application/strategic-merge-patch+json"
        trust = ssl.create_default_context(cafile=_ACCOUNT / "ca.crt")
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13 would refuse the authorities of older clusters
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
        request = Request(url, change, headers, method="PATCH" if change else "GET")
        with opener.open(request, timeout=_TIMEOUT_S) as answer:
            return json.load(answer)
