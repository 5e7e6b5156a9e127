// A fabric is drawn whole where it fits. A larger one is folded into pods, each of which opens into such a drawing.
const CHARACTER = 6.7;
const BOX = { thick: 22, gap: 4, rise: 84, margin: 46, mostAbove: 64 };
const CARD = { tile: 16, gap: 14, padding: 8, head: 36, stub: 26 };
const TIER_NAMES = ["NICs", "leaf", "spine", "core"];
const podName = (pod) => (isFolded(pod.fabric) ? `pod ${pod.number}` : pod.fabric.name);
const isFolded = (fabric) => fabric.pods.length > 1 || fabric.above.length > 0;
const podAddress = (pod, q) => address({ view: "picture", fabric: pod.fabric.name, pod: isFolded(pod.fabric) && pod.number, q });
const byTier = (switches) => [...groupBy(switches, (each) => each.tier)].sort(([a], [b]) => b - a);
const linked = (href, label, stop, ...parts) =>
  svg("a", { href, "aria-label": label, tabindex: stop ? 0 : -1 }, svg("title", {}, label), ...parts);
const shortened = (text, width) => (text.length * CHARACTER <= width ? text : `${text.slice(0, width / CHARACTER - 1)}\u2026`);

// Solid for a finding on the switch itself, and tinted for findings on its ports alone.
function paint(device, found) {
  const tinted = worst(device.own) !== device.status;
  return [device.status ?? (device.read ? "plain" : "unread"), tinted && "tinted", found.has(device) && "found"].filter(Boolean).join(" ");
}

function tiles(switches, x, y, width, found) {
  const across = Math.floor(width / CARD.tile);
  const parts = [];
  for (const [, members] of byTier(switches)) {
    members.forEach((device, index) => {
      const [left, top] = [x + (index % across) * CARD.tile, y + Math.floor(index / across) * CARD.tile];
      const sign = worst(device.own) ? SIGNS[device.status] : device.faulty > 9 ? "+" : device.faulty || null;
      parts.push(linked(deviceAddress(device), `${device.name}: ${device.summary}`, device.status,
        svg("rect", { x: left, y: top, width: CARD.tile - 2, height: CARD.tile - 2, rx: 2, class: paint(device, found) }),
        sign && svg("text", { x: left + CARD.tile / 2 - 1, y: top + 11, class: "sign" }, sign)));
    });
    y += Math.ceil(members.length / across) * CARD.tile + 5;
  }
  return { parts, bottom: y + CARD.padding - 5 };
}

const tally = (switches) => byTier(switches).reverse().map(([tier, own]) =>
  `${count(own.length)} ${own.length === 1 ? TIER_NAMES[tier] : ["", "leaves", "spines", "cores"][tier]}`).join(", ");

function card(switches, x, y, width, title, note, href, found) {
  const inner = width - 2 * CARD.padding;
  const { parts, bottom } = tiles(switches, x + CARD.padding, y + (note ? CARD.head : CARD.head - 12), inner, found);
  const frame = [
    svg("rect", { x, y, width, height: bottom - y, rx: 6, class: `card ${worst(switches) ?? ""}` }),
    svg("text", { x: x + CARD.padding, y: y + 15, class: "start strong" }, shortened(title, inner)),
    note && svg("text", { x: x + CARD.padding, y: y + 29, class: "start faint" }, shortened(note, inner)),
  ];
  return { parts: [href ? linked(href, `Open ${title} ${note}`, true, frame) : frame, parts].flat(), bottom };
}

