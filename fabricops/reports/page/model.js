"use strict";
// The report's data as devices, links and findings that point at one another. Every colour comes from `worst`.
const data = JSON.parse(document.getElementById("data").textContent);
const SEVERITY = { fail: 4, unknown: 3, warn: 2, waived: 1, pass: 0, skipped: 0 };
const SIGNS = { fail: "\u00d7", unknown: "?", warn: "!", waived: "w", pass: "", skipped: "" };
const MOST_NAMES = 200000;
const count = (number) => number.toLocaleString("en");
const counted = (number, noun, ending = "s") => `${count(number)} ${noun}${number === 1 ? "" : ending}`;
const unique = (items) => [...new Set(items)];
const naturally = new Intl.Collator("en", { numeric: true }).compare;

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) (groups.get(key(item)) ?? groups.set(key(item), []).get(key(item))).push(item);
  return groups;
}

function worst(findings) {
  let status = null;
  for (const each of findings) if (SEVERITY[each.status] > (SEVERITY[status] ?? 0)) status = each.status;
  return status;
}

// Throws a RangeError that says what is wrong with the hostlist.
function expand(hostlist) {
  const pattern = /(?:[^[\],\s]|\[[^[\]]*\])+/g;
  if (/[[\]]/.test(hostlist.replace(pattern, ""))) throw new RangeError(`${hostlist} has an unmatched bracket.`);
  return (hostlist.match(pattern) ?? []).flatMap((name) =>
    name.split(/\[([^\]]*)\]/).reduce((names, part, index) => {
      const endings = index % 2 ? numbersIn(part, MOST_NAMES / names.length) : [part];
      return names.flatMap((start) => endings.map((ending) => start + ending));
    }, [""]));
}

function numbersIn(ranges, room) {
  const numbers = [];
  for (const range of ranges.split(",")) {
    const [, first, last = first] = range.trim().match(/^(\d+)(?:-(\d+))?$/) ?? [];
    if (!first || BigInt(last) < BigInt(first)) throw new RangeError(`[${range}] is no range such as [001-004].`);
    if (numbers.length + Number(BigInt(last) - BigInt(first)) >= room) {
      throw new RangeError(`A hostlist may have ${count(MOST_NAMES)} names.`);
    }
    for (let number = BigInt(first); number <= BigInt(last); number++) numbers.push(`${number}`.padStart(first.length, "0"));
  }
  return numbers;
}

const devices = data.devices.map((each) => ({ ...each, own: [], ends: [], lower: each.name.toLowerCase() }));
const deviceNamed = new Map(devices.map((each) => [each.name, each]));
const nodes = devices.filter((each) => each.tier === 0 && each.read);
const links = [];
for (let at = 0; at < data.links.length; at += 4) {
  const link = { findings: [] };
  const [a, b] = [at, at + 2].map((start) =>
    data.links[start] < 0 ? null : { device: devices[data.links[start]], port: data.ports[data.links[start + 1]], link });
  link.ends = b ? [a, b] : [a];
  if (b) [a.far, b.far] = [b, a];
  for (const end of link.ends) end.device.ends.push(end);
  links.push(link);
}

// A name that a device gave itself may hold a bracket, and is then no hostlist.
function namesIn(hostlist) {
  try {
    return expand(hostlist);
  } catch (error) {
    if (error instanceof RangeError) return hostlist.split(",");
    throw error;
  }
}

// Many findings affect the same nodes, so each list of them is expanded once.
const audiences = [...groupBy(data.findings, (finding) => finding.affects ?? "")].map(([hostlist, findings]) => {
  const audience = { names: new Set(namesIn(hostlist.toLowerCase())), findings, status: worst(findings) };
  for (const finding of findings) finding.audience = audience;
  return audience;
});

data.findings.forEach((finding, number) => {
  finding.number = number;
  finding.text = Object.values(finding).filter((value) => typeof value === "string").join(" ").toLowerCase();
  finding.links = (finding.links ?? []).map((index) => links[index]);
  finding.devices = (finding.devices ?? []).map((index) => devices[index]);
  for (const link of finding.links) link.findings.push(finding);
  for (const device of finding.devices) device.own.push(finding);
  finding.at = unique([...finding.devices, ...finding.links.flatMap((link) => link.ends.map((end) => end.device))]);
});

