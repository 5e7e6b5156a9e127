"""The rendered timer and alert rules, under real systemd tools, Prometheus and Alertmanager."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from fabricops.history.rendering import files
from fabricops.intent.site import load_site
from tests.support.cli import fabricops
from tests.support.lab import faulted, require_level, wait_for
from tests.support.sites import REPOSITORY, write_tree
from tests.support.tools import require

SERVERS = """
set -e
ip link set lo up
mount -t overlay -o "lowerdir=$1/share:/usr/share" overlay /usr/share
prometheus-node-exporter --web.listen-address=127.0.0.1:9100 --collector.disable-defaults --collector.textfile \\
    --collector.textfile.directory=text &
prometheus-alertmanager --config.file=alertmanager.yml --storage.path=alerts --web.listen-address=127.0.0.1:9093 \\
    --cluster.listen-address= &
touch ready
exec prometheus --config.file=prometheus.yml --storage.tsdb.path=series --web.listen-address=127.0.0.1:9090
"""
CONFIGURATION = {
    "alertmanager.yml": "{route: {receiver: nobody}, receivers: [{name: nobody}]}",
    "prometheus.yml": """
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [monitoring/fabricops.rules.yml]
alerting: {alertmanagers: [{static_configs: [{targets: ["127.0.0.1:9093"]}]}]}
scrape_configs: [{job_name: node, static_configs: [{targets: ["127.0.0.1:9100"]}]}]
""",
    "text/.keep": "",
}
ASK = """
from http.client import HTTPConnection
server = HTTPConnection("127.0.0.1", 9093)
server.request("GET", "/api/v2/alerts")
print(server.getresponse().read().decode())
"""


def test_the_timer_runs_drift_on_this_site_whatever_its_folder_is_called(tmp_path):
    intent = (REPOSITORY / "inventory/one-host/intent/site.yml").read_text()
    site = load_site(write_tree(tmp_path / '100% "$HOME"', {"intent/site.yml": intent}))
    write_tree(tmp_path, files(site))
    units = sorted(tmp_path.glob("monitoring/fabricops-drift.*"))
    done = subprocess.run([require("systemd-analyze"), "verify", "--man=no", *units], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "fabricops" in line]) == (0, [])
    words = shlex.split(re.search("ExecStart=(.*)", units[0].read_text())[1])
    assert words[1:6] == ["-m", "fabricops", "drift", "--site", f'{tmp_path}/100%% "$$HOME"']


@pytest.mark.slow
@pytest.mark.lab
def test_a_real_alert_fires_and_clears(start_lab, tmp_path):
    require_level("full")
    lab, unpacked = start_lab("roce"), Path(require("prometheus-alertmanager")).resolve().parents[1]
    write_tree(tmp_path, CONFIGURATION | files(lab.site))
    namespaces = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child"]
    servers = subprocess.Popen([*namespaces, "sh", "-c", SERVERS, "sh", unpacked], cwd=tmp_path)

    def drift():
        fabricops("drift", "--site", lab.folder, "--report", tmp_path / "text/fabricops.prom")
        metrics = (tmp_path / "text/fabricops.prom").read_text()
        checked = subprocess.run([require("promtool"), "check", "metrics"], input=metrics, text=True)
        assert checked.returncode == 0
        return metrics

    def links_down():
        argv = ["nsenter", f"--net=/proc/{servers.pid}/ns/net", sys.executable, "-c", ASK]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
        alerts = [each["labels"] for each in json.loads(done.stdout)] if done.returncode == 0 else None
        return alerts and [each["link"] for each in alerts if each["alertname"] == "FabricopsLinkDown"]

    try:
        wait_for("the namespaces", (tmp_path / "ready").exists)
        with faulted(lab, "rail-port-down", "gpu002:rail0"):
            metrics = drift()
            assert metrics.count("\nfabricops_link_capacity_ratio{") == len(lab.site.fabrics["compute"].cables)
            assert 'end="gpu001:rail0"} 0\n' in metrics
            wait_for("the alert", lambda: links_down() == ["gpu002:rail0"], 120)
        drift()
        wait_for("the alert to clear", lambda: links_down() == [], 120)
    finally:
        servers.kill()
        servers.wait()
