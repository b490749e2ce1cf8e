// The layout of a treemap.

/**
 * Fills a box with rows of tiles that are as nearly square as can be (Bruls, Huizing and van Wijk).
 * @param {number[]} weights Positive, and best in descending order.
 * @param {Box} box
 * @returns {Box[]}
 */
function squarify(weights, { x, y, width, height }) {
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  const areas = weights.map((weight) => (weight / total) * width * height);
  const boxes = [];
  while (boxes.length < areas.length) {
    const side = Math.min(width, height);
    /** @param {number[]} row */
    const depthOf = (row) => row.reduce((sum, area) => sum + area, 0) / side;
    /** @param {number[]} row */
    const worstRatio = (row) => {
      const square = depthOf(row) ** 2;
      return Math.max(Math.max(...row) / square, square / Math.min(...row));
    };
    /** @type {number[]} */
    const row = [areas[boxes.length]];
    for (const area of areas.slice(boxes.length + 1)) {
      if (worstRatio([...row, area]) > worstRatio(row)) break;
      row.push(area);
    }
    const depth = depthOf(row);
    const isColumn = width >= height;
    let along = 0;
    for (const length of row.map((area) => area / depth)) {
      if (isColumn) boxes.push({ x, y: y + along, width: depth, height: length });
      else boxes.push({ x: x + along, y, width: length, height: depth });
      along += length;
    }
    if (isColumn) [x, width] = [x + depth, width - depth];
    else [y, height] = [y + depth, height - depth];
  }
  return boxes;
}
