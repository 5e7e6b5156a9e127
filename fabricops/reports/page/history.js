// The worst links of the last 30 days, and the timeline of each.
function historySection(links, open) {
  const timeline = (link) => html("details", open ? { open: "" } : {}, html("summary", {}, counted(link.events.length, "event")),
    html("ul", {}, link.events.map((cells) => html("li", {}, cells.join(" \u00b7 ")))));
  const plots = (link) => link.plots.map(([end, name, plot, figure]) => html("div", {}, html("code", {}, plot), small(`${name} at ${end}: ${figure}`)));
  const cells = (link) => [link.link, link.peer, count(link.episodes), count(link.drops), count(link.errors), plots(link), timeline(link)];
  const shown = links.length ? "The last 30 days, the worst link first." : "No link has failed or counted an error in the last 30 days.";
  return section("history", "History", html("p", {}, shown),
    table(["Link", "Peer", "Episodes", "Drops", "Errors", "When", "Timeline"], links, cells, PAGE_ROWS));
}

function deviceHistory({ device }) {
  const own = (data.history ?? []).filter((link) => [link.link, link.peer].some((end) => end?.split(/[:/]/)[0] === device));
  return own.length ? historySection(own, true) : null;
}
