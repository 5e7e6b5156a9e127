// The header, the controls, and which sections make up each view.
const hasSwitches = devices.some((device) => device.tier);
const VIEWS = {
  overview: {
    title: "Overview",
    sections: (search, filter, now) => [matchesSection(search), pictureSections(search, now),
      devices.some((device) => device.tier && device.status) ? switchesSection(filter, 5) : null, changesSection(),
      findingsSection([...filter], data.findings.length)],
  },
  findings: { title: "Findings", sections: (search, filter) => [findingsSection([...filter], data.findings.length)] },
  switches: { title: hasSwitches && "Switches", sections: (search, filter) => [switchesSection(filter, PAGE_ROWS)] },
  nodes: { title: nodes.length && "Nodes", sections: (search, filter, now) => [nodesSection(search, now)] },
  picture: { title: fabrics.length && "Picture", sections: (search, filter, now) => pictureSections(search, now) },
  jobs: { title: `Cable jobs (${count(data.jobs.length)})`, sections: (search, filter) => [jobsSection(filter)] },
  history: { title: data.history && "History", sections: () => [historySection(data.history ?? [], false)] },
  device: { sections: (search, filter, now) => [...deviceSections(now), deviceHistory(now)] },
};

function showHeader() {
  const title = `fabricops ${data.command}${data.site ? `: ${data.site}` : ""}`;
  document.title = `${data.status.toUpperCase()} - ${title}`;
  fill($("#verdict"), { class: data.status }, [data.status.toUpperCase()]);
  $("#title").append(title);
  $("#tally").append(data.tally);
  $("#covers").append(data.covers);
  for (const [name, hostlist] of data.hostlists) {
    $("#hostlists").append(html("dt", {}, name), html("dd", {}, clipped(hostlist)));
  }
}

function changesSection() {
  const lines = data.changed.length ? data.changed : ["Nothing."];
  return data.since && section("changes", `Changed since ${data.since}`, html("ul", {}, lines.map((line) => html("li", {}, line))));
}

function show() {
  const now = state();
  const view = Object.hasOwn(VIEWS, now.view) ? now.view : "overview";
  const hidden = (now.hide ?? "").split(" ");
  if ($("#search").value !== (now.q ?? "")) $("#search").value = now.q ?? "";
  $("#check").value = now.check ?? "";
  for (const box of document.querySelectorAll("#statuses input")) box.checked = !hidden.includes(box.value);
  for (const tab of $("nav").children) {
    tab.href = address({ view: tab.dataset.view, q: now.q, check: now.check, hide: now.hide });
    tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  }
  let search = parseSearch("");
  $("#problem").textContent = "";
  try {
    search = parseSearch(now.q ?? "");
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    $("#problem").textContent = `${error.message} The search is not applied.`;
  }
  const filter = new Set(data.findings.filter((each) =>
    !hidden.includes(each.status) && (!now.check || each.check === now.check) && search.hasFinding(each)));
  $("main").className = view;
  $("main").replaceChildren(...VIEWS[view].sections(search, filter, now).flat().filter(Boolean));
}

// Typing replaces the address rather than adding to the history, but for the first key in a device's view.
function applyControls() {
  const hide = [...document.querySelectorAll("#statuses input:not(:checked)")].map((box) => box.value).join(" ");
  const leaves = state().view === "device";
  const wanted = { ...(leaves ? {} : state()), q: $("#search").value, check: $("#check").value, hide };
  history[leaves ? "pushState" : "replaceState"](null, "", address(wanted));
  show();
}

function setUpControls() {
  for (const [view, { title }] of Object.entries(VIEWS)) if (title) $("nav").append(html("a", { "data-view": view }, title));
  fill($("#check"), {}, unique(data.findings.map((each) => each.check)).sort().map((check) => html("option", {}, check)));
  for (const status of Object.keys(SEVERITY)) {
    const number = data.findings.filter((finding) => finding.status === status).length;
    if (number) $("#statuses").append(html("label", {}, html("input", { type: "checkbox", value: status }), ` ${status} (${count(number)})`));
  }
  $("#filters").addEventListener("input", applyControls);
  $("main").addEventListener("click", ({ target }) => {
    const row = target.closest("[data-href]");
    if (row && !target.closest("a")) location.hash = row.dataset.href;
  });
  addEventListener("hashchange", () => {
    show();
    if (!$("nav").contains(document.activeElement)) $("main").focus({ preventScroll: true });
    if ($("nav").getBoundingClientRect().top < 0) $("nav").scrollIntoView();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === $("#search")) return;
    event.preventDefault();
    $("#search").select();
    $("#search").focus();
  });
  addEventListener("beforeprint", () => {
    for (const more of document.querySelectorAll("#jobs .more")) while (!more.hidden) more.click();
  });
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width !== innerWidth && $(".picture")) show();
    width = innerWidth;
  });
}

showHeader();
setUpControls();
show();