function drawPods(fabric, room, found) {
  const across = Math.max(1, Math.min(fabric.pods.length, Math.floor((room - 10) / (room < 600 ? 160 : 220))));
  const step = (room - 10) / across;
  const top = fabric.above.length ? card(fabric.above, 1, 1, room - 2, tally(fabric.above), null, null, found) : { parts: [], bottom: 0 };
  const parts = [...top.parts];
  let y = top.bottom + 10;
  for (let start = 0; start < fabric.pods.length; start += across) {
    const row = fabric.pods.slice(start, start + across);
    const bus = `M6 ${top.bottom}V${y}H${36 + (row.length - 1) * step}`;
    if (fabric.above.length) parts.unshift(svg("path", { d: bus, class: "bus" }));
    y = CARD.gap + Math.max(...row.map((pod, index) => {
      const x = 9 + CARD.gap + index * step;
      const out = pod.switches.flatMap((each) => each.ends).filter((end) => end.far?.device.tier && end.far.device.pod !== pod);
      const faulty = out.filter(isFaulty);
      const status = worst(faulty.flatMap((end) => end.link.findings));
      const said = faulty.length ? `${SIGNS[status]} ${count(faulty.length)} of ${counted(out.length, "link")}` : counted(out.length, "link");
      parts.push(svg("path", { d: `M${x + 13} ${y}v${CARD.stub}`, class: status ? `faulty ${status}` : "bus" }),
        svg("text", { x: x + 20, y: y + 18, class: `start ${status ? `marked ${status}` : "faint"}` }, said));
      const drawn = card(pod.switches, x, y + CARD.stub, step - CARD.gap, `${podName(pod)}: ${pod.switches[0].name}\u2026`,
        tally(pod.switches), podAddress(pod, state().q), found);
      parts.push(...drawn.parts);
      return drawn.bottom;
    }));
  }
  return { parts, width: room, height: y };
}

// The switches outside a pod that it is cabled to. Of a great many, those with faulty links stand for the rest.
function outsiders(pod, found) {
  const ends = pod.switches.flatMap((each) => each.ends).filter((end) => end.far?.device.tier && end.far.device.pod !== pod);
  const all = unique(ends.map((end) => end.far.device)).sort((a, b) => naturally(a.name, b.name));
  const troubled = new Set(ends.filter(isFaulty).map((end) => end.far.device));
  const shown = all.filter((each) => all.length <= BOX.mostAbove || troubled.has(each) || worst(each.own) || found.has(each));
  return { shown, hidden: all.length - shown.length };
}

function drawPod(pod, room, found) {
  const { shown, hidden } = outsiders(pod, found);
  const rows = byTier([...pod.switches, ...shown]);
  const width = Math.max(room, ...rows.map(([, members]) => BOX.margin + members.length * (BOX.thick + BOX.gap)));
  const places = new Map();
  const boxes = [];
  let y = hidden ? 26 : 14;
  if (hidden) boxes.push(svg("text", { x: 0, y: 12, class: "start faint" }, `Not drawn: ${count(hidden)} more above, with no finding on their links to this pod.`));
  for (const [tier, members] of rows) {
    const step = (width - BOX.margin) / members.length;
    const label = (device) => (device.faulty ? `${device.name} ${SIGNS[device.status]}${device.faulty}` : device.name);
    const length = Math.max(...members.map((each) => label(each).length)) * CHARACTER + 12;
    const upright = length > step - BOX.gap;
    const [across, height] = upright ? [BOX.thick, length] : [length, BOX.thick];
    boxes.push(svg("text", { x: 0, y: y + height / 2 + 4, class: "start faint" }, TIER_NAMES[tier]));
    members.forEach((device, index) => {
      const x = BOX.margin + step * (index + 0.5);
      places.set(device, { x, top: y, bottom: y + height, across: Math.min(step - 2, Math.max(across, 44)) });
      boxes.push(linked(deviceAddress(device), `${device.name}: ${device.summary}`, true,
        svg("rect", { x: x - across / 2, y, width: across, height, rx: 4, class: paint(device, found) }),
        svg("text", { y: 4, transform: `translate(${x} ${y + height / 2})${upright ? "rotate(-90)" : ""}` }, label(device))));
    });
    y += height + BOX.rise;
  }
  y -= BOX.rise;
  boxes.push(svg("text", { x: 0, y: y + 19, class: "start faint" }, TIER_NAMES[0]), pod.switches.map((each) => hostBox(each, places.get(each))));
  return { parts: [...drawLinks(pod, places), ...boxes.flat()], width, height: y + BOX.thick + 10 };
}

function hostBox(device, { x, bottom, across }) {
  const ends = device.ends.filter((end) => end.far?.device.tier === 0);
  if (!ends.length) return null;
  const faulty = ends.filter(isFaulty);
  const status = worst(faulty.flatMap((end) => end.link.findings));
  const text = !status ? ends.length : across < 44 ? `${SIGNS[status]}${faulty.length}` : `${faulty.length}/${ends.length}`;
  return linked(deviceAddress(device), `${device.name}: ${faulty.length} of ${counted(ends.length, "host link")} with findings`, false,
    svg("rect", { x: x - across / 2, y: bottom + 4, width: across, height: BOX.thick, rx: 4, class: status ?? "plain" }),
    svg("text", { x, y: bottom + 19 }, `${text}`));
}

