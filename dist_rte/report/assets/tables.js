// The summary, the metrics, the examples and the settings.

/** A row for each [label, what to show of a run], and a column for each run. */
function sideBySide(runs, facts, isNamed = runs.length > 1) {
  const rows = facts.map(([label, read]) => [label, ...runs.map((run) => read(run) || "–")]);
  return table(isNamed && ["", ...runs.map(runKey)], rows, true);
}

function stateOf({ finished, epochs, model_epoch, settings }) {
  const done = `${count(epochs)} of ${count(settings.epochs)}`;
  const state = !finished ? ", unfinished" : epochs < settings.epochs ? ", stopped early" : "";
  return `${done}${state}; ${model_epoch === null ? "no checkpoint yet" : `the model is that of epoch ${count(model_epoch)}`}`;
}

function triplesOf(run, ranked) {
  const all = `${count(run.evaluation.triples)} ${SPLITS[run.split]} triples`;
  return ranked < run.evaluation.triples ? `a sample of ${count(ranked)} of the ${all}` : `all ${all}`;
}

function entitiesOf(measured, which) {
  const sampled = measured.overall.sampled_entities;
  return `${sampled ? `a sample of ${count(sampled)} of the` : "all"} ${which}`;
}

/** The sets of figures that a run may have, by their key in it. `on` says what they were measured on. */
const MEASUREMENTS = {
  evaluation: { on: (run) => triplesOf(run, run.evaluation.overall.sampled_triples) },
  prediction: {
    title: "Prediction of held-out ancestors",
    on: (run) => entitiesOf(run.prediction, `entities that gain an ancestor by the ${count(run.held_out_edges)} ${SPLITS[run.split]} edges`),
    without: "depth_correlation",
  },
  reconstruction: {
    title: "Reconstruction of the trained hierarchy",
    on: (run) => entitiesOf(run.reconstruction, "entities that have ancestors, each ranking them by distance among all others"),
  },
};

/** One set of figures: as tiles for one run, and else in a table for each group of comparable runs. */
function measurement(runs, [part, { title, on, without }]) {
  const measured = runs.filter((run) => run[part]);
  if (!measured.length) return [];
  const figures = [...FIGURES].filter(([name]) => name !== without && measured.some((run) => name in run[part].overall));
  const value = (run, name) => run[part] && html("b", {}, figure(name, run[part].overall[name]));
  const tiles = () => html("div", { class: "tiles" }, figures.map(([name, label]) => html("div", {}, label, value(runs[0], name))));
  const rows = [
    ...(runs.length > 1 ? figures.map(([name, label]) => [label, (run) => value(run, name)]) : []),
    ["Measured on", (run) => run[part] && on(run)],
  ];
  const basisOf = (run) => run[part].overall_basis;
  const groups = comparable(measured, basisOf);
  const box = (group) => html("div", { class: "group" }, sideBySide(group, rows, true));
  return [
    title && html("h3", {}, title),
    runs.length === 1 && tiles(),
    whyApart("The figures", measured, basisOf),
    ...(groups.length > 1 ? groups.map(box) : [sideBySide(runs, rows)]),
  ];
}

function summary(runs) {
  const sizes = (graph) => Object.entries(graph).map(([name, size]) => `${count(size)} ${name}`).join(", ");
  const modelOf = (run) => (isHierarchy(run) ? "hierarchy" : run.settings.model);
  const facts = [
    ["Model", (run) => `${modelOf(run)} on ${run.settings.manifold}, dimension ${run.settings.dim}`],
    ["Graph", ({ graph }) => graph && sizes(graph)],
    ["Epochs", stateOf],
    ["Speed", (run) => run.triples_per_second && `${count(run.triples_per_second)} ${trainedOn(run)} a second`],
    ["Folder", (run) => run.path],
  ];
  return [...Object.entries(MEASUREMENTS).flatMap((each) => measurement(runs, each)), sideBySide(runs, facts)];
}

/** One run gets a column for each figure. Several get a column each, for the figure `chosen`. */
function breakdown(runs, part, title, chosen) {
  const byName = runs.map((run) => new Map(run.evaluation[part]));
  const names = [...new Set(byName.flatMap((figures) => [...figures.keys()]))];
  const triples = (name) => byName.find((figures) => figures.has(name)).get(name).triples;
  const column = (heading, index, kind, hasBar) => {
    const value = (name) => byName[index].get(name)?.[kind];
    const bar = (name) => track([[value(name) ?? 0, runs[index].colour]]);
    const cell = (name) => html("span", { class: "bar" }, figure(kind, value(name)), hasBar && bar(name));
    return { heading, value, cell };
  };
  const columns = [
    { heading: title, value: (name) => name, cell: (name) => name },
    { heading: "Triples", value: triples, cell: (name) => count(triples(name)) },
    ...(runs.length > 1
      ? runs.map((run, index) => column(runKey(run), index, chosen, chosen !== "mean_rank"))
      : rankFigures().map(([kind, label]) => column(label, 0, kind, kind === "mrr"))),
  ];
  const holder = html("div");
  const fill = (sorted, sign) => {
    const value = (name) => columns[sorted].value(name) ?? -1;
    names.sort((one, other) => sign * ((value(one) > value(other)) - (value(one) < value(other))));
    const header = columns.map(({ heading }, index) =>
      html("button", { onclick: () => fill(index, index === sorted ? -sign : -1) }, heading),
    );
    holder.replaceChildren(table(header, names.map((name) => columns.map(({ cell }) => cell(name)))));
    holder.querySelectorAll("th")[sorted].ariaSort = sign > 0 ? "ascending" : "descending";
  };
  fill(1, -1);
  return holder;
}

