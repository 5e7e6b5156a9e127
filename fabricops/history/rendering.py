"""What `render` writes for watching a site: a systemd timer that runs `drift`, and alert rules for its metrics."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from fabricops.model.site import Site

_SERVICE = """\
[Unit]
Description=Compare the cluster's network with its intent
Wants=network-online.target
After=network-online.target

[Service]
Type=oneshot
# Add User= with the account whose SSH keys reach the cluster. It has to be able to write to this folder, which is the
# one that the node exporter reads with --collector.textfile.directory.
Environment=METRICS=/var/lib/prometheus/node-exporter
ExecStart={python} -m fabricops drift --site {site} --report ${{METRICS}}/fabricops.prom
# A failed or unknown check is a result, and no failure of this unit.
SuccessExitStatus=1 3
TimeoutStartSec=50min
"""
_TIMER = """\
[Unit]
Description=Compare the cluster's network with its intent every hour

[Timer]
OnCalendar=hourly
RandomizedDelaySec=5min
Persistent=true

[Install]
WantedBy=timers.target
"""


def _word(text: str) -> str:
    """One argument, in which systemd expands nothing."""
    for special, plain in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$")):
        text = text.replace(special, plain)
    return f'"{text}"'


def files(site: Site) -> dict[str, str]:
    return {
        "monitoring/fabricops-drift.service": _SERVICE.format(python=_word(sys.executable), site=_word(site.folder)),
        "monitoring/fabricops-drift.timer": _TIMER,
        "monitoring/fabricops.rules.yml": Path(__file__).with_name("alerts.yml").read_text(encoding="utf-8"),
    }


def variables(site: Site) -> dict[str, dict[str, Any]]:
    return {}
