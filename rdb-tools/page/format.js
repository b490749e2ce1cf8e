// Figures as text, and text as elements. Nothing here parses HTML, so a key stays text.

/** @param {number} number */
function count(number) {
  return number.toLocaleString("en-US");
}

/**
 * @param {number} number
 * @param {string} one
 */
function counted(number, one, many = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : many}`;
}

/** @param {number} bytes */
function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const scaled = bytes / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function percent(part, whole) {
  if (part === 0) return "0%";
  if (part === whole) return "100%";
  const share = (100 * part) / whole;
  // Rounding must not turn some into none, or most into all.
  if (share < 0.1) return "<0.1%";
  return `${Math.min(share, 99.9).toFixed(1)}%`;
}

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${count(Math.round(seconds / 86400))} d`;
}

/** @param {{ exact: boolean }} prefix */
function atLeast({ exact }) {
  return exact ? "" : "≥";
}

/** @param {string} id */
function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} text */
function note(text) {
  return element("p", "note", text);
}

/**
 * @param {string} className
 * @param {string} text
 * @param {() => void} action
 */
function button(className, text, action) {
  const made = element("button", className, text);
  made.addEventListener("click", action);
  return made;
}

/**
 * Gives an element the length of its bar.
 * @param {HTMLElement} target
 * @param {number} part
 * @param {number} whole
 */
function withBar(target, part, whole) {
  target.style.setProperty("--share", `${part / Math.max(whole, 1)}`);
  return target;
}

/**
 * The first cell of each row is underlined in proportion to the row's weight, if it has one.
 * @param {string[]} titles
 * @param {Row[]} rows
 * @param {string} ifEmpty
 */
function table(titles, rows, ifEmpty) {
  if (rows.length === 0) return note(ifEmpty);
  const heaviest = Math.max(...rows.map((row) => row.weight ?? 0));
  const lines = rows.map((row) => {
    const cells = row.cells.map((cell) => element("td", "", cell));
    return withBar(element("tr", "", ...cells), row.weight ?? 0, heaviest);
  });
  const head = element("tr", "", ...titles.map((title) => element("th", "", title)));
  return element("table", "", element("thead", "", head), element("tbody", "", ...lines));
}
