// A run's picture: its views, zooming and dragging, and the search through all of them.

const SHAPES = {
  disk: "Poincaré disk, with rings one unit of distance apart",
  sphere: "Sphere, with its far side pale; drag to turn it",
  plane: "Plane of the two main axes",
};
const ZOOMS = { least: 0.02, most: 100, onMatch: 3 };
const EDGE = 10;
const MOST_MATCHES = 12;

/** How far from the middle the first look takes in. A disk shows its rim, unless all points huddle. */
function firstReach({ shape, reach }, aspect) {
  if (shape !== "disk" || reach < 0.2) return reach;
  return Math.max(reach, aspect) > 0.7 ? 1 : Math.max(reach, aspect);
}

class Picture {
  constructor(run, isAlone) {
    const { names, relations, groups, group_of, views } = run.picture;
    this.run = run;
    this.items = [
      ...names.map((name, index) => ({ name, colour: PALETTE[group_of[index]] ?? GREY })),
      ...relations.map((name) => ({ name, colour: INK, isRelation: true })),
    ];
    this.spots = [];
    this.canvas = html("canvas", { role: "img", "aria-label": `The embedding of ${run.label}` });
    this.caption = note();
    const button = (text, title, onclick) => html("button", { title, "aria-label": title, onclick }, text);
    const toolbar = html(
      "div",
      { class: "toolbar" },
      html("h3", {}, isAlone ? views.length === 1 && views[0].title : runKey(run)),
      views.length > 1 && menu("Factor", views.map((view) => view.title), (index) => this.show(views[index])),
      button("−", "Zoom out", () => this.zoomBy(1 / 2)),
      button("+", "Zoom in", () => this.zoomBy(2)),
      button("Reset", "Reset the view", () => this.show(this.view)),
    );
    const keys = legend(
      relations.length && key(INK, "attraction point", "diamond"),
      groups.map(([side, relation], index) => key(PALETTE[index], `${side} of ${shortened(relation)}`)),
      group_of.includes(-1) && key(GREY, "other"),
    );
    this.element = html("figure", {}, toolbar, this.canvas, keys, this.caption);
    this.listen();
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

  listen() {
    const { canvas } = this;
    let held = null;
    const at = (event) => ({ x: event.offsetX, y: event.offsetY });
    canvas.addEventListener("wheel", (event) => {
      // The wheel scrolls the page until the picture has been clicked. A pinch comes with ctrlKey.
      if (!event.ctrlKey && document.activeElement !== canvas) return;
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY / 250), at(event));
    });
    canvas.tabIndex = 0;
    canvas.ondblclick = (event) => this.zoomBy(2, at(event));
    canvas.onpointerdown = (event) => {
      held = at(event);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointerup = canvas.onpointercancel = () => (held = null);
    canvas.onpointerleave = () => this.hover(null);
    canvas.onpointermove = (event) => {
      if (!held) return this.hover(at(event));
      this.drag(event.offsetX - held.x, event.offsetY - held.y);
      held = at(event);
    };
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  get frame() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const radius = (this.zoom / firstReach(this.view, height / width)) * (Math.min(width, height) / 2 - 2 * EDGE);
    const x = width / 2 + this.shift.x * radius;
    const y = height / 2 + this.shift.y * radius;
    const [cosEast, sinEast, cosNorth, sinNorth] = [this.east, this.north].flatMap((angle) => [Math.cos(angle), Math.sin(angle)]);
    const onSphere = (front, right, up) => {
      const depth = cosEast * front + sinEast * right;
      return {
        x: x + radius * (cosEast * right - sinEast * front),
        y: y - radius * (cosNorth * up - sinNorth * depth),
        behind: cosNorth * depth + sinNorth * up < 0,
      };
    };
    const onPlane = (right, up) => ({ x: x + radius * right, y: y - radius * up });
    return { width, height, x, y, radius, locate: this.view.shape === "sphere" ? onSphere : onPlane };
  }

