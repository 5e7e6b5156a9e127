"""The HTML page in a real browser."""

import base64
import csv
import time
from dataclasses import replace

import pytest

from benchmarks.sites import write_site
from fabricops.engine.causes import Raised, fold_causes
from fabricops.engine.scope import select
from fabricops.intent.site import load_site
from fabricops.model.finding import Explains, Finding, Report, Status, Subject
from fabricops.model.sections.location import Location
from fabricops.reports.formats import render
from tests.support.browser import chromium
from tests.support.sites import EXAMPLES

SUBJECTS = "#findings tbody td:nth-child(3) a"
TAB, ENTER, PASTE = "\ue004", "\ue007", "\ue009v"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
        assert browser.errors() == []


def write(path, site, findings, scope=None, **extra):
    passed = [Subject("compute", *end) for end in site.nics_on("compute")]
    report = Report.of(findings, 1_798_000_000, **extra)._replace(scope=scope or select(site), passed=passed)
    path.write_text(render(report, "html", command="drift", site=site))
    return path


def finding(check, status, device, port=None, affects=(), fix=None):
    return Finding(check, status, Subject("compute", device, port), affects=affects or [device], fix=fix)


def box(label):
    return f'svg a[aria-label^="{label}"]'


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    swap = finding("cable.peer", Status.FAIL, "gpu001", "rail0", fix="swap the cables in leaf01:1 and leaf02:1")
    second = swap._replace(subject=Subject("compute", "gpu001", "rail1"))
    explained = [Raised(swap, False, Explains(("cable.peer",), ["gpu001:rail1"])), Raised(second, False, None)]
    findings = [
        *(each.finding for each in fold_causes(explained)),
        finding("link.errors", Status.WARN, "gpu002", "rail0", fix='=1+1, or "reseat" it'),
        finding("link.flaps", Status.WARN, "gpu002", "rail0", fix="replace it"),
        finding("pcie.link", Status.WARN, "gpu002", "rail1"),
        finding("switch.present", Status.FAIL, "spine02", affects=["gpu003", "gpu004"]),
    ]
    return write(tmp_path_factory.mktemp("small") / "page.html", load_site(EXAMPLES / "infiniband"), findings)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """640 switches in three tiers. Seven ports of one spine have failed, each named by its leaf's end."""
    folder = tmp_path_factory.mktemp("large")
    site = load_site(write_site(folder, 1024))
    cables = [cable for cable in site.fabrics["compute"].cables if cable.b.device == "spine00040"][:7]
    findings = [finding("cable.peer", Status.FAIL, *cable.a, ["gpu00129"], f"connect {cable.a}") for cable in cables]
    findings.append(finding("link.rate", Status.WARN, "gpu00700", "rail3", fix="reseat it"))
    findings.append(finding("link.switch-errors", Status.FAIL, "core00005", "9", list(site.nodes)[:128], "replace it"))
    return write(folder / "page.html", site, findings)


def test_findings_are_filtered_and_searched(browser, small):
    browser.open(small)
    assert browser.texts("#verdict") == ["FAIL"]
    assert browser.evaluate("performance.getEntriesByType('resource').length") == 0
    browser.click("#statuses input[value=warn]")
    assert browser.texts(SUBJECTS) == ["spine02", "gpu001:rail0"]
    browser.click("#statuses input[value=warn]")
    for text, subjects in {
        "gpu004": ["spine02"],
        "GPU[001,003-004]": ["spine02", "gpu001:rail0"],
        "gpu001 gpu003": ["spine02", "gpu001:rail0"],
        "leaf02": ["gpu001:rail0", "gpu002:rail1"],
        "gpu[001-004] pcie": ["gpu002:rail1"],
        "gpu[100-101]": [],
    }.items():
        browser.type("#search", text)
        assert browser.texts(SUBJECTS) == subjects, text


@pytest.mark.parametrize(
    ("text", "said"), [("gpu[001", "unmatched"), ("gpu[9-1]", "no range"), ("gpu[1-99999999999]", "200,000 names")]
)
def test_a_bad_hostlist_is_named_and_hides_nothing(browser, small, text, said):
    browser.open(small, f"#q={text}")
    assert said in browser.texts("#problem")[0]
    assert browser.texts("#shown") == ["5 of 5"]


def test_both_rails_of_a_swap_are_marked(browser, small):
    browser.open(small, "#view=nodes")
    marked = browser.evaluate("[...document.querySelectorAll('.grid td.fail')].map((cell) => cell.title)")
    assert marked == [f"gpu001 {part}: fail" for part in ("node", "rail0", "rail1")] + [
        "gpu003 node: fail",
        "gpu004 node: fail",
    ]
    browser.click("td[title='gpu003 node: fail']")
    assert browser.texts(SUBJECTS) == ["spine02"]


