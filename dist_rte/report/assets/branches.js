// A hierarchy's entities, their kin, and where they are drawn in the unit disk.

// How far from the centre these are drawn: a chosen entity at most, nine in ten of its branch, and all entities.
const DRAWN_RADII = { chosen: 0.36, bulk: 0.86, all: 0.975 };
// How a chosen entity's kin share the circle. None of them gets more than WIDEST for being of one kind.
const SHARES = { descendants: 0.3, children: 0.12, siblings: 0.12, everyone: 0.46 };
const WIDEST = 0.02;
// In radians: where a chosen entity is turned to, and the least that is marked on the rim.
const CHOSEN_ANGLE = -0.7;
const NARROWEST_SECTOR = 0.01;
// A branch with more than this share of the entities is too large for one colour, and one with less than that is grey.
const COLOURED = { most: 1 / 4, least: 1 / 100 };

/** The entities that repeated steps to `kin`, "parents" or "children", reach from one. Larger branches come first. */
function reached(entity, kin) {
  const found = new Set(entity[kin]);
  for (const each of found) each[kin].forEach((next) => found.add(next));
  return [...found].sort((one, other) => one.index - other.index);
}

/** An entity's *branch* is itself and the branches of those children whose first parent it is. */
class Branches {
  constructor({ names, parents, radii, order, child_counts, descendant_counts, has_own_order }) {
    this.entities = names.map((name, index) => ({
      name,
      index,
      radius: radii[index],
      childCount: child_counts[index],
      descendantCount: descendant_counts[index],
      children: [],
    }));
    for (const entity of this.entities) {
      entity.parents = parents[entity.index].map((parent) => this.entities[parent]);
      for (const parent of entity.parents) parent.children.push(entity);
    }
    this.inOrder = order.map((index) => this.entities[index]);
    this.hasOwnOrder = has_own_order;
    this.greatestRadius = radii.reduce((one, other) => Math.max(one, other)) || 1;
  }

  /** The sum of `values`, which are by entity, over each entity's branch. */
  sums(values) {
    const sums = [...values];
    for (const { index, parents } of this.entities.toReversed()) {
      if (parents.length) sums[parents[0].index] += sums[index];
    }
    return sums;
  }

  /**
   * The `branch` that is in focus, the `tops` of its coloured parts, and the `trunk` above them, each largest first.
   * They are a `chosen` entity's descendants, children and ancestors, or else those of the whole tree's main branches.
   */
  parts(chosen) {
    if (chosen) {
      const tops = chosen.children.length ? chosen.children : [chosen];
      return { branch: [chosen, ...reached(chosen, "children")], tops, trunk: reached(chosen, "parents") };
    }
    const shares = this.sums(this.entities.map(() => 1 / this.entities.length));
    const isTrunk = (entity) => shares[entity.index] > COLOURED.most && entity.children.length > 0;
    const isTop = (entity) => !isTrunk(entity) && (!entity.parents.length || isTrunk(entity.parents[0]));
    const tops = this.entities.filter((entity) => isTop(entity) && shares[entity.index] >= COLOURED.least);
    return { branch: this.entities, tops, trunk: this.entities.filter(isTrunk) };
  }

  /** Give each entity the one of `tops` that is above it, if any, and that one's colour. Neighbouring tops differ. */
  colour(tops) {
    const isTop = new Set(tops);
    const inTurn = this.inOrder.filter((entity) => isTop.has(entity));
    // The first and the last are neighbours too.
    const colours = inTurn.length % PALETTE.length === 1 ? PALETTE.slice(1) : PALETTE;
    const colourOf = new Map(inTurn.map((top, turn) => [top, colours[turn % colours.length]]));
    for (const entity of this.entities) {
      entity.top = isTop.has(entity) ? entity : entity.parents.find((parent) => parent.top)?.top;
      entity.colour = colourOf.get(entity.top) ?? GREY;
    }
  }

  /** The ranges of angles in which all the outer entities are under one top, shortest first. */
  sectors() {
    const sectors = [];
    for (const { top, angle, children } of this.inOrder) {
      if (children.length && !this.hasOwnOrder) continue;
      if (!sectors.length || sectors.at(-1).top !== top) sectors.push({ top, from: angle });
      sectors.at(-1).to = angle;
    }
    const width = ({ from, to }) => to - from;
    return sectors.filter((sector) => sector.top && width(sector) > NARROWEST_SECTOR).sort((one, other) => width(one) - width(other));
  }

  /** How much of the circle each entity gets: the same for all, or more for the kin of a `chosen` one. */
  widths(chosen) {
    const widths = this.entities.map(() => SHARES.everyone / this.entities.length);
    if (!chosen) return widths;
    const kin = {
      descendants: [chosen, ...reached(chosen, "children")],
      children: chosen.children,
      siblings: chosen.parents[0]?.children ?? [],
    };
    for (const [kind, members] of Object.entries(kin)) {
      for (const { index } of members) widths[index] += Math.min(WIDEST, SHARES[kind] / members.length);
    }
    return widths;
  }

  /** Each entity's angle. Unless the order is the model's own, a parent faces the middle of its branch. */
  angles(chosen) {
    const widths = this.widths(chosen);
    const branchWidths = this.hasOwnOrder ? widths : this.sums(widths);
    const middles = [];
    let used = 0;
    for (const { index } of this.inOrder) {
      const below = branchWidths[index] - widths[index];
      middles[index] = used + (below ? widths[index] + below / 2 : widths[index] / 2);
      used += widths[index];
    }
    const angles = middles.map((middle) => (2 * Math.PI * middle) / used);
    const turn = chosen?.parents.length ? CHOSEN_ANGLE - angles[chosen.index] : 0;
    return angles.map((angle) => angle + turn);
  }

  /** An increasing function from the model's radii to drawn ones, which spreads out a `chosen` entity's branch. */
  radialScale(chosen) {
    const top = chosen?.children.length ? chosen : chosen?.parents[0];
    const radii = Float64Array.from(top ? reached(top, "children") : this.entities, (entity) => entity.radius).sort();
    const bulk = radii[Math.floor(0.9 * radii.length)];
    const knots = [[0, 0]];
    if (top && top.radius < bulk && DRAWN_RADII.bulk * top.radius > DRAWN_RADII.chosen * bulk) knots.push([top.radius, DRAWN_RADII.chosen]);
    if (bulk > 0 && DRAWN_RADII.all * bulk < DRAWN_RADII.bulk * this.greatestRadius) knots.push([bulk, DRAWN_RADII.bulk]);
    knots.push([this.greatestRadius, DRAWN_RADII.all]);
    return (radius) => {
      const next = knots.findIndex(([knot]) => knot > 0 && knot >= radius);
      const [[from, inner], [to, outer]] = knots.slice(next - 1);
      return scale([from, to], inner, outer)(radius);
    };
  }
}