  place(index) {
    const size = this.view.shape === "sphere" ? 3 : 2;
    return this.view.places.slice(size * index, size * (index + 1));
  }

  /** The point under the pointer stays there, except on a sphere, which stays in the middle. */
  zoomBy(factor, pointer) {
    const { width, height, radius } = this.frame;
    const zoom = Math.min(ZOOMS.most, Math.max(ZOOMS.least, this.zoom * factor));
    if (pointer && this.view.shape !== "sphere") {
      const change = (this.zoom / zoom - 1) / radius;
      this.shift.x += (pointer.x - width / 2) * change;
      this.shift.y += (pointer.y - height / 2) * change;
    }
    this.zoom = zoom;
    this.redraw();
  }

  drag(right, down) {
    const { radius } = this.frame;
    if (this.view.shape === "sphere") {
      this.east -= right / radius;
      this.north = Math.min(Math.PI / 2, Math.max(-Math.PI / 2, this.north + down / radius));
    } else {
      this.shift.x += right / radius;
      this.shift.y += down / radius;
    }
    this.redraw();
  }

  hover(pointer) {
    const gap = (spot) => Math.hypot(spot.x - pointer.x, spot.y - pointer.y) + (spot.behind ? 4 : 0);
    const near = pointer ? this.spots.filter((spot) => gap(spot) < 10) : [];
    const index = near.sort((one, other) => gap(one) - gap(other))[0]?.index;
    if (index === this.hovered) return;
    this.hovered = index;
    this.canvas.title = this.items[index]?.name ?? "";
    this.redraw();
  }

  /** Mark the items whose names pass the test, and return those names. */
  mark(isWanted) {
    for (const item of this.items) item.found = isWanted(item.name);
    this.redraw();
    return this.items.filter((item) => item.found).map((item) => item.name);
  }

  centreOnMark() {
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

  redraw() {
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { canvas, frame } = this;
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
    canvas.width = frame.width * devicePixelRatio;
    canvas.height = frame.height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const hovered = this.spots.filter((spot) => spot.index === this.hovered);
    drawFrame(pen, frame, this.view.shape, this.spots, hovered, this.items.some((item) => item.found));
  }
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function connectSearch(pictures) {
  const [search, matches] = ["search", "matches"].map((id) => document.getElementById(id));
  search.oninput = () => {
    const query = folded(search.value);
    const isWanted = (name) => query !== "" && folded(name).includes(query);
    const found = [...new Set(pictures.flatMap((picture) => picture.mark(isWanted)))];
    const best = found.sort((one, other) => one.length - other.length).slice(0, MOST_MATCHES);
    const summary = found.length ? `${count(found.length)} found` : "No name in the picture has that.";
    matches.replaceChildren(...(query ? [summary, ...best.map((name) => nameButton(name))] : []));
  };
  search.onkeydown = (event) => {
    if (event.key === "Enter") matches.querySelector("button")?.click();
  };
  document.addEventListener("locate", ({ detail: wanted }) => {
    if (!matches.contains(document.activeElement) && document.activeElement !== search) {
      search.value = wanted;
      matches.replaceChildren();
    }
    for (const picture of pictures) {
      picture.mark((name) => name === wanted);
      picture.centreOnMark();
    }
    document.getElementById("embedding").scrollIntoView({ block: "nearest" });
  });
}

function embedding(runs) {
  const pictures = runs.filter((run) => run.picture).map((run) => new Picture(run, runs.length === 1));
  connectSearch(pictures);
  if (!pictures.length) return [note("There is no checkpoint yet.")];
  return [
    html("div", { class: "columns pairs" }, pictures.map((picture) => picture.element)),
    note(
      "Click a picture, then scroll to zoom and drag to move. An entity has the colour of its commonest role.",
      runs.some((run) => run.picture?.relations.length) && " A hollow attraction point lies out of sight.",
    ),
  ];
}