const rankFigures = () => [...FIGURES].filter(([name]) => /^(mrr|hits|mean_rank)/.test(name));

function metrics(allRuns) {
  const runs = allRuns.filter((run) => run.evaluation?.ranked);
  if (!runs.length) return [note("No held-out triples were ranked.")];
  const basisOf = (run) => run.evaluation.basis;
  const groups = comparable(runs, basisOf);
  const tablesOf = (group, chosen) => {
    const { ranked, relations_left_out: leftOut } = group[0].evaluation;
    return html(
      "div",
      { class: groups.length > 1 ? "group" : "" },
      groups.length > 1 && legend(group.map(runKey)),
      note(
        `Filtered ranks of both sides among all entities, on ${triplesOf(group[0], ranked)}.`,
        leftOut && ` The ${count(leftOut)} smallest relations are left out.`,
      ),
      breakdown(group, "by_relation", "Relation", chosen),
      breakdown(group, "by_mapping", "Kind of relation", chosen),
    );
  };
  const tables = html("div");
  const fill = (index) => tables.replaceChildren(...groups.map((group) => tablesOf(group, rankFigures()[index][0])));
  fill(0);
  if (groups.some((group) => group.length > 1)) {
    document.querySelector("#metrics .heading").append(menu("Figure", rankFigures().map(([, label]) => label), fill));
  }
  return [whyApart("The figures", runs, basisOf), tables];
}

const EXAMPLE_WORDS = {
  links: { row: "triple", answer: "tail", known: "also in the data", other: "new" },
  hierarchy: { row: "edge", answer: "parent", known: "another ancestor in the data", other: "no ancestor in the data" },
};

function examples(allRuns) {
  const runs = allRuns.filter((run) => run.examples);
  if (!runs.length) return [note("There is no checkpoint yet.")];
  const identity = ({ head, relation, tail }) => JSON.stringify([head, relation, tail]);
  const queries = new Map(runs.flatMap((run) => run.examples.map((example) => [identity(example), example])));
  const answers = (run, query) => {
    const example = run.examples.find((each) => identity(each) === identity(query));
    const answer = ({ name, score, known }) => {
      const kind = name === query.tail ? "expected" : known ? "known" : "";
      return nameButton(name, { class: `name answer ${kind}`, title: `score ${score.toFixed(3)}` });
    };
    return example?.answers.map(answer) ?? "–";
  };
  const question = ({ head, relation, tail }) => [
    html("b", {}, nameButton(head)),
    note(`${relation} → `, nameButton(tail)),
  ];
  const splits = [...new Set(runs.map((run) => SPLITS[run.split]))].join(" or ");
  const words = EXAMPLE_WORDS[runs[0].settings.task];
  const sample = (kind, text) => html("span", { class: `answer ${kind}` }, text);
  return [
    table(
      [`A ${splits} ${words.row}, drawn at random`, ...(allRuns.length > 1 ? runs.map(runKey) : [`The likeliest ${words.answer}s, best first`])],
      [...queries.values()].map((query) => [question(query), ...runs.map((run) => answers(run, query))]),
    ),
    isHierarchy(runs[0]) && runs.some((run) => run.held_out_edges) && note("For a held-out edge, the ancestors that were trained on are not listed."),
    legend(sample("expected", `the ${words.row}'s own ${words.answer}`), sample("known", words.known), sample("", words.other)),
  ];
}

function settings(runs) {
  const names = [...new Set(runs.flatMap((run) => Object.keys(run.settings)))];
  const text = (run, name) => {
    const value = run.settings[name];
    return typeof value === "string" ? value : JSON.stringify(value ?? undefined);
  };
  const rows = (some) => sideBySide(runs, some.map((name) => [name, (run) => text(run, name)]));
  const differing = names.filter((name) => new Set(runs.map((run) => text(run, name))).size > 1);
  return [
    differing.length && rows(differing),
    html("details", {}, html("summary", {}, "All settings, as resolved"), rows(names)),
  ];
}
