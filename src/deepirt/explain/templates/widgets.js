// Tables, charts and coloured cells. Users' text reaches the page only as text nodes, or escaped.
const byId = (id) => document.getElementById(id);
const BLUE = "#3d8bd4";
const ORANGE = "#e0663f";
const GREY = "#737f8c"; // readable on a light page and on a dark one

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function escaped(text) {
  return text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

/** Objects, each with its place as `n`, from a table by column. */
function records(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, n) => {
    const record = { n };
    for (const name of names) record[name] = columns[name][n];
    return record;
  });
}

/** Typed arrays by name, from those that page_data.packed wrote. */
async function unpack(packed) {
  const arrays = {};
  for (const [name, { kind, gzip }] of Object.entries(packed)) {
    const text = atob(gzip);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
    arrays[name] = new window[`${kind}Array`](await new Response(stream).arrayBuffer());
  }
  return arrays;
}

const grouped = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const inPercent = (value) => `${value}%`;
const decimals = (places) => (value) => value.toFixed(places).replace("-", "−");

/** From red at 0, through the page's own colour, to blue at 1. */
function tint(share) {
  const depth = Math.min(1, Math.abs(2 * share - 1));
  return `background: rgb(${share < 0.5 ? "224 84 50" : "61 139 212"} / ${(0.7 * depth).toFixed(2)})`;
}

// A cell with `data-says` gives its value to a pointer, a finger or the keyboard.
for (const name of ["focusin", "pointerover", "click"]) {
  document.addEventListener(name, (event) => {
    const focused = document.activeElement?.dataset?.says;
    byId("readout").textContent = event.target.closest?.("[data-says]")?.dataset.says ?? focused ?? "";
  });
}

// A column has a `title`, a `kind` (its CSS class), a `value` to sort by, and perhaps `show`.
function nameColumn(title, value, show) {
  return { title, kind: "name", value, show, isText: true };
}

function wordsColumn(title, value, show) {
  return { title, kind: "words", value, show, isText: true };
}

function figureColumn(title, key, spell) {
  const show = (row) => (row[key] === null ? "–" : spell(row[key]));
  return { title, kind: "figure", value: (row) => row[key], show };
}

function intervalColumn(title, key, spell) {
  const show = (row) => {
    if (row[key] === null) return "–";
    const interval = `${spell(row[`${key}_low`])} to ${spell(row[`${key}_high`])}`;
    return element("span", {}, spell(row[key]), " ", element("small", {}, interval));
  };
  return { title, kind: "figure", value: (row) => row[key], show };
}

function flagsColumn(title, flagsOf) {
  const paragraph = (flag) => {
    const [kind] = flag.split(":");
    return element("p", {}, element("b", {}, kind), flag.slice(kind.length));
  };
  const show = (row) => (flagsOf(row).length ? element("div", {}, ...flagsOf(row).map(paragraph)) : "");
  return wordsColumn(title, (row) => flagsOf(row).join("; "), show);
}

function shown(column, row) {
  const content = (column.show ?? column.value)(row);
  return typeof content === "string" ? document.createTextNode(content) : content;
}

/** A blank sorts last, in either direction. */
function addOrder(name, compare) {
  const isBlank = (value) => value === null || value === "";
  const ordered = (sign) => (a, b) =>
    isBlank(a) || isBlank(b) ? isBlank(a) - isBlank(b) : sign * compare(a, b);
  DataTable.type(name, { order: { asc: ordered(1), desc: ordered(-1) } });
}
addOrder("natural", new Intl.Collator(undefined, { numeric: true }).compare);
addOrder("figure", (a, b) => a - b);

function libraryColumn(column) {
  return {
    title: escaped(column.title),
    className: column.kind,
    type: column.isText ? "natural" : "figure",
    searchable: Boolean(column.isText),
    orderSequence: ["asc", "desc"],
    data: null,
    render(_, purpose, row) {
      if (purpose === "display") return column.show ? shown(column, row) || "" : escaped(column.value(row));
      // DataTables reads the text that it searches as HTML.
      return purpose === "filter" ? escaped(column.value(row)) : column.value(row);
    },
    createdCell: (cell) => cell.setAttribute("data-label", column.title),
  };
}

