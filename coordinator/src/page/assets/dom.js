// Builds and updates elements. A string only ever becomes a text node, so nothing needs escaping.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Gives `live` the children of `fresh`, and touches only what differs, so that focus, selection and scrolling stay.
// Children are matched by `data-key`, or else by their order among those of their kind.
export function patch(live, fresh) {
  const [present, wanted] = [live, fresh].map(childrenByKey);
  for (const [key, child] of present) if (!wanted.has(key)) child.remove();
  let place = live.firstChild;
  for (const [key, child] of wanted) {
    const kept = present.get(key);
    if (kept && !kept.isEqualNode(child)) update(kept, child);
    if (kept === place) place = place.nextSibling;
    else live.insertBefore(kept ?? child, place);
  }
}

function childrenByKey(parent) {
  const seen = new Map();
  const entry = (child) => {
    const kind = `${child.nodeName} ${child.dataset?.key}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${kind} ${seen.get(kind)}`, child];
  };
  return new Map(Array.from(parent.childNodes, entry));
}

function update(live, fresh) {
  if (live instanceof Text) {
    live.data = fresh.data;
    return;
  }
  for (const name of live.getAttributeNames()) if (!fresh.hasAttribute(name)) live.removeAttribute(name);
  for (const { name, value } of fresh.attributes) live.setAttribute(name, value);
  patch(live, fresh);
}

// Keeps a right-to-left name from reordering its neighbours.
export const isolated = (text) => html("bdi", {}, text);

export const badge = (state) => html("span", { class: `badge ${state}` }, state);

export const note = (text) => html("p", { class: "quiet" }, text);

export const facts = (entries) =>
  html(
    "dl",
    {},
    entries.map(([name, value]) => html("div", { "data-key": name }, html("dt", {}, name), html("dd", {}, value))),
  );

// Each column is a heading and a function of the row. A narrow window shows the heading beside each cell.
export function table(columns, rows, keyOf = () => "") {
  const cells = (row) => columns.map(([name, cell]) => html("td", { "data-label": name }, cell(row)));
  const head = html(
    "tr",
    {},
    columns.map(([name]) => html("th", {}, name)),
  );
  const body = rows.map((row) => html("tr", { "data-key": keyOf(row) }, cells(row)));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, body));
}

// JSON has null for a number that is not finite.
const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en", options);
  return (number) => (number === null ? "not finite" : format(number));
};
export const whole = formatter({ maximumFractionDigits: 0 });
export const precise = formatter({ minimumSignificantDigits: 4, maximumSignificantDigits: 4, useGrouping: false });
export const brief = formatter({ notation: "compact", maximumSignificantDigits: 4 });
export const percent = formatter({ style: "percent" });
