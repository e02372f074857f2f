// Paint one frame of a picture. `frame` has the centre (x, y) and radius of the unit circle, in pixels.

const INK = "#1f2937";
const RULE = "#dde3ec";
const FONT = '12px system-ui, "Liberation Sans", sans-serif';
const LINE_HEIGHT = 13;
const LONGEST_LABEL = 30;

function circle(pen, x, y, radius) {
  pen.moveTo(x + radius, y);
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

function paint(pen, fill, stroke, trace) {
  pen.beginPath();
  trace();
  if (fill) {
    pen.fillStyle = fill;
    pen.fill();
  }
  if (stroke) {
    pen.strokeStyle = stroke;
    pen.stroke();
  }
}

const BACKDROPS = {
  /** Rings one unit of hyperbolic distance apart. */
  disk(pen, { x, y, radius }) {
    paint(pen, "#f7f9fd", "#b7c2d4", () => circle(pen, x, y, radius));
    paint(pen, null, RULE, () => [1, 2, 3, 4].forEach((far) => circle(pen, x, y, radius * Math.tanh(far / 2))));
  },

  /** Meridians and parallels, on the near side. */
  sphere(pen, { x, y, radius, locate }) {
    const shade = pen.createRadialGradient(x - radius / 3, y - radius / 3, 0, x, y, radius);
    shade.addColorStop(0, "white");
    shade.addColorStop(1, "#edf1f8");
    paint(pen, shade, "#b7c2d4", () => circle(pen, x, y, radius));
    const at = (east, north) => locate(Math.cos(north) * Math.cos(east), Math.cos(north) * Math.sin(east), Math.sin(north));
    const around = (point) => {
      for (let step = 0; step <= 120; step++) {
        const spot = point((step * Math.PI) / 60);
        pen[step && !spot.behind ? "lineTo" : "moveTo"](spot.x, spot.y);
      }
    };
    paint(pen, null, RULE, () => {
      for (let line = -2; line <= 3; line++) {
        around((angle) => at((line * Math.PI) / 6, angle));
        around((angle) => at(angle, (line * Math.PI) / 6));
      }
    });
  },

  /** The two main axes. */
  plane(pen, { x, y, width, height }) {
    paint(pen, null, RULE, () => {
      pen.moveTo(0, y);
      pen.lineTo(width, y);
      pen.moveTo(x, 0);
      pen.lineTo(x, height);
    });
  },
};

function drawEntities(pen, spots, radius, opacity) {
  for (const spot of spots.toReversed()) {
    pen.globalAlpha = opacity * (spot.behind ? 0.2 : 1);
    paint(pen, spot.colour, null, () => circle(pen, spot.x, spot.y, radius));
  }
  pen.globalAlpha = 1;
}

/** Hollow where the point is out of sight. */
function drawAttractionPoints(pen, spots, size, opacity) {
  for (const { x, y, behind, outside } of spots) {
    pen.globalAlpha = opacity * (behind ? 0.4 : 1);
    paint(pen, behind || outside ? "white" : INK, behind || outside ? INK : "white", () => {
      [[size, 0], [0, size], [-size, 0], [0, -size]].forEach(([dx, dy]) => pen.lineTo(x + dx, y + dy));
      pen.closePath();
    });
  }
  pen.globalAlpha = 1;
}

/** A path such as /film/film/genre says most at its end. */
function shortened(name) {
  const letters = [...name];
  return letters.length > LONGEST_LABEL ? `…${letters.slice(1 - LONGEST_LABEL).join("")}` : name;
}

/** Each row is [text, x, y]. */
function writeWithHalo(pen, rows, colour) {
  Object.assign(pen, { lineWidth: 4, lineJoin: "round", strokeStyle: "#fffffff0", fillStyle: colour });
  for (const row of rows) pen.strokeText(...row);
  for (const row of rows) pen.fillText(...row);
  pen.lineWidth = 1;
}

/** The places for a label of this size, best first, each as its left edge and its middle height. */
function besideSpot({ x, y, leansLeft }, { length, half }, mayBeCentred) {
  const beside = [[x + 9, y], [x - 9 - length, y]];
  const aboveOrBelow = [-1, 1].map((side) => [x - length / 2, y + side * (half + 8.5)]);
  return [...(leansLeft ? beside.reverse() : beside), ...(mayBeCentred ? aboveOrBelow : [])];
}

/**
 * Label up to `most` spots, in order, wherever a label covers none of the boxes in `taken`, and return those spots.
 * `split` gives a text's lines. A `whole` label is one line, and is written even where there is no room.
 */
function drawLabels(pen, { width, height }, spots, most, taken, style = {}) {
  const { bold = false, whole = false, room = 2, split = (text) => [shortened(text)], places = besideSpot } = style;
  pen.font = bold ? `600 ${FONT}` : FONT;
  const labelled = [];
  for (const spot of spots.slice(0, 20 * most)) {
    if (labelled.length === most) break;
    if (taken.some((box) => box.spot === spot)) continue;
    const lines = whole ? [shownName(spot.name)] : split(shownName(spot.name));
    const lengths = lines.map((line) => pen.measureText(line).width);
    const [length, half] = [Math.max(...lengths), (LINE_HEIGHT * lines.length) / 2 - 1];
    const covers = (left, y, box) => left < box.right + room && box.left < left + length + room && Math.abs(box.y - y) < half + box.half + room;
    const fits = (left, y) => left >= 0 && left + length <= width && y >= half && y + half <= height;
    const isFree = ([left, y]) => fits(left, y) && !taken.some((box) => covers(left, y, box));
    const [left, y] = places(spot, { length, half }, bold).find(isFree) ?? (whole ? [2, spot.y] : []);
    if (left === undefined) continue;
    taken.push({ spot, left, right: left + length, y, half });
    labelled.push(spot);
    const rows = lines.map((line, row) => [line, left < spot.x ? left + length - lengths[row] : left, y - half + LINE_HEIGHT * row + 9.5]);
    writeWithHalo(pen, rows, spot.ink ?? (bold ? INK : "#566277"));
  }
  return labelled;
}

/** `spots` are those in sight. While any name is `found`, the others fade. */
function drawFrame(pen, frame, shape, spots, hovered, isSearching) {
  const entities = spots.filter((spot) => !spot.isRelation);
  const relations = spots.filter((spot) => spot.isRelation);
  const found = spots.filter((spot) => spot.found);
  const inFront = (some) => some.filter((spot) => !spot.behind);
  const area = frame.width * frame.height;
  const radius = Math.min(4.5, Math.max(1.8, 0.14 * Math.sqrt(area / (inFront(entities).length + 1))));
  const areFew = relations.length <= 30;
  BACKDROPS[shape](pen, frame);
  drawEntities(pen, entities, radius, isSearching ? 0.25 : 0.75);
  drawAttractionPoints(pen, relations, areFew ? 6 : 4, isSearching ? 0.35 : 1);
  for (const spot of [...found, ...hovered]) {
    paint(pen, spot.colour, INK, () => circle(pen, spot.x, spot.y, found.length > 200 ? radius + 0.5 : 5));
  }
  const taken = areFew && !isSearching ? relations.map(({ x, y }) => ({ left: x - 4, right: x + 4, y, half: 5.5 })) : [];
  drawLabels(pen, frame, hovered, 1, taken, { bold: true, whole: true });
  drawLabels(pen, frame, found, Math.ceil(area / 20000), taken, { bold: true });
  if (!isSearching) drawLabels(pen, frame, areFew ? relations : inFront(relations), areFew ? 30 : Math.round(area / 80000), taken, { bold: true });
  const most = entities.length < 150 ? 80 : Math.round(area / 60000);
  if (found.length < 2) drawLabels(pen, frame, inFront(entities), most, taken, { room: entities.length < 150 ? 2 : 14 });
}
