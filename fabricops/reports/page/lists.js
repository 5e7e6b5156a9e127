// The views that are lists: findings, switches, nodes, one device, and cable jobs.
const PAGE_ROWS = 200;
const BLOCK_ROWS = 16;

function findingsSection(findings, total) {
  const subject = (finding) => {
    const device = deviceNamed.get(finding.device?.split("/")[0]);
    return [device ? deviceLink(device, finding.subject) : finding.subject, small(finding.place), small(finding.item)];
  };
  const cells = (each) =>
    [badge(each.status), each.check, subject(each), each.expected, [each.observed, small(each.evidence)], clipped(each.affects), each.fix];
  const shown = total ? `${count(findings.length)} of ${count(total)}` : "There are no findings.";
  return section("findings", "Findings", html("p", { id: "shown" }, shown),
    table(["Status", "Check", "Subject", "Expected", "Observed", "Affects", "Next step"], findings, cells, PAGE_ROWS));
}

function clipped(hostlist) {
  if (!hostlist || hostlist.length <= 80) return hostlist;
  return html("details", {}, html("summary", {}, counted(namesIn(hostlist).length, "node")), hostlist);
}

function switchesSection(filter, first) {
  const rows = devices.filter((device) => device.tier).flatMap((device) => {
    const findings = device.status ? findingsOf(device).filter((each) => SEVERITY[each.status] && filter.has(each)) : [];
    const reach = new Set(unique(findings.map((each) => each.audience)).flatMap((each) => [...each.names])).size;
    // A cable counts at both its switches; the one that the findings name comes first.
    const named = findings.filter((each) => each.device?.split("/")[0] === device.name).length;
    return findings.length ? [{ device, findings, reach, named, severity: SEVERITY[worst(findings)] }] : [];
  });
  rows.sort((a, b) => b.severity - a.severity || b.device.own.length - a.device.own.length ||
    b.reach - a.reach || b.device.faulty - a.device.faulty || b.named - a.named);
  const causes = (device, findings) =>
    [...groupBy(findings, (each) => (each.group?.startsWith(`${device.name}: `) ? each.group.slice(device.name.length + 2) : each.check))]
      .map(([cause, own]) => html("div", {}, cause === own[0].check ? `${cause} (${own.length})` : cause));
  const cells = ({ device, findings, reach }) =>
    [badge(worst(findings)), [deviceLink(device), small(described(device))], device.summary, causes(device, findings), counted(reach, "node")];
  const total = devices.filter((device) => device.tier).length;
  return section("switches", "Switches", html("p", {}, `Findings on ${count(rows.length)} of ${counted(total, "switch", "es")}`),
    table(["Status", "Switch", "Summary", "Causes", "Affects"], rows, cells, first));
}

const described = (device) => [device.kind, device.place].filter(Boolean).join(", ");

function matchesSection(search) {
  const found = search.empty ? [] : devices.filter(search.hasDevice);
  if (!found.length) return null;
  const farEnd = (end) => html("span", { class: `port ${worst(end.link.findings) ?? ""}` },
    `${portName(end)} \u2192 `, deviceLink(end.far.device, endName(end.far)), faceplate(end.far) && ` (${faceplate(end.far)})`);
  const cells = (device) => [
    badge(deviceStatus(device)),
    [deviceLink(device), small(described(device))],
    device.tier === 0 ? device.ends.filter((end) => end.far).map(farEnd) : device.summary,
  ];
  return section("matches", `${counted(found.length, "device")} found`, table(["Status", "Device", "Links"], found, cells, 8));
}

function deviceStatus(device) {
  const checked = device.tier === 0 ? device.ends.some((end) => nicStatus(end) === "pass") : device.read;
  return worst([device, { status: device.overall }]) ?? (checked ? "pass" : "skipped");
}

function deviceSections({ device: name, peer }) {
  const device = deviceNamed.get(name);
  if (!device) return [section("device", "No such device", html("p", {}, `This report does not show ${name}.`))];
  const ends = device.ends.filter((end) => !peer || end.far?.device.name === peer);
  ends.sort((a, b) => isFaulty(b) - isFaulty(a) || naturally(a.port, b.port));
  const findings = peer ? unique(ends.flatMap((end) => end.link.findings)) : findingsOf(device);
  const status = (end) => (device.tier === 0 ? nicStatus(end) : worst(end.link.findings));
  const cells = (end) => [
    status(end) && badge(status(end)),
    [portName(end), small(faceplate(end))],
    end.far && [deviceLink(end.far.device, endName(end.far)), small([faceplate(end.far), described(end.far.device)].filter(Boolean).join(", "))],
    unique(end.link.findings.filter((each) => SEVERITY[each.status]).map((each) => each.check)).join(", ") || null,
  ];
  const pods = unique((device.tier ? [device] : leavesOf(device)).map((each) => each.pod).filter(Boolean));
  const pictures = pods.map((pod) => html("a", { href: podAddress(pod, device.name) }, `Show in the picture of ${podName(pod)}`));
  return [
    section("device", [badge(deviceStatus(device)), " ", peer ? `${name} to ${peer}` : name],
      html("p", {}, [described(device), device.summary].filter(Boolean).join(" \u00b7 ")), html("p", { class: "controls" }, pictures)),
    findingsSection(findings, findings.length),
    section("ports", "Ports", table(["Status", "Port", "Planned peer", "Findings"], ends, cells, PAGE_ROWS)),
  ];
}

