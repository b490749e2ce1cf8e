// Not part of the page: tests/peers/report.rs adds it, to ask what a visitor sees.

/** @param {string} selector */
function matches(selector) {
  return /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
}

/** @param {string} selector */
function texts(selector) {
  return matches(selector).map((match) => match.textContent);
}

/**
 * The rows of a table, each as its cells with a bar between them.
 * @param {string} id
 */
function rowsOf(id) {
  const rows = matches(`#${id} tbody tr`);
  return rows.map((row) => [...row.children].map((cell) => cell.textContent).join("|"));
}

/** Each outer tile's name, with its whole percentage of the map. */
function tileShares() {
  /** @param {HTMLElement} box */
  const area = (box) => box.getBoundingClientRect().width * box.getBoundingClientRect().height;
  const whole = area(matches("#treemap")[0]);
  const tiles = matches("#treemap > .tile");
  return Object.fromEntries(
    tiles.map((tile) => [tile.title.split("\n")[0], Math.round((100 * area(tile)) / whole)]),
  );
}

/** The prefix that is shown, and the part of the page and the prefix that have the focus. */
function place() {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const region = focused.closest("[id]")?.id ?? "";
  return [texts("#trail button").at(-1), region, focused.dataset.prefix ?? ""];
}

/** What is wider than its box, and so is cut or has to be scrolled sideways. */
function tooWide() {
  const boxes = matches("html, section, .scroll, td, .name, dd");
  const wide = boxes.filter((box) => box.scrollWidth > box.clientWidth + 1);
  return wide.map((box) => `${box.tagName} ${box.textContent?.slice(0, 40)}`);
}
