"""A report as one self-contained HTML page. Its script sets every value from a device as text, never as markup."""

from __future__ import annotations

import base64
import hashlib
import json
from pathlib import Path

from fabricops.model.finding import Report
from fabricops.model.site import Site
from fabricops.reports.page.data import page_data

_HERE = Path(__file__).parent
_SCRIPTS = ("model", "state", "lists", "history", "picture", "page")


def render(report: Report, command: str, site: Site | None) -> str:
    page, style = ((_HERE / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css"))
    script = "\n".join((_HERE / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = json.dumps(page_data(report, command, site), separators=(",", ":")).replace("<", "\\u003c")
    for mark, text in (("STYLE", style), ("DIGEST", digest), ("SCRIPT", script), ("DATA", data)):
        page = page.replace(f"@{mark}@", text, 1)
    return page
