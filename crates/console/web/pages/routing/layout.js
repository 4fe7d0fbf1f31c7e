// Where a diagram's boxes and lines go. Messages flow from left to right, and the same graph always looks the same.

export const BOX = { width: 190, height: 54 };
const GAP_WITH_KEYS = 130;
const GAP = 48;
const ROW_GAP = 14;
const ISLAND_GAP = 36;
/** A line that crosses a column takes a lane there, so that it passes behind no box. */
const LANE_HEIGHT = 4;

/**
 * @typedef {{ from: string, to: string, hasKeys: boolean }} Edge
 * @typedef {{ column: number, x: number, y: number, height: number, before: Spot[], after: Spot[] }} Spot Its `y` is its middle.
 * @typedef {{ spots: Spot[], isBackward: boolean }} Line Its spots go from left to right.
 */

/** Each comes after all that lead to it, except where an edge closes a circle. @param {string[]} ids @param {Edge[]} edges */
function inOrderOfFlow(ids, edges) {
  const [seen, order] = [new Set(), /** @type {string[]} */ ([])];
  const visit = (/** @type {string} */ id) => {
    if (seen.has(id)) return;
    seen.add(id);
    edges.filter(({ from }) => from === id).forEach(({ to }) => visit(to));
    order.unshift(id);
  };
  [...ids.filter((id) => edges.every(({ to }) => to !== id)), ...ids].forEach(visit);
  return order;
}

/** @param {number} column @param {number} height @returns {Spot} */
const spot = (column, height) => ({ column, x: 0, y: 0, height, before: [], after: [] });

/** @param {string[]} ids @param {Edge[]} edges */
function placeInColumns(ids, edges) {
  /** @type {Map<string, Spot>} */
  const boxes = new Map();
  for (const id of inOrderOfFlow(ids, edges)) {
    const columns = edges.filter(({ to }) => to === id).map(({ from }) => (boxes.get(from)?.column ?? -1) + 1);
    boxes.set(id, spot(Math.max(0, ...columns), BOX.height));
  }
  return boxes;
}

/** @param {Spot} from @param {Spot} to @returns {Line} */
function connect(from, to) {
  const isBackward = to.column <= from.column;
  const [left, right] = isBackward ? [to, from] : [from, to];
  const lanes = Array.from({ length: right.column - left.column - 1 }, (_, step) =>
    spot(left.column + step + 1, LANE_HEIGHT),
  );
  const spots = left === right ? [left] : [left, ...lanes, right];
  spots.slice(1).forEach((next, index) => {
    spots[index].after.push(next);
    next.before.push(spots[index]);
  });
  return { spots, isBackward };
}

/** Puts each as near to the middle of its neighbours as the others allow. @param {Spot[]} column @param {"before" | "after"} side */
function settle(column, side) {
  const mean = (/** @type {number[]} */ values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const wishes = column.map((each) => ({ each, y: each[side].length ? mean(each[side].map(({ y }) => y)) : each.y }));
  let bottom = -Infinity;
  for (const { each, y } of wishes.sort((a, b) => a.y - b.y)) {
    each.y = Math.max(y, bottom + ROW_GAP + each.height / 2);
    bottom = each.y + each.height / 2;
  }
  const pushed = mean(wishes.map(({ each, y }) => each.y - y));
  column.forEach((each) => (each.y -= pushed));
}

/** All that is connected to it. @param {Spot} start */
function islandOf(start) {
  const island = new Set([start]);
  for (const each of island) [...each.before, ...each.after].forEach((next) => island.add(next));
  return [...island];
}

/** Returns its lower edge. @param {Spot[]} island @param {number} top */
function arrange(island, top) {
  const columns = [...Map.groupBy(island, ({ column }) => column)].sort(([a], [b]) => a - b).map(([, spots]) => spots);
  columns.forEach((column) => settle(column, "before"));
  columns.toReversed().forEach((column) => settle(column, "after"));
  columns.forEach((column) => settle(column, "before"));
  const highest = Math.min(...island.map(({ y, height }) => y - height / 2));
  island.forEach((each) => (each.y += top - highest));
  return Math.max(...island.map(({ y, height }) => y + height / 2));
}

/** @param {string[]} ids @param {Edge[]} edges Each gets the line of the same index. */
export function layOut(ids, edges) {
  const boxes = placeInColumns(ids, edges);
  const boxOf = (/** @type {string} */ id) => /** @type {Spot} */ (boxes.get(id));
  const lines = edges.map(({ from, to }) => connect(boxOf(from), boxOf(to)));
  const keyed = new Set(
    lines.filter((_, index) => edges[index].hasKeys).map(({ spots }) => spots[spots.length - 1].column),
  );
  /** @returns {number} */
  const xOf = (/** @type {number} */ column) =>
    column && xOf(column - 1) + BOX.width + (keyed.has(column) ? GAP_WITH_KEYS : GAP);
  lines.flatMap(({ spots }) => spots).forEach((each) => (each.x = xOf(each.column)));
  const placed = new Set();
  let height = -ISLAND_GAP;
  for (const box of ids.map(boxOf)) {
    if (placed.has(box)) continue;
    const island = islandOf(box);
    island.forEach((each) => placed.add(each));
    height = arrange(island, height + ISLAND_GAP);
  }
  return { boxOf, lines, width: Math.max(...ids.map((id) => boxOf(id).x)) + BOX.width, height };
}