const isFaulty = (end) => worst(end.link.findings) !== null;
const portName = (end) => end.port.slice(1);
const endName = (end) => end.device.name + end.port;
const leavesOf = (node) => unique(node.ends.filter((end) => end.far).map((end) => end.far.device));
const affecting = (node) => audiences.filter((each) => each.names.has(node.lower));

// The findings on a device or its links; for a node, also those on its leaves and those that affect it from afar.
function findingsOf(device) {
  const afar = device.tier ? [] : [...affecting(device).map((each) => each.findings), ...leavesOf(device).map((leaf) => leaf.own)];
  const all = [device.own, ...device.ends.map((end) => end.link.findings), ...afar];
  return unique(all.flat()).sort((a, b) => a.number - b.number);
}

function nicStatus(end) {
  const { passed, own } = end.device;
  const found = worst([...end.link.findings, ...(end.far?.device.own ?? [])]);
  if (found || passed === true || passed?.includes(portName(end))) return found ?? "pass";
  return worst(own) === "unknown" ? "unknown" : "skipped";
}

function linkKind({ device, far }) {
  if (!far) return "port";
  if (!far.device.tier) return "host link";
  return far.device.tier === device.tier ? "sideways link" : far.device.tier > device.tier ? "uplink" : "downlink";
}

// Such as "3 of 32 uplinks and 1 of 16 host links have findings".
function portSummary(device) {
  const parts = [...groupBy(device.ends, linkKind)].flatMap(([kind, ends]) => {
    const faulty = ends.filter(isFaulty).length;
    return faulty ? [kind === "port" ? counted(faulty, kind) : `${faulty} of ${counted(ends.length, kind)}`] : [];
  });
  return parts.length ? `${parts.join(" and ")} ${device.faulty === 1 ? "has a finding" : "have findings"}` : "";
}

for (const device of devices) {
  device.faulty = device.ends.filter(isFaulty).length;
  device.status = worst([...device.own, ...device.ends.flatMap((end) => end.link.findings)]);
  const own = device.own.filter((each) => SEVERITY[each.status]).map((each) => `${each.check}: ${each.status}`);
  device.summary = [...unique(own), portSummary(device)].filter(Boolean).join("; ") || (device.read ? "no finding" : "not checked");
}
const nodeNamed = new Map(nodes.map((node) => [node.lower, node]));
for (const audience of audiences) {
  for (const name of audience.names) {
    const node = nodeNamed.get(name);
    if (node) node.overall = worst([audience, { status: node.overall }]);
  }
}

const fabrics = data.fabrics.map(({ name, pods, above }) => {
  const fabric = { name, above: above.map((index) => devices[index]) };
  fabric.pods = pods.map((members, index) => ({ fabric, number: index + 1, switches: members.map((each) => devices[each]) }));
  for (const pod of fabric.pods) for (const device of pod.switches) device.pod = pod;
  return fabric;
});

// Words that name devices, alone or as hostlists, are alternatives. Every other word must be in a finding's text.
function parseSearch(text) {
  const known = (name) => devices.some((each) => each.lower === name) || audiences.some((each) => each.names.has(name));
  const names = new Set();
  const words = [];
  for (const word of text.toLowerCase().match(/(?:\[[^\]]*\]|\S)+/g) ?? []) {
    const listed = /[[,]/.test(word) && !data.findings.some((each) => each.text.includes(word) && !each.affects?.toLowerCase().includes(word));
    if (listed || known(word)) for (const name of listed ? expand(word) : [word]) names.add(name);
    else words.push(word);
  }
  const reached = new Set(audiences.filter((each) => [...each.names].some((name) => names.has(name))));
  const hasDevice = (device) =>
    names.size ? names.has(device.lower) : words.every((word) => `${device.lower} ${device.place ?? ""}`.toLowerCase().includes(word));
  const hasFinding = (finding) =>
    (!names.size || reached.has(finding.audience) || finding.at.some(hasDevice)) &&
    words.every((word) => finding.text.includes(word) || finding.at.some((device) => device.lower.includes(word)));
  return { empty: !names.size && !words.length, hasDevice, hasFinding };
}