const faceplate = (end) => data.labels[end.device.labels]?.[portName(end)];

function gridRow(node, columns) {
  const cell = (status, column) => html("td", { class: status, title: `${node.name} ${column}: ${status}` }, SIGNS[status]);
  const nics = new Map(node.ends.map((end) => [portName(end), nicStatus(end)]));
  const overall = node.overall ?? ([...nics.values()].includes("pass") ? "pass" : "skipped");
  return html("tr", { "data-href": deviceAddress(node) }, html("th", { scope: "row" }, deviceLink(node)),
    cell(overall, "node"), columns.map((name) => cell(nics.get(name) ?? "skipped", name)));
}

function nodesSection(search, { nodes: which = nodes.length > 256 && search.empty ? "troubled" : "all" }) {
  const troubled = (node) => node.overall || node.ends.some((end) => SEVERITY[nicStatus(end)]);
  const grids = [...groupBy(nodes, (node) => node.kind)].map(([type, all]) => {
    const rows = all.filter((node) => search.hasDevice(node) && (which === "all" || troubled(node)));
    const columns = unique(all.flatMap((node) => node.ends.map(portName))).sort(naturally);
    const blocks = [];
    for (let start = 0; start < rows.length; start += BLOCK_ROWS) {
      const head = html("thead", {}, html("tr", {}, ["", "node", ...columns].map((name) => html("th", {}, name))));
      const body = html("tbody", {}, rows.slice(start, start + BLOCK_ROWS).map((node) => gridRow(node, columns)));
      blocks.push(html("div", {}, html("table", { class: "grid" }, head, body)));
    }
    return [html("h3", {}, `${type}: ${count(rows.length)} of ${counted(all.length, "node")}`), html("div", { class: "blocks" }, blocks)];
  });
  const other = address({ ...state(), nodes: which === "all" ? "troubled" : "all" });
  const toggle = html("a", { id: "troubled", href: other }, which === "all" ? "Only nodes with findings" : "Show all nodes");
  return section("nodes", "Nodes and rails", html("div", { class: "controls" }, toggle, legend(Object.keys(SIGNS))), grids);
}

function legend(statuses) {
  const entry = (status) => html("span", {}, html("b", { class: status }, SIGNS[status]), status === "skipped" ? "not checked" : status);
  return html("span", { class: "legend" }, statuses.map(entry));
}

// A page that is served without TLS has no clipboard interface, but may still copy what is selected.
function copy(text) {
  const focused = document.activeElement;
  const area = document.body.appendChild(html("textarea", { class: "unseen" }, text));
  area.select();
  const done = document.execCommand("copy");
  area.remove();
  focused.focus();
  return done;
}

function jobsSection(filter) {
  const jobs = data.jobs.filter((job) => job.findings.some((number) => filter.has(data.findings[number])));
  const said = html("span", { id: "copied", role: "status" });
  const asText = ({ cells: [status, from, to, job, why, affects] }, index) =>
    `${index + 1}. ${status.toUpperCase()} ${to ? `${from} to ${to}` : from}\n   job: ${job}\n   why: ${why}\n${affects && `   affects: ${affects}\n`}`;
  const download = () => {
    const file = new Blob(["\ufeff", data.jobs_header, ...jobs.map((job) => job.csv)], { type: "text/csv" });
    html("a", { href: URL.createObjectURL(file), download: "cable-jobs.csv" }).click();
  };
  const controls = html("div", { class: "controls" },
    button("Copy", { id: "copy" }, () => {
      said.textContent = copy(jobs.map(asText).join("")) ? `Copied ${counted(jobs.length, "job")}.` : "The browser refused to copy.";
    }),
    button("Download CSV", { id: "download" }, download), button("Print", { id: "print" }, () => print()), said);
  const cells = ({ cells: [status, from, to, job, why, affects] }) => [badge(status), from, to || null, job, why, clipped(affects) || null];
  const shown = data.jobs.length ? `${count(jobs.length)} of ${count(data.jobs.length)}, the widest harm first` : "No cable needs work.";
  return section("jobs", "Cable jobs", html("p", {}, shown), jobs.length ? controls : null,
    table(["Status", "From", "To", "Job", "Why", "Affects"], jobs, cells, PAGE_ROWS));
}
