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

function summary(runs) {
  const overall = (run) => run.evaluation?.overall ?? {};
  const figures = [...FIGURES].filter(([name]) => runs.some((run) => name in overall(run)));
  const value = (run, name) => figure(name, overall(run)[name]);
  const tile = ([name, label]) => html("div", {}, label, html("b", {}, value(runs[0], name)));
  const sizes = (graph) => Object.entries(graph).map(([name, size]) => `${count(size)} ${name}`).join(", ");
  const measures = [
    ...(runs.length > 1 ? figures.map(([name, label]) => [label, (run) => html("b", {}, value(run, name))]) : []),
    ["Measured on", (run) => run.evaluation && triplesOf(run, overall(run).sampled_triples)],
  ];
  const facts = [
    ["Model", ({ settings }) => `${settings.model} on ${settings.manifold}, dimension ${settings.dim}`],
    ["Graph", ({ graph }) => graph && sizes(graph)],
    ["Epochs", stateOf],
    ["Speed", (run) => run.triples_per_second && `${count(run.triples_per_second)} triples a second`],
    ["Folder", (run) => run.path],
  ];
  const measured = runs.filter((run) => run.evaluation);
  const basisOf = (run) => run.evaluation.overall_basis;
  const groups = comparable(measured, basisOf);
  if (groups.length > 1) {
    const box = (group) => html("div", { class: "group" }, sideBySide(group, measures, true));
    return [whyApart("The figures", measured, basisOf), ...groups.map(box), sideBySide(runs, facts)];
  }
  return [
    runs.length === 1 && figures.length && html("div", { class: "tiles" }, figures.map(tile)),
    sideBySide(runs, [...measures, ...facts]),
  ];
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

const rankFigures = () => [...FIGURES].filter(([name]) => name !== "accuracy");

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
  const sample = (kind, text) => html("span", { class: `answer ${kind}` }, text);
  return [
    table(
      [`A ${splits} triple, drawn at random`, ...(allRuns.length > 1 ? runs.map(runKey) : ["The likeliest tails, best first"])],
      [...queries.values()].map((query) => [question(query), ...runs.map((run) => answers(run, query))]),
    ),
    legend(sample("expected", "the triple's own tail"), sample("known", "also in the data"), sample("", "new")),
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