function plainRows(columns, rows) {
  const cell = (column, row) => element("td", { class: column.kind }, shown(column, row));
  return rows.map((row) => element("tr", {}, ...columns.map((column) => cell(column, row))));
}

function plainTable(columns, rows) {
  const titles = columns.map((column) => element("th", { class: column.kind }, column.title));
  const body = element("tbody");
  for (const row of plainRows(columns, rows)) body.append(row);
  return element("table", {}, element("thead", {}, element("tr", {}, ...titles)), body);
}

const listings = new Map();

/** A table that sorts, searches and pages. In print, it has every row that passes its filters. */
class Listing {
  constructor(id, columns, rows, pageLength = 10) {
    listings.get(id)?.table.destroy();
    listings.set(id, this);
    this.columns = columns;
    this.printed = element("div", { class: "printed" });
    const node = element("table");
    byId(id).replaceChildren(node, this.printed);
    this.table = new DataTable(node, {
      data: rows,
      columns: columns.map(libraryColumn),
      order: [],
      autoWidth: false,
      pageLength,
      lengthMenu: [10, 25, 100, 500],
      layout: { topStart: "search", topEnd: "pageLength", bottomEnd: { paging: { buttons: 5, firstLast: false } } },
      language: { info: "_START_ to _END_ of _TOTAL_", lengthMenu: "_MENU_ rows" },
    });
  }

  rows() {
    return this.table.rows({ search: "applied", order: "applied" }).data().toArray();
  }

  filter(keeps) {
    this.table.search.fixed("chosen", (_, row) => keeps(row)).draw();
  }

  forPrint() {
    return [plainTable(this.columns, this.rows())];
  }
}

addEventListener("beforeprint", () => {
  for (const listing of listings.values()) {
    const all = listing.table.rows().count();
    const kept = listing.rows().length;
    const note = kept < all ? [element("p", { class: "small" }, `Filtered: ${grouped(kept)} of ${counted(all, "row")}.`)] : [];
    listing.printed.replaceChildren(...note, ...listing.forPrint());
  }
});
addEventListener("afterprint", () => listings.forEach((listing) => listing.printed.replaceChildren()));

Chart.defaults.color = GREY;
Chart.defaults.borderColor = "rgb(128 128 128 / 0.2)";
Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.plugins.legend.labels.boxWidth = 14;

function axis(text, more = {}) {
  return { title: { display: true, text }, ...more };
}

function series(label, data, colour, more = {}) {
  return { label, data, borderColor: colour, backgroundColor: colour, pointHitRadius: 12, clip: 8, ...more };
}

/** Draws in a box, in place of any chart that it holds. `description` is for a screen reader. */
function drawChart(box, description, { type = "line", labels, datasets, x, y, ...options }) {
  const old = box.querySelector("canvas");
  if (old) Chart.getChart(old).destroy();
  const canvas = element("canvas", { role: "img", "aria-label": description });
  box.replaceChildren(canvas);
  const plugins = { legend: { display: datasets.length > 1 }, ...options.plugins };
  new Chart(canvas, { type, data: { labels, datasets }, options: { ...options, plugins, scales: { x, y } } });
}

/** Draws once, as a section comes near the screen or is printed, so that the page opens sooner. */
function whenNear(id, draw) {
  const drawOnce = () => {
    observer.disconnect();
    removeEventListener("beforeprint", drawOnce);
    draw();
  };
  const observer = new IntersectionObserver((seen) => seen.some((each) => each.isIntersecting) && drawOnce(), { rootMargin: "600px" });
  observer.observe(byId(id));
  addEventListener("beforeprint", drawOnce);
}
