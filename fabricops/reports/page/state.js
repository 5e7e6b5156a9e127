// What is shown is kept in the address after "#", so that every view has a link and the Back button works.
const $ = (selector) => document.querySelector(selector);
const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const address = (wanted) => `#${new URLSearchParams(Object.entries(wanted).filter(([, value]) => value))}`;
const deviceAddress = (device, peer) => address({ view: "device", device: device.name, peer: peer?.name });

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value != null) element.setAttribute(name, value);
  for (const child of children.flat(2)) if (child != null) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function button(label, attributes, action) {
  const element = html("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", action);
  return element;
}

const badge = (status) => html("span", { class: `badge ${status}` }, status === "skipped" ? "not checked" : status);
const small = (text) => (text ? html("small", {}, text) : null);
const deviceLink = (device, text = device.name) => html("a", { href: deviceAddress(device) }, text);
const section = (id, title, ...children) => html("section", { id }, html("h2", {}, title), ...children);

// A long list is shown a part at a time. On a phone each row becomes a card, with its cells labelled.
function table(columns, items, cellsOf, first) {
  const body = html("tbody", {});
  const extend = (rows) => {
    for (const item of items.slice(body.rows.length, body.rows.length + rows)) {
      body.append(html("tr", {}, cellsOf(item).map((cell, index) => html("td", { "data-label": columns[index] }, cell))));
    }
    more.hidden = body.rows.length === items.length;
    more.textContent = `Show more (${count(items.length - body.rows.length)} left)`;
  };
  const more = button("", { class: "more" }, () => extend(1000));
  extend(first);
  const head = html("thead", {}, html("tr", {}, columns.map((name) => html("th", { scope: "col" }, name))));
  return items.length ? [html("table", { class: "list" }, head, body), more] : [];
}
