// Paint one frame of a tree. `frame.trace` traces an edge, and an entity has its place both in the disk and in pixels.

const WRAPPING = { letters: 20, lines: 3 };
// A coloured branch with this many descendants is named at the rim, and a smaller one where it starts.
const NAMED_AT_RIM = 5;
const DISK = "#fafbfe";

const isInSight = ({ width, height }, { x, y }) => x > 0 && x < width && y > 0 && y < height;
const darker = (colour) => `color-mix(in srgb, ${colour} 62%, black)`;

function straightLine(pen, frame, from, to) {
  pen.moveTo(from.x, from.y);
  pen.lineTo(to.x, to.y);
}

/** Trace the geodesic of the Poincaré disk between two spots: an arc of the circle that meets the rim at right angles. */
function geodesic(pen, frame, from, to) {
  const twiceArea = from.right * to.up - from.up * to.right;
  // Nearly in line with the centre, the arc is straight to the eye, and its circle is too large to draw accurately.
  if (Math.abs(twiceArea) < 1e-3) return straightLine(pen, frame, from, to);
  const [p, q] = [from, to].map(({ right, up }) => (1 + right ** 2 + up ** 2) / (2 * twiceArea));
  const { x, y } = frame.locate(p * to.up - q * from.up, q * from.right - p * to.right);
  const [start, end] = [from, to].map((spot) => Math.atan2(spot.y - y, spot.x - x));
  pen.moveTo(from.x, from.y);
  pen.arc(x, y, Math.hypot(from.x - x, from.y - y), start, end, twiceArea < 0);
}

/** A label's lines, broken after a space, an underscore or a slash. What does not fit is cut off. */
function wrapped(text) {
  const lines = [];
  for (const word of text.split(/(?<=[ _/])/)) {
    if (lines.length && (lines.at(-1) + word).trimEnd().length <= WRAPPING.letters) lines.push(lines.pop() + word);
    else lines.push(word);
  }
  const shown = lines.slice(0, WRAPPING.lines).map((line) => shortened(line.trimEnd()));
  return lines.length > shown.length ? shown.with(-1, `${shown.at(-1)}…`) : shown;
}

/** The places for a label outside the rim, at the angle that `angles` has for its entity, or nearly so. */
const outsideRim = (frame, angles) => (entity, { length, half }) =>
  [0, 0.02, -0.02, 0.04, -0.04, 0.07, -0.07].map((aside) => {
    const [right, up] = [Math.cos, Math.sin].map((part) => part(angles.get(entity) + aside));
    const { x, y } = frame.locate(right, up);
    const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
    const left = x + 9 * right - (length * (1 - clamp(5 * right, -1, 1))) / 2;
    return [frame.radius < frame.width / 2 ? clamp(left, 2, frame.width - length - 2) : left, y - (9 + half) * up];
  });

/** The places beside a spot at which a label stays clear of the rim. */
const insideRim = (frame) => (spot, size) =>
  besideSpot(spot, size).filter(([left, y]) => [left, left + size.length].every((x) => Math.hypot(x - frame.x, y - frame.y) < frame.radius - 4));

/** Paint the disk, with each branch's colour on the parts of the rim that it faces. */
function drawDisk(pen, { x, y, radius }, sectors) {
  paint(pen, DISK, "#cdd4df", () => circle(pen, x, y, radius));
  pen.lineWidth = 4;
  for (const { top, from, to } of sectors) paint(pen, null, top.colour, () => pen.arc(x, y, radius, -to, -from));
  pen.lineWidth = 1;
}

/** Paint rings at round radii of the model, and return the boxes of their labels. */
function drawRings(pen, { x, y, radius }, { branches, drawnRadius }) {
  const boxes = [];
  pen.font = FONT;
  for (const ring of ticks(0, branches.greatestRadius).filter((ring) => ring && ring <= branches.greatestRadius)) {
    const far = radius * drawnRadius(ring);
    paint(pen, null, "#64708426", () => circle(pen, x, y, far));
    if (boxes.at(-1)?.y < y - far + 7 + LINE_HEIGHT) continue;
    writeWithHalo(pen, [[compact(ring), x + 2, y - far + 11]], "#647084");
    boxes.push({ left: x + 2, right: x + 16, y: y - far + 7, half: 5.5 });
  }
  return boxes;
}

