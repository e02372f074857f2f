// The picture of a hierarchy: a tree in the disk, which opens at the entity that is chosen, and a list of its kin.

const MOST_LISTED = 200;
const CLICK_SLACK = 4;

/** Says which parts of the picture are the model's, and which are only drawn. */
function treeCaption({ tree, graph, held_out_edges }) {
  return [
    "Each entity lies at its radius in the model, on the uneven scale that the rings mark.",
    tree.has_own_order
      ? "Entities go round in the model's own order, but the angles between them are drawn."
      : "Angles are drawn, not the model's: each branch gets room for the entities it shows, and only the order of siblings comes from their directions.",
    `So nearness on the page is not the model's distance. Lines are the edges that were trained on, as ${tree.is_hyperbolic ? "geodesics of the Poincaré disk" : "straight lines"}.`,
    tree.parents.some((parents) => parents.length > 1) && "Faint ones lead to an entity's further parents.",
    held_out_edges && "Held-out edges are not shown.",
    tree.names.length < graph.entities
      ? `${count(tree.names.length)} of ${count(graph.entities)} entities: those with the most descendants, and those of the examples with their ancestors.`
      : `All ${count(graph.entities)} entities.`,
  ].filter(Boolean).join(" ");
}

/** A heading and a list of `entities`, with the number of descendants of each. There are `total` in the data. */
function kinList(title, entities, total = entities.length) {
  const listed = entities.slice(0, MOST_LISTED);
  const item = ({ name, colour, descendantCount }) =>
    html("li", {}, dot(colour), nameButton(name), descendantCount && html("span", { class: "size", title: "descendants" }, count(descendantCount)));
  if (!total) return [];
  return [
    html("h4", {}, title),
    html("ul", { "aria-label": title }, listed.map(item)),
    total > listed.length && note(`and ${count(total - listed.length)} more`),
  ];
}

class TreePicture extends Picture {
  constructor(run, isAlone) {
    super(run);
    this.branches = new Branches(run.tree);
    this.items = this.branches.entities;
    this.kin = html("div", { class: "kin", "aria-live": "polite" });
    this.tip = html("div", { class: "tip" });
    this.element = html(
      "figure",
      {},
      this.toolbar(isAlone ? "Click an entity to open its branch" : runKey(run)),
      html("div", { class: "tree" }, this.canvas, this.kin, this.tip),
      note(treeCaption(run)),
    );
    let pressed;
    this.canvas.addEventListener("pointerdown", (event) => (pressed = event));
    this.canvas.onclick = (event) => {
      if (Math.hypot(event.x - pressed.x, event.y - pressed.y) > CLICK_SLACK) return;
      this.hover({ x: event.offsetX, y: event.offsetY });
      if (this.hovered !== undefined) locate(this.items[this.hovered].name);
    };
    this.reset();
  }

  reset() {
    this.open();
  }

  bringIntoView(wanted) {
    this.mark(() => false);
    this.open(this.items.find((item) => item.name === wanted));
  }

  /** Lay the tree out round a `chosen` entity, or else evenly. */
  open(chosen) {
    const { branches, items } = this;
    const { trunk, branch, tops } = branches.parts(chosen);
    const drawnRadius = branches.radialScale(chosen);
    branches.colour(tops);
    branches.angles(chosen).forEach((angle, index) => {
      const item = items[index];
      const [right, up] = [Math.cos(angle), Math.sin(angle)].map((part) => part * drawnRadius(item.radius));
      Object.assign(item, { angle, right, up, leansLeft: right < 0, ink: item.top && darker(item.colour) });
    });
    this.layout = { branches, chosen, trunk, branch, tops, drawnRadius, sectors: branches.sectors() };
    Object.assign(this, { zoom: 1, shift: { x: 0, y: 0 } });
    this.kin.replaceChildren();
    filled(this.kin, {}, chosen ? this.describe(chosen) : kinList("Main branches", tops));
    this.redraw();
  }

  /** There is a margin for the names of the branches. */
  get reach() {
    return 1.11;
  }

  describe({ name, radius, children, childCount, descendantCount }) {
    return [
      html("h3", {}, fullName(name)),
      note(`Radius ${radius.toFixed(1)} in the model. Descendants: ${count(descendantCount)}.`),
      ...kinList("Ancestors", this.layout.trunk),
      ...kinList("Children", children, childCount),
    ];
  }

  paint(pen, frame) {
    this.hover(null);
    for (const item of this.items) Object.assign(item, frame.locate(item.right, item.up));
    this.spots = this.items.filter((item) => isInSight(frame, item));
    const trace = this.run.tree.is_hyperbolic ? geodesic : straightLine;
    drawTree(pen, { ...frame, trace }, this.layout);
  }

  /** A large tree takes long to paint, so the name under the pointer is an element that lies over the canvas. */
  showHovered() {
    const item = this.items[this.hovered];
    this.tip.textContent = item ? fullName(item.name) : "";
    if (item) Object.assign(this.tip.style, { left: `${item.x}px`, top: `${item.y}px` });
  }
}
