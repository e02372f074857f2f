// The section of pictures, and the search through all of them.

const MOST_MATCHES = 12;

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function connectSearch(pictures) {
  const [search, matches] = ["search", "matches"].map((id) => document.getElementById(id));
  search.oninput = () => {
    const query = folded(search.value);
    const isWanted = (name) => query !== "" && folded(fullName(name)).includes(query);
    const found = [...new Set(pictures.flatMap((picture) => picture.mark(isWanted)))];
    const best = found.sort((one, other) => shownName(one).length - shownName(other).length).slice(0, MOST_MATCHES);
    const summary = found.length ? `${count(found.length)} found` : "No name in the picture has that.";
    matches.replaceChildren(...(query ? [summary, ...best.map((name) => nameButton(name))] : []));
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter") matches.querySelector("button")?.click();
  };
  document.addEventListener("locate", ({ detail: wanted }) => {
    if (!matches.contains(document.activeElement) && document.activeElement !== search) {
      search.value = shownName(wanted);
      matches.replaceChildren();
    }
    for (const picture of pictures) picture.bringIntoView(wanted);
    document.getElementById("embedding").scrollIntoView({ block: "nearest" });
  });
}

function embedding(runs) {
  const Kind = isHierarchy(runs[0]) ? TreePicture : SpacePicture;
  const pictures = runs.filter((run) => run.tree ?? run.picture).map((run) => new Kind(run, runs.length === 1));
  connectSearch(pictures);
  if (!pictures.length) return [note("There is no checkpoint yet.")];
  return [
    html("div", { class: "columns pairs" }, pictures.map((picture) => picture.element)),
    note(
      "Click a picture, then scroll to zoom and drag to move.",
      Kind === SpacePicture && " An entity has the colour of its commonest role.",
      runs.some((run) => run.picture?.relations.length) && " A hollow attraction point lies out of sight.",
    ),
  ];
}
