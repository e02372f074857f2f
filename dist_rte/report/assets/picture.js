// What every picture has: a canvas with its toolbar, zooming and dragging, and the name under the pointer.

const ZOOMS = { least: 0.02, most: 100, onMatch: 3 };
const EDGE = 10;

/**
 * A subclass sets `items`, each with a `name`, and has `reset`, `bringIntoView`, `showHovered` and `paint`.
 * `paint` also lists the `spots` in sight, each with its `x`, `y` and the `index` of its item.
 */
class Picture {
  constructor(run) {
    Object.assign(this, { run, spots: [], zoom: 1, shift: { x: 0, y: 0 } });
    this.canvas = html("canvas", { role: "img", "aria-label": `The embedding of ${run.label}` });
    this.listen();
  }

  toolbar(title, ...controls) {
    const button = (text, title, onclick) => html("button", { title, "aria-label": title, onclick }, text);
    return html(
      "div",
      { class: "toolbar" },
      html("h3", {}, title),
      controls,
      button("−", "Zoom out", () => this.zoomBy(1 / 2)),
      button("+", "Zoom in", () => this.zoomBy(2)),
      button("Reset", "Reset the view", () => this.reset()),
    );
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

  /** How far from the middle the picture reaches before it is zoomed. */
  get reach() {
    return 1;
  }

  /** The canvas's size, and the centre (x, y) and radius of the unit circle, in pixels. */
  get frame() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const radius = (this.zoom / this.reach) * (Math.min(width, height) / 2 - 2 * EDGE);
    const x = width / 2 + this.shift.x * radius;
    const y = height / 2 + this.shift.y * radius;
    return { width, height, x, y, radius, locate: (right, up) => ({ x: x + radius * right, y: y - radius * up }) };
  }

  /** The point under the pointer stays there. */
  zoomBy(factor, pointer) {
    const { width, height, radius } = this.frame;
    const zoom = Math.min(ZOOMS.most, Math.max(ZOOMS.least, this.zoom * factor));
    if (pointer) {
      const change = (this.zoom / zoom - 1) / radius;
      this.shift.x += (pointer.x - width / 2) * change;
      this.shift.y += (pointer.y - height / 2) * change;
    }
    this.zoom = zoom;
    this.redraw();
  }

  drag(right, down) {
    const { radius } = this.frame;
    this.shift.x += right / radius;
    this.shift.y += down / radius;
    this.redraw();
  }

  hover(pointer) {
    const gap = (spot) => Math.hypot(spot.x - pointer.x, spot.y - pointer.y) + (spot.behind ? 4 : 0);
    const near = pointer ? this.spots.filter((spot) => gap(spot) < 10) : [];
    const index = near.sort((one, other) => gap(one) - gap(other))[0]?.index;
    if (index === this.hovered) return;
    this.hovered = index;
    this.showHovered();
  }

  /** Mark the items whose names pass the test, and return those names. */
  mark(isWanted) {
    for (const item of this.items) item.found = isWanted(item.name);
    this.redraw();
    return this.items.filter((item) => item.found).map((item) => item.name);
  }

  redraw() {
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { canvas, frame } = this;
    canvas.width = frame.width * devicePixelRatio;
    canvas.height = frame.height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.paint(pen, frame);
  }
}