function drawEdge(pen, frame, parent, child, colour, width) {
  pen.lineWidth = width;
  paint(pen, null, colour, () => frame.trace(pen, frame, parent, child));
  pen.lineWidth = 1;
}

/** Paint some entities, the largest first in the list, and the edges between them. The more they are, the finer. */
function drawBranch(pen, frame, entities) {
  const members = new Set(entities);
  const size = Math.min(3, Math.max(0.6, (0.15 * frame.radius) / Math.sqrt(entities.length)));
  const bulk = (entity) => Math.sqrt(entity.descendantCount / (entities[0].descendantCount + 50));
  for (const entity of entities) {
    entity.parents.forEach((parent, isOther) => {
      if (!members.has(parent)) return;
      pen.globalAlpha = isOther ? Math.min(0.25, size ** 2 / 12) : 0.65;
      drawEdge(pen, frame, parent, entity, entity.colour, isOther ? 0.7 : Math.min(1, size / 2.4) + 4 * bulk(entity));
    });
  }
  pen.globalAlpha = 0.9;
  for (const entity of entities.toReversed()) {
    paint(pen, entity.colour, null, () => circle(pen, entity.x, entity.y, size + 4 * bulk(entity)));
  }
  pen.globalAlpha = 1;
}

/** Make all that is in the disk pale. */
function fade(pen, { x, y, radius }) {
  paint(pen, `${DISK}b0`, null, () => circle(pen, x, y, radius - 2));
}

function drawMarks(pen, spots, radius, fill) {
  for (const spot of spots) paint(pen, fill ?? spot.colour, spot.ink ?? INK, () => circle(pen, spot.x, spot.y, radius));
}

/** Label what is `found`, the trunk, the coloured branches, and then the largest others for which there is room. */
function drawTreeLabels(pen, frame, { branches, chosen, trunk, branch, tops, sectors }, found, taken) {
  const most = Math.ceil((frame.width * frame.height) / 13000);
  const label = (spots, style) =>
    drawLabels(pen, frame, spots.filter((spot) => isInSight(frame, spot)), most, taken, { split: wrapped, ...style });
  label(found, { bold: true });
  label(chosen ? [chosen] : [], { bold: true });
  taken.push(...trunk.map(({ x, y }) => ({ left: x - 2, right: x + 2, y, half: 2 })));
  label(trunk, { bold: true });
  if (found.length > 1) return;
  const middleOfWidest = new Map(sectors.map(({ top, from, to }) => [top, (from + to) / 2]));
  const atRim = tops.filter((top) => middleOfWidest.has(top) && top.descendantCount >= NAMED_AT_RIM);
  label(atRim, { bold: true, places: outsideRim(frame, middleOfWidest) });
  label(tops, { bold: true });
  const siblings = chosen?.parents[0]?.children ?? [];
  const room = branches.entities.length < 150 || branch.length < 40 ? 2 : 15;
  drawMarks(pen, label([...branch, ...siblings], { room, places: insideRim(frame) }), 2.6, "white");
}

/** Paint the tree as `layout` has it. Beside a chosen entity's kin, or those that a search has found, the rest is pale. */
function drawTree(pen, frame, layout) {
  const { branches, chosen, trunk, branch, tops } = layout;
  const found = branches.entities.filter((entity) => entity.found);
  drawDisk(pen, frame, layout.sectors);
  if (chosen) {
    drawBranch(pen, frame, branches.entities);
    fade(pen, frame);
  }
  drawBranch(pen, frame, branch);
  if (found.length) fade(pen, frame);
  const taken = drawRings(pen, frame, layout);
  for (const entity of chosen ? [chosen, ...trunk] : []) {
    for (const parent of entity.parents) drawEdge(pen, frame, parent, entity, INK, 1.6);
  }
  drawMarks(pen, trunk, 4, INK);
  for (const spots of [tops, found]) drawMarks(pen, spots, spots.length > 200 ? 2.5 : 4);
  drawMarks(pen, chosen ? [chosen] : [], 6.5, "white");
  drawTreeLabels(pen, frame, layout, found, taken);
}