def test_a_switch_is_summed_up_by_its_ports(browser, large):
    browser.open(large, "#view=switches")
    summaries = dict(zip(browser.texts("#switches td a"), browser.texts("#switches td:nth-child(3)"), strict=True))
    assert summaries["spine00040"] == "7 of 32 downlinks have findings"
    assert summaries["leaf00033"] == "1 of 32 uplinks has a finding"
    assert next(iter(summaries)) == "core00005"


@pytest.mark.parametrize("view", ["#view=picture", "#view=picture&pod=2", "#view=picture&pod=6"])
def test_whatever_is_marked_leads_to_its_findings(browser, large, view):
    browser.open(large, view)
    marked = "svg a > :is(.fail, .warn):not(.card)"
    links = browser.evaluate(f"[...document.querySelectorAll('{marked}')].map((each) => each.parentNode.href.baseVal)")
    assert links
    for link in set(links):
        assert browser.evaluate(f"(history.replaceState(null, '', {link!r}), show(), $('#findings td') !== null)"), link


def test_pods_open_and_zoom_and_each_view_has_a_link(browser, large):
    browser.open(large)
    assert len(browser.texts(box("Open pod"))) == 8
    assert len(browser.texts("svg a rect:not(.card)")) == 640
    browser.evaluate(f"$({box('Open pod 2')!r}).focus()")
    browser.press(ENTER)
    assert browser.texts(".picture h2") == ["Fabric compute, pod 2 of 8"]
    assert "spine00040 \u00d77" in browser.texts("svg text")
    width = "$('svg').getBoundingClientRect().width"
    fitted = browser.evaluate(width)
    browser.click("[aria-label='Zoom in']")
    assert browser.evaluate(width) == pytest.approx(1.5 * fitted, abs=1)
    assert browser.evaluate("$('.frame').scrollLeft") > 0
    browser.click("[aria-label='Fit the width']")
    assert browser.evaluate(width) == pytest.approx(fitted, abs=20)
    browser.click(box("spine00040:"))
    link = browser.evaluate("location.hash")
    browser.call("/back", {})
    browser.settle()
    assert browser.texts(".picture h2") == ["Fabric compute, pod 2 of 8"]
    browser.open(large, link)
    assert browser.texts(SUBJECTS) == [f"leaf{number:05}:40" for number in range(33, 40)]


def test_a_healthy_node_is_found_with_its_leaves_and_ports(browser, large):
    browser.open(large)
    browser.type("#search", "gpu01000")
    assert browser.texts("#matches .port") == [f"rail{rail} \u2192 leaf{249 + rail:05}:8 (1/4/2)" for rail in range(8)]
    assert len(browser.texts("svg .found")) == 8
    link = browser.evaluate("location.hash")
    browser.open(large, link)
    browser.click("#matches td:nth-child(2) a")
    assert browser.texts("#ports td:nth-child(3) a") == [f"leaf{249 + rail:05}:8" for rail in range(8)]