function drawLinks(pod, places) {
  const healthy = [];
  const faulty = [];
  for (const device of pod.switches) {
    for (const [peer, ends] of groupBy(device.ends.filter((end) => places.has(end.far?.device)), (end) => end.far.device)) {
      if (peer.pod === pod && (peer.tier - device.tier || naturally(peer.name, device.name)) < 0) continue;
      const [a, b] = [places.get(device), places.get(peer)].sort((one, other) => other.top - one.top);
      const d = a.top === b.top ? `M${a.x} ${a.top}Q${(a.x + b.x) / 2} ${a.top - 28} ${b.x} ${b.top}` : `M${a.x} ${a.top}L${b.x} ${b.bottom}`;
      const status = worst(ends.flatMap((end) => end.link.findings));
      const said = `${device.name} to ${peer.name}: ${ends.filter(isFaulty).length} of ${counted(ends.length, "link")} with findings`;
      if (status) faulty.push(linked(deviceAddress(device, peer), said, true, svg("path", { d, class: `faulty ${status}` })));
      else healthy.push(d);
    }
  }
  return [svg("path", { d: healthy.join(""), "stroke-width": healthy.length > 200 ? 0.15 : 0.6 }), ...faulty];
}

// Zooming changes the picture's size inside a frame that scrolls, which fingers, wheels and arrow keys all can move.
function zoomable({ parts, width, height }, name) {
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "group", "aria-label": name }, parts);
  const frame = html("div", { class: "frame", tabindex: 0, role: "region", "aria-label": `${name}; + and - zoom` }, picture);
  const zoom = (factor) => {
    const before = picture.getBoundingClientRect().width;
    const after = factor ? Math.min(6 * width, Math.max(frame.clientWidth, before * factor)) : frame.clientWidth;
    const centre = [frame.scrollLeft + frame.clientWidth / 2, frame.scrollTop + frame.clientHeight / 2];
    frame.style.maxHeight = factor ? `${Math.max(frame.offsetHeight, innerHeight * 0.8)}px` : "";
    picture.setAttribute("width", after);
    frame.scrollTo(centre[0] * after / before - frame.clientWidth / 2, centre[1] * after / before - frame.clientHeight / 2);
  };
  const KEYS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 };
  frame.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => key in KEYS && !ctrlKey && !metaKey && zoom(KEYS[key]));
  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15);
  }, { passive: false });
  frame.addEventListener("dragstart", (event) => event.preventDefault());
  frame.addEventListener("mousemove", (event) => event.buttons === 1 && frame.scrollBy(-event.movementX, -event.movementY));
  const buttons = [["+", "Zoom in", 1.5], ["\u2212", "Zoom out", 1 / 1.5], ["Fit", "Fit the width", 0]]
    .map(([text, label, factor]) => button(text, { "aria-label": label, class: "zoom" }, () => zoom(factor)));
  return { frame, buttons };
}

function pictureSections(search, now) {
  const matches = search.empty ? [] : devices.filter(search.hasDevice);
  const found = new Set(matches.flatMap((device) => (device.tier ? [device] : leavesOf(device))));
  const room = $("main").clientWidth - (innerWidth < 700 ? 22 : 38);
  return fabrics.filter((fabric) => !now.fabric || fabric.name === now.fabric).map((fabric) => {
    const folded = isFolded(fabric);
    const pod = folded ? fabric.pods[now.pod - 1] : fabric.pods[0];
    const name = `Fabric ${fabric.name}${folded && pod ? `, ${podName(pod)} of ${fabric.pods.length}` : ""}`;
    const { frame, buttons } = zoomable(pod ? drawPod(pod, room, found) : drawPods(fabric, room, found), name);
    const back = folded && pod ? html("a", { id: "fold", href: address({ view: "picture", q: now.q }) }, "All pods") : null;
    const hint = pod ? "A number counts a switch's ports with findings." : "Open a pod by its title. A square is a switch, and its number counts its ports with findings.";
    return html("section", { class: "picture" }, html("h2", {}, name),
      html("div", { class: "controls" }, buttons, back, legend(["fail", "unknown", "warn", "waived"]), small(hint)), frame);
  });
}
