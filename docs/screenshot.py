"""python -m docs.screenshot: take the README's picture from a lab with four faults."""

import tempfile
from pathlib import Path

from benchmarks.sites import write_site
from fabricops.lab.injection import inject
from tests.support.browser import chromium
from tests.support.cli import fabricops
from tests.support.lab import running_lab

FAULTS = {
    "rail-port-down": "gpu00007:rail3",
    "link-speed-low": "gpu00021:rail6",
    "pcie-link-downgraded": "gpu00012:rail1",
    "firmware-outlier": "gpu00029:rail4",
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, running_lab(write_site(Path(scratch), 32)) as lab:
        for name, target in FAULTS.items():
            inject(lab, name, target)
        page = Path(scratch, "report.html")
        fabricops("preflight", "--site", lab.folder, "--timeout", 600, "--report", page)
        with chromium(1400, 1330) as browser:
            browser.open(page)
            Path(__file__).with_name("report.png").write_bytes(browser.screenshot())
