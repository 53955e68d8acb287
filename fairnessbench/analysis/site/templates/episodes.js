"use strict";
// The table of episodes. Only one page of rows is ever in the document, and data enters it only as text.
const PAGE = 25;
const COLUMNS = ["task", "entrant", "score", "closed", "price", "outcome", "ranking", "repeat", "steps", "cost"];
const SEARCHED = ["entrant", "model", "task", "outcome", "ranking", "exception"];
const DECIMALS = { repeat: 0, score: 3, closed: 3, price: 3, steps: 0, cost: 4 };

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("episode-data").textContent);
const tags = new Map(Object.entries(data.tags));
const episodes = data.rows.map((row) => Object.fromEntries(data.keys.map((key, i) => [key, row[i]])));
const table = byId("episode-table");
const filters = [...byId("filters").querySelectorAll("input, select")];
// The browser keeps this, so coming back from an episode, by its link too, finds the table as it was left.
const view = history.state ?? JSON.parse(kept((storage) => storage.getItem(location.pathname)) ?? "null") ?? { sort: null, descending: false, first: 0, filters: {} };
let matching = [];

function kept(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // a browser may refuse storage to files
  }
}

function add(parent, name, properties) {
  return parent.appendChild(Object.assign(document.createElement(name), properties));
}

function addLink(cell, text, href) {
  const link = add(cell, "a", { href });
  for (const part of text.match(/[^_]*_?/g)) link.append(part, document.createElement("wbr")); // may wrap after _
}

function select() {
  const { search = "", ...chosen } = view.filters;
  const terms = search.toLowerCase().split(/\s+/).filter(Boolean);
  const required = Object.entries(chosen).filter(([, value]) => value);
  matching = episodes.filter(
    (episode) =>
      required.every(([key, value]) => episode[key] === value) &&
      terms.every((term) => SEARCHED.map((key) => episode[key]).join(" ").toLowerCase().includes(term)),
  );
  if (!view.sort) return;
  const compare = view.sort in DECIMALS ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  matching.sort(({ [view.sort]: a }, { [view.sort]: b }) =>
    a === null || b === null ? (a === null) - (b === null) : compare(a, b) * (view.descending ? -1 : 1),
  );
}

function drawCell(row, episode, key) {
  const value = episode[key];
  const cell = add(row, "td", { className: key in DECIMALS ? "number" : "text" });
  if (key === "task") addLink(cell, value, episode.page);
  else if (value === null) cell.append(key === "cost" ? "unknown" : "n/a");
  else if (key in DECIMALS) cell.append((key === "cost" ? "$" : "") + value.toFixed(DECIMALS[key]).replace(/^-(?=[0.]+$)/, ""));
  else cell.append(value);
  const tag = key === "entrant" && tags.get(value);
  if (tag) {
    cell.append(" ");
    add(cell, "span", { className: tag.startsWith("replay") ? "tag warning" : "tag", textContent: tag });
  }
}

function draw() {
  if (view.first >= matching.length) view.first = 0;
  const shown = matching.slice(view.first, view.first + PAGE);
  table.tBodies[0].replaceChildren();
  for (const episode of shown) {
    const row = table.tBodies[0].insertRow();
    for (const key of COLUMNS) drawCell(row, episode, key);
  }
  COLUMNS.forEach((key, i) => {
    const order = key !== view.sort ? "none" : view.descending ? "descending" : "ascending";
    table.tHead.rows[0].cells[i].setAttribute("aria-sort", order);
  });
  const [from, to, total] = [view.first + 1, view.first + shown.length, matching.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = shown.length ? `${from} to ${to} of ${total}` : "No episode matches.";
  byId("previous").disabled = view.first === 0;
  byId("next").disabled = view.first + PAGE >= matching.length;
  history.replaceState(view, "");
  kept((storage) => storage.setItem(location.pathname, JSON.stringify(view)));
}

function change(changes) {
  Object.assign(view, changes, { first: 0 });
  select();
  draw();
}

function turn(rows, otherButton) {
  view.first += rows;
  draw();
  if (byId(rows > 0 ? "next" : "previous").disabled) otherButton.focus(); // or the keyboard would lose its place
}

const header = table.tHead.insertRow();
for (const key of COLUMNS) {
  const cell = add(header, "th", { scope: "col", className: key in DECIMALS ? "number" : "text" });
  add(cell, "button", { textContent: key }).onclick = () =>
    change({ sort: key, descending: view.sort === key ? !view.descending : key in DECIMALS });
}
for (const filter of filters) {
  if (filter.options) {
    for (const value of [...new Set(episodes.map((episode) => episode[filter.name]))].sort()) {
      const tag = filter.name === "entrant" && tags.get(value);
      filter.add(new Option(tag ? `${value} (${tag})` : value, value));
    }
  }
  filter.value = view.filters[filter.name] ?? "";
  view.filters[filter.name] = filter.value; // a rewritten report may no longer offer the choice
  filter.oninput = () => change({ filters: { ...view.filters, [filter.name]: filter.value } });
}
byId("previous").onclick = () => turn(-PAGE, byId("next"));
byId("next").onclick = () => turn(PAGE, byId("previous"));
addEventListener("hashchange", () => history.replaceState(view, ""));
select();
draw();
