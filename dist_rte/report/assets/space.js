// The picture of a run that predicts links: its entities and attraction points, in a view of each factor.

const SHAPES = {
  disk: "Poincaré disk, with rings one unit of distance apart",
  sphere: "Sphere, with its far side pale; drag to turn it",
  plane: "Plane of the two main axes",
};

class SpacePicture extends Picture {
  constructor(run, isAlone) {
    super(run);
    const { names, relations, groups, group_of, views } = run.picture;
    this.items = [
      ...names.map((name, index) => ({ name, colour: PALETTE[group_of[index]] ?? GREY })),
      ...relations.map((name) => ({ name, colour: INK, isRelation: true })),
    ];
    this.caption = note();
    const toolbar = this.toolbar(
      isAlone ? views.length === 1 && views[0].title : runKey(run),
      views.length > 1 && menu("Factor", views.map((view) => view.title), (index) => this.show(views[index])),
    );
    const keys = legend(
      relations.length && key(INK, "attraction point", "diamond"),
      groups.map(([side, relation], index) => key(PALETTE[index], `${side} of ${shortened(relation)}`)),
      group_of.includes(-1) && key(GREY, "other"),
    );
    this.element = html("figure", {}, toolbar, this.canvas, keys, this.caption);
    this.show(views[0]);
  }

  show(view) {
    Object.assign(this, { view, zoom: 1, shift: { x: 0, y: 0 }, east: 0, north: 0.3 });
    const { graph, picture } = this.run;
    const counted = picture.sampled_triples ? `, by a sample of ${count(picture.sampled_triples)} triples` : "";
    this.caption.textContent = [
      `${SHAPES[view.shape]}. It shows ${percent(view.kept)} of the spread.`,
      picture.names.length < graph.entities
        ? `${count(picture.names.length)} of ${count(graph.entities)} entities: the best connected${counted}, and those of the examples.`
        : `All ${count(graph.entities)} entities.`,
      picture.factors_left_out && `The ${count(picture.factors_left_out)} narrowest factors have no view of their own.`,
      picture.relations.length && picture.relations_left_out && `The ${count(picture.relations_left_out)} smallest relations are left out.`,
    ].filter(Boolean).join(" ");
    this.redraw();
  }

  reset() {
    this.show(this.view);
  }

  /** A disk shows its rim, unless all points huddle. */
  get reach() {
    const { shape, reach } = this.view;
    if (shape !== "disk" || reach < 0.2) return reach;
    const wanted = Math.max(reach, this.canvas.clientHeight / this.canvas.clientWidth);
    return wanted > 0.7 ? 1 : wanted;
  }

  get frame() {
    const frame = super.frame;
    if (this.view.shape !== "sphere") return frame;
    const [cosEast, sinEast, cosNorth, sinNorth] = [this.east, this.north].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    const locate = (front, right, up) => {
      const depth = cosEast * front + sinEast * right;
      const spot = frame.locate(cosEast * right - sinEast * front, cosNorth * up - sinNorth * depth);
      return { ...spot, behind: cosNorth * depth + sinNorth * up < 0 };
    };
    return { ...frame, locate };
  }

  place(index) {
    const size = this.view.shape === "sphere" ? 3 : 2;
    return this.view.places.slice(size * index, size * (index + 1));
  }

  /** A sphere stays in the middle. */
  zoomBy(factor, pointer) {
    super.zoomBy(factor, this.view.shape === "sphere" ? null : pointer);
  }

  drag(right, down) {
    if (this.view.shape !== "sphere") return super.drag(right, down);
    const { radius } = this.frame;
    this.east -= right / radius;
    this.north = Math.min(Math.PI / 2, Math.max(-Math.PI / 2, this.north + down / radius));
    this.redraw();
  }

  showHovered() {
    this.canvas.title = this.items[this.hovered]?.name ?? "";
    this.redraw();
  }

  bringIntoView(wanted) {
    this.mark((name) => name === wanted);
    const index = this.items.findIndex((item) => item.found);
    if (index < 0) return;
    const [first, second, third] = this.place(index);
    if (this.view.shape === "sphere") {
      this.east = Math.atan2(second, first);
      this.north = Math.atan2(third, Math.hypot(first, second));
    } else {
      this.shift = { x: -first, y: second };
    }
    this.zoom = Math.max(this.zoom, ZOOMS.onMatch);
  }

  paint(pen, frame) {
    const [across, down] = [frame.width / 2, frame.height / 2];
    this.spots = [];
    this.items.forEach((item, index) => {
      const spot = { ...item, ...frame.locate(...this.place(index)), index };
      const excess = Math.max(Math.abs(spot.x - across) / (across - EDGE), Math.abs(spot.y - down) / (down - EDGE));
      if (excess <= 1) this.spots.push(spot);
      else if (item.isRelation && this.zoom <= 1) {
        // An attraction point may lie far from all entities, and then the edge shows its direction.
        const [x, y] = [across + (spot.x - across) / excess, down + (spot.y - down) / excess];
        this.spots.push({ ...spot, x, y, outside: true });
      }
    });
    const hovered = this.spots.filter((spot) => spot.index === this.hovered);
    drawFrame(pen, frame, this.view.shape, this.spots, hovered, this.items.some((item) => item.found));
  }
}