def test_cable_jobs_are_copied_downloaded_and_printed(browser, small, tmp_path):
    browser.open(small, "#view=jobs")
    assert browser.texts("#jobs td:nth-child(2)") == ["gpu001:rail0", "gpu002:rail0"]
    browser.devtools("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    browser.click("#download")
    saved, deadline = tmp_path / "cable-jobs.csv", time.monotonic() + 60
    while not (saved.exists() and saved.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.05)
    rows = list(csv.DictReader(saved.read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["to"], row["job"]) for row in rows] == [
        ("leaf01:1", "swap the cables in leaf01:1 and leaf02:1"),
        ("leaf01:2", '\'=1+1, or "reseat" it; replace it'),
    ]
    browser.click("#copy")
    browser.type("#search", PASTE)
    assert "2. WARN gpu002:rail0 to leaf01:2" in browser.evaluate("$('#search').value")


def test_labels_racks_groups_and_what_the_verdict_covers(browser, tmp_path):
    site = load_site(write_site(tmp_path, 32))
    site = replace(site, locations={"leaf00001": Location("A09", 41)})
    down = (finding("cable.peer", Status.FAIL, "leaf00001", port, ["gpu00001"], "reseat it") for port in ("35", "36"))
    report = Report.of([each._replace(observed="no link") for each in down], 1_798_000_000, degraded="gpu00001")
    report = report._replace(scope=select(site), not_checked=("traffic",))
    (tmp_path / "page.html").write_text(render(report, "html", command="preflight", site=site))
    browser.open(tmp_path / "page.html", "#q=a09")
    assert browser.texts("#covers") == ["Evidence read at 2026-12-23 04:26:40 UTC. Not checked: traffic."]
    assert browser.texts("#hostlists *") == ["degraded", "gpu00001"]
    assert browser.texts("#matches td:nth-child(2) small") == ["leaf, rack A09 U41"]
    assert browser.texts("#switches td:nth-child(4)")[0] == "2 of 32 uplinks down"
    browser.click("nav [data-view=jobs]")
    assert browser.texts("#jobs td:nth-child(2)")[1] == "leaf00001:36 (1/18/2, rack A09 U41)"
    browser.open(tmp_path / "page.html", "#view=device&device=leaf00001")
    assert browser.texts("#ports td:nth-child(2) small")[:2] == ["1/18/1", "1/18/2"]


def test_the_keyboard_is_enough(browser, small):
    browser.open(small, "#view=picture")
    browser.press("/spine02")
    assert browser.evaluate("location.hash") == "#view=picture&q=spine02"
    reached = []
    while not reached or not reached[-1].startswith("spine02"):
        browser.press(TAB)
        reached.append(browser.evaluate("document.activeElement.getAttribute('aria-label')") or "")
        if "+ and - zoom" in reached[-1]:
            browser.press("+")
            assert browser.evaluate("$('.frame').scrollWidth > $('.frame').clientWidth")
        assert len(reached) < 20
    browser.press(ENTER)
    assert browser.texts(SUBJECTS) == ["spine02"]
    assert browser.evaluate("document.activeElement.tagName") == "MAIN"


def test_no_view_is_wider_than_a_phone(browser, large):
    browser.devtools("Emulation.setDeviceMetricsOverride", width=360, height=740, deviceScaleFactor=1, mobile=True)
    try:
        browser.open(large)
        views = ("overview&q=gpu00700", "findings", "switches", "nodes", "picture&pod=2", "jobs")
        for view in (*views, "device&device=spine00040"):
            browser.evaluate(f"location.hash = 'view={view}'")
            browser.settle()
            assert browser.evaluate("document.documentElement.scrollWidth") == 360, view
    finally:
        browser.devtools("Emulation.clearDeviceMetricsOverride")


def test_a_narrowed_run_does_not_vouch_for_the_rest(browser, tmp_path):
    site = load_site(EXAMPLES / "infiniband")
    scope = select(site)._replace(nodes=(), switches=("leaf01",), whole=False)
    browser.open(write(tmp_path / "page.html", site, [], scope))
    assert {"leaf01: no finding", "spine01: not checked"} <= set(browser.texts("svg title"))


def test_a_name_stays_text(browser, tmp_path):
    names = ["</script><script>document.title='run'</script>", "<img src=x onerror=alert(1)>", "{{ 7*7 }}", "@DATA@"]
    names += ["odd[name", "__proto__"]
    findings = [finding("cable.plan", Status.FAIL, name) for name in names]
    browser.open(write(tmp_path / "page.html", load_site(EXAMPLES / "infiniband"), findings))
    assert sorted(browser.texts(SUBJECTS)) == sorted(names)
    browser.click("#findings a[href*=onerror]")
    assert browser.texts("#device h2") == [f"fail {names[1]}"]
    assert browser.evaluate("[document.title, document.images.length]") == ["FAIL - fabricops drift: infiniband", 0]


@pytest.mark.slow
def test_4096_nodes_with_a_finding_on_each(browser, tmp_path):
    site = load_site(write_site(tmp_path, 4096))
    findings = [finding("link.rate", Status.FAIL, name, "rail3", fix="reseat it") for name in site.nodes]
    browser.open(write(tmp_path / "page.html", site, findings))
    assert (tmp_path / "page.html").stat().st_size < 4e6
    assert browser.texts("#shown") == ["4,096 of 4,096"]
    assert len(browser.texts(SUBJECTS)) == 200
    browser.click("nav [data-view=nodes]")
    assert browser.evaluate("document.querySelectorAll('.grid tbody tr').length") == 4096
    browser.click("nav [data-view=jobs]")
    browser.type("#search", "gpu[03701-04000]")
    assert len(browser.texts("#jobs tbody tr")) == 200
    assert base64.b64decode(browser.call("/print", {})).startswith(b"%PDF")
    assert browser.texts("#jobs td:nth-child(2)")[-1] == "gpu04000:rail3"


def test_the_history_lists_the_worst_links_and_a_device_shows_its_own(browser, tmp_path):
    site, now = load_site(EXAMPLES / "infiniband"), 1_798_000_000
    event = {
        "time": now,
        "subject": "gpu001:rail0",
        "name": "repair",
        "item": None,
        "status": None,
        "text": "<b>cleaned",
    }
    sample = {"time": now, "subject": "leaf01:1", "name": "errors", "value": 7}
    link = {"link": "gpu001:rail0", "peer": "leaf01:1", "episodes": 2, "drops": 0, "errors": 7}
    history = {"since": now - 86400, "until": now, "worst": [link | {"events": [event], "samples": [sample]}]}
    report = Report.of([], now)._replace(scope=select(site), on_demand={"history": lambda: history})
    page = tmp_path / "page.html"
    page.write_text(render(report, "html", command="drift", site=site))
    for view, shown in (("history", True), ("device&device=leaf01", True), ("device&device=leaf02", False)):
        browser.open(page, f"#view={view}")
        text = browser.evaluate("document.querySelector('#history')?.textContent ?? ''")
        assert ("<b>cleaned" in text, "errors at leaf01:1: +7" in text) == (shown, shown)
