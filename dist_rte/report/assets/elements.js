// Building blocks. Every string becomes a text node or an attribute's value, and none is parsed as HTML.

const PALETTE = ["#3a76d2", "#e8863a", "#2fa37c", "#d2567f", "#8a68cf", "#b89b1e", "#2ba8c4", "#8c6a55"];
const GREY = "#aab3c2";

const FIGURES = new Map([
  ["map", "MAP"],
  ["mrr", "MRR"],
  ["hits_at_1", "Hits@1"],
  ["hits_at_3", "Hits@3"],
  ["hits_at_10", "Hits@10"],
  ["mean_rank", "Mean rank"],
  ["accuracy", "Accuracy"],
  ["depth_correlation", "Correlation of radius with depth"],
]);
const SPLITS = { test: "test", valid: "validation", train: "training" };

function filled(node, { style, ...attributes }, children) {
  Object.assign(node.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...text) => html("p", { class: "note" }, ...text);
const dot = (colour, kind = "") => html("span", { class: `dot ${kind}`, style: { background: colour } });
const key = (colour, text, kind) => html("span", {}, dot(colour, kind), text);
const legend = (...keys) => html("div", { class: "legend" }, ...keys);
const runKey = (run) => key(run.colour, run.label);

const isHierarchy = (run) => run.settings.task === "hierarchy";
/** What a run's speed counts. */
const trainedOn = (run) => (isHierarchy(run) ? "edges" : "triples");

/** The label of each entity that has one, by its name. */
const LABELS = new Map();
const shownName = (name) => LABELS.get(name) ?? name;
const fullName = (name) => (LABELS.has(name) ? `${LABELS.get(name)} (${name})` : name);

const DIFFERENCES = new Map([
  ["hierarchy", "they trained on different hierarchies"],
  ["triples", "their held-out triples differ"],
  ["candidates", "they rank among different entities"],
  ["filter", "different known triples are filtered out of their ranks"],
  ["sample", "they were measured on different samples of the triples"],
]);

/** The runs in groups. Those of a group have the same `basisOf(run)`, so their figures can be compared. */
function comparable(runs, basisOf) {
  const identity = (run) => JSON.stringify(basisOf(run));
  return [...new Set(runs.map(identity))].map((each) => runs.filter((run) => identity(run) === each));
}

/** Says why the `figures` of these runs are shown apart. Nothing, if they are all comparable. */
function whyApart(figures, runs, basisOf) {
  const differs = ([part]) => new Set(runs.map((run) => basisOf(run)[part])).size > 1;
  const [, reason] = [...DIFFERENCES].find(differs) ?? [];
  return reason && html("p", { class: "apart" }, `${figures} are not comparable across all runs, and are shown apart: ${reason}.`);
}

const locate = (name) => document.dispatchEvent(new CustomEvent("locate", { detail: name }));

/** A name that finds itself in the pictures when it is clicked. */
function nameButton(name, attributes = {}) {
  return html("button", { class: "name", title: name, onclick: () => locate(name), ...attributes }, shownName(name));
}

function menu(label, titles, choose) {
  const onchange = (event) => choose(event.target.selectedIndex);
  return html("select", { "aria-label": label, onchange }, titles.map((title) => html("option", {}, title)));
}

/** With `labelled`, each row's first cell is its heading. */
function table(header, rows, labelled = false) {
  const cells = (row) => row.map((cell, column) => html(labelled && !column ? "th" : "td", {}, cell));
  const head = header && html("thead", {}, html("tr", {}, header.map((cell) => html("th", {}, cell))));
  const body = html("tbody", {}, rows.map((row) => html("tr", {}, cells(row))));
  return html("div", { class: "scroll" }, html("table", {}, head, body));
}

/** Parts are [share of the width, colour]. */
function track(parts, kind = "") {
  const piece = ([share, background]) => html("span", { style: { width: `${100 * share}%`, background } });
  return html("span", { class: `track ${kind}` }, parts.map(piece));
}

const count = (value) => Math.round(value).toLocaleString("en");
const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });
const percent = (share) => `${Math.round(100 * share)}%`;

function figure(name, value) {
  if (value === undefined || value === null) return "–";
  if (name !== "mean_rank") return value.toFixed(3);
  return value < 100 ? value.toFixed(value < 10 ? 2 : 1) : count(value);
}

function duration(seconds) {
  const [size, unit] = seconds >= 5400 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : seconds >= 1 ? [1, "s"] : [0.001, "ms"];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}
