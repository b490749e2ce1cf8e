// Names of keys and prefixes, which can be read and copied whole however long they are.

/** A longer name shows this many characters, until the reader asks for all. */
const FOLDED_LENGTH = 120;
const STATUS_MILLISECONDS = 2500;

let statusTimer = 0;

/** @param {string} text */
function announce(text) {
  const status = byId("status");
  status.textContent = text;
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => status.replaceChildren(), STATUS_MILLISECONDS);
}

/** @param {{ prefix: string }} prefix */
function prefixName({ prefix }) {
  return prefix || "(empty)";
}

class KeyName {
  #row;
  #isFolded = false;
  #text = element("div", "name");
  #toggle = button("link more", "", () => this.#fold(!this.#isFolded));
  #beginning;

  /** @param {KeyRow} row */
  constructor(row) {
    this.#row = row;
    // By code points, so that none is cut in half.
    this.#beginning = [...row.key.slice(0, 2 * FOLDED_LENGTH)].slice(0, FOLDED_LENGTH).join("");
  }

  cell() {
    const { key, cut_from_bytes } = this.#row;
    if (key === "") return element("i", "", "(the empty name)");
    const isLong = this.#beginning !== key;
    this.#fold(isLong);
    const lines = element("div", "", this.#text, isLong ? this.#toggle : "");
    if (cut_from_bytes) {
      const whole = size(cut_from_bytes);
      lines.append(note(`This name of ${whole} is cut. rdb-tools report --json prints it whole.`));
      return element("div", "named", lines);
    }
    const copy = button("copy", "", () => this.#copy());
    copy.title = "Copy the name";
    return element("div", "named", lines, copy);
  }

  /** @param {boolean} isFolded */
  #fold(isFolded) {
    const { key, cut_from_bytes } = this.#row;
    const more = cut_from_bytes ? "Show more" : "Show the whole name";
    this.#isFolded = isFolded;
    this.#text.textContent = isFolded ? `${this.#beginning}…` : key;
    this.#toggle.textContent = isFolded ? more : "Show less";
    this.#toggle.setAttribute("aria-expanded", `${!isFolded}`);
  }

  async #copy() {
    try {
      await navigator.clipboard.writeText(this.#row.key);
      announce("Copied the name.");
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      this.#fold(false);
      getSelection()?.selectAllChildren(this.#text);
      announce("The name is selected, for you to copy.");
    }
  }
}
