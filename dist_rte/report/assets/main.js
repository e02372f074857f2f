// Fill each section of the page from the runs.

/** The last parts of each path: as few as tell the runs apart. */
function labels(paths) {
  for (let parts = 1; ; parts++) {
    const ends = paths.map((path) => path.split("/").slice(-parts).join("/"));
    if (new Set(ends).size === new Set(paths).size) return ends;
  }
}

const runs = JSON.parse(document.getElementById("runs").textContent);
labels(runs.map((run) => run.path)).forEach((label, index) => Object.assign(runs[index], { label, colour: PALETTE[index] }));
for (const { tree } of runs) {
  tree?.labels?.forEach((label, index) => label && LABELS.set(tree.names[index], label));
}

const title = runs.length > 1 ? `${runs.length} runs side by side` : runs[0].label;
document.querySelector("h1").textContent = title;
document.title = `${title} · dist-rte report`;

for (const [id, build] of Object.entries({ summary, embedding, curves, metrics, examples, time: times, settings })) {
  filled(document.getElementById(id), {}, build(runs));
}
if (isHierarchy(runs[0])) {
  document.getElementById("metrics").remove();
  document.getElementById("search").placeholder = "Find an entity";
}
