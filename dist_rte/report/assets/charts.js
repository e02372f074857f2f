// Learning curves, and where the time went.

const CURVES = new Map([
  ["loss", "Training loss"],
  ["valid_mrr", "Validation MRR"],
  ["valid_sampled_mrr", "Validation MRR, among a sample of entities"],
  ["valid_mean_rank", "Validation mean rank"],
  ["valid_sampled_mean_rank", "Validation mean rank, among a sample of entities"],
  ["valid_accuracy", "Validation accuracy"],
  ["triples_per_second", "Triples a second"],
]);
const PHASE_COLOURS = { training: PALETTE[0], reading: PALETTE[2], pulling: PALETTE[1], pushing: PALETTE[5], waiting: PALETTE[3] };
const CHART = { width: 380, height: 220, left: 46, right: 14, top: 12, bottom: 34 };

/** Round numbers from at most `low` to at least `high`. */
function ticks(low, high, leastStep = 0) {
  const rough = Math.max((high - low || Math.abs(high) || 1) / 5, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const length = Math.max(2, Math.ceil(high / step) - first + 1);
  return Array.from({ length }, (_, index) => (first + index) * step);
}

const scale = (marks, from, to) => (value) => from + ((to - from) * (value - marks[0])) / (marks.at(-1) - marks[0]);

function lineChart(name, runs, isApart) {
  const { width, height, left, right, top, bottom } = CHART;
  const all = runs.flatMap((run) => run.curves[name]);
  const values = all.map(([, value]) => value);
  const epochs = ticks(0, Math.max(...all.map(([epoch]) => epoch)), 1);
  const levels = ticks(name === "triples_per_second" ? 0 : Math.min(...values), Math.max(...values));
  const x = scale(epochs, left, width - right);
  const y = scale(levels, height - bottom, top);

  const curve = (run) => {
    const points = run.curves[name];
    const mark = ([epoch, value]) => {
      const isModel = name.startsWith("valid_") && epoch === run.model_epoch;
      const fill = isModel ? "white" : points.length < 30 ? run.colour : "transparent";
      const look = { r: isModel ? 4 : 2.5, fill, stroke: isModel ? run.colour : "none", "stroke-width": 2 };
      const tip = svg("title", {}, `${run.label}, epoch ${epoch}: ${compact(value)}`);
      return svg("circle", { cx: x(epoch), cy: y(value), ...look }, tip);
    };
    const line = points.map(([epoch, value]) => `${x(epoch)},${y(value)}`).join(" ");
    return svg("g", {}, svg("polyline", { points: line, stroke: run.colour }), points.map(mark));
  };
  const title = CURVES.get(name).replace("Triples", isHierarchy(runs[0]) ? "Edges" : "Triples");
  const text = (content, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, content);
  const chart = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    levels.map((level) => svg("line", { x1: left, x2: width - right, y1: y(level), y2: y(level) })),
    levels.map((level) => text(compact(level), left - 6, y(level) + 4, "end")),
    epochs.map((epoch) => text(compact(epoch), x(epoch), height - bottom + 16, "middle")),
    text("epoch", (left + width - right) / 2, height - 3, "middle"),
    runs.map(curve),
  );
  return html("figure", {}, html("h3", {}, title), chart, isApart && legend(runs.map(runKey)));
}

function curves(runs) {
  const having = (name) => runs.filter((run) => run.curves[name]);
  const names = [...CURVES.keys()].filter((name) => having(name).length);
  if (!names.length) return [note("No epoch has ended yet.")];
  const basisOf = (run) => run.validation_basis;
  const validations = names.filter((name) => name.startsWith("valid_"));
  const charts = (name) => {
    const groups = validations.includes(name) ? comparable(having(name), basisOf) : [having(name)];
    return groups.map((group) => lineChart(name, group, groups.length > 1));
  };
  return [
    validations.map((name) => whyApart("Validation curves", having(name), basisOf)).find(Boolean),
    html("div", { class: "columns" }, names.flatMap(charts)),
    runs.length > 1 && legend(runs.map(runKey)),
    validations.length && note("A ring marks the epoch whose model this page shows."),
  ];
}

function times(runs) {
  const total = (run) => Object.values(run.seconds).reduce((sum, seconds) => sum + seconds);
  const longest = Math.max(...runs.map(total));
  if (!longest) return [note("No epoch has ended yet.")];
  const phases = Object.keys(runs[0].seconds).filter((phase) => runs.some((run) => run.seconds[phase]));
  const colour = (phase) => PHASE_COLOURS[phase] ?? GREY;
  const bar = (run) => [
    html("h3", {}, `${run.label}: ${duration(total(run))}`),
    track(phases.map((phase) => [run.seconds[phase] / longest, colour(phase)]), "tall"),
  ];
  const share = (run, phase) =>
    total(run) ? `${duration(run.seconds[phase])} (${percent(run.seconds[phase] / total(run))})` : "–";
  const row = (run) => [
    run.label,
    ...phases.map((phase) => share(run, phase)),
    run.bytes_moved ? `${compact(run.bytes_moved / 1e6)} MB` : "–",
  ];
  return [
    ...runs.flatMap(bar),
    table(["", ...phases.map((phase) => key(colour(phase), phase)), "sent between workers"], runs.map(row)),
    note("The epochs' wall time, as the mean over the workers. Preparing, validation and checkpoints are not counted."),
  ];
}
