// The zoomable treemap of prefixes, its legend, and the table beside it. The address's fragment
// says what is shown, so that Back, Forward, a reload and a link all come to the same view.

const HUES = [36, 205, 150, 345, 265, 58, 180, 15, 230, 100, 305];
const TITLE_HEIGHT = 22;
const NAMED_IN_LEGEND = 6;

/**
 * The way from `outer` to the prefix of that name that has others within it, or else nothing.
 * @param {Prefix} outer
 * @param {string | null} name
 * @returns {Prefix[]}
 */
function trailTo(outer, name) {
  if (outer.within && outer.prefix === name) return [outer];
  for (const inner of outer.within ?? []) {
    const trail = trailTo(inner, name);
    if (trail.length > 0) return [outer, ...trail];
  }
  return [];
}

/** @param {Prefix | Others} part */
function partName(part) {
  return "prefix" in part ? prefixName(part) : `${count(part.count)} more`;
}

class Treemap {
  #root;
  /** @type {Prefix[]} From the root to the prefix that is shown. */
  #trail = [];
  #map = byId("treemap");
  #area = /** @type {HTMLSelectElement} */ (byId("area"));
  #colour = /** @type {HTMLSelectElement} */ (byId("colour"));

  /** @param {Prefix} root */
  constructor(root) {
    this.#root = root;
  }

  start() {
    for (const choice of [this.#area, this.#colour]) {
      choice.addEventListener("change", () => {
        history.replaceState(null, "", this.#addressOf(this.#shown));
        this.#followAddress();
      });
    }
    window.addEventListener("popstate", () => this.#followAddress());
    window.addEventListener("keydown", (event) => {
      const outer = this.#trail.at(-2);
      if (event.key === "Escape" && outer) this.#zoom(outer);
    });
    this.#followAddress();
    new ResizeObserver(() => this.#keepingFocus(() => this.#drawMap())).observe(this.#map);
  }

  get #shown() {
    return this.#trail[this.#trail.length - 1];
  }

  /** @param {Prefix} shown */
  #addressOf({ prefix }) {
    return `#${new URLSearchParams({ prefix, area: this.#area.value, colour: this.#colour.value })}`;
  }

  /** @param {Prefix} prefix */
  #zoom(prefix) {
    history.pushState(null, "", this.#addressOf(prefix));
    this.#followAddress();
  }

  /** Anyone can write a fragment, so its words only choose among what the page has. */
  #followAddress() {
    const wanted = new URLSearchParams(location.hash.slice(1));
    for (const choice of [this.#area, this.#colour]) {
      const values = [...choice.options].map((option) => option.value);
      choice.selectedIndex = Math.max(values.indexOf(wanted.get(choice.id) ?? ""), 0);
    }
    this.#keepingFocus(() => {
      const trail = trailTo(this.#root, wanted.get("prefix"));
      this.#trail = trail.length > 0 ? trail : [this.#root];
      this.#drawTrail();
      this.#drawMap();
      this.#drawLegend();
      this.#drawTable();
    });
  }

  /**
   * Drawing replaces the button that has the focus. That passes to its successor, to the prefix
   * that was zoomed out of, to the first that zooms further, or to the map as a whole.
   * @param {() => void} draw
   */
  #keepingFocus(draw) {
    const focused = /** @type {HTMLElement | null} */ (document.activeElement);
    const region = focused?.closest("#trail, #treemap, #level");
    const trailBefore = this.#trail;
    draw();
    const hasMoved = trailBefore.at(-1) !== this.#shown;
    if (!region || (focused?.isConnected && !hasMoved)) return;
    const buttons = [...(region.id === "level" ? region : this.#map).querySelectorAll("button")];
    const names = [focused?.dataset.prefix, ...trailBefore.map(({ prefix }) => prefix)];
    const successor = buttons.find((candidate) => names.includes(candidate.dataset.prefix));
    (successor ?? buttons[0] ?? this.#map).focus({ preventScroll: !hasMoved });
  }

  /** @param {Tally} tally */
  #weigh(tally) {
    return this.#area.value === "keys" ? tally.keys : tally.bytes;
  }

  /** @param {Tally} tally */
  #figure(tally) {
    return this.#area.value === "keys" ? counted(tally.keys, "key") : size(tally.bytes);
  }

  /**
   * All that is within a prefix: the heaviest first, and what is not listed last.
   * @param {Prefix} prefix
   * @returns {(Prefix | Others)[]}
   */
  #partsOf({ within = [], others }) {
    const ranked = [...within].sort((a, b) => this.#weigh(b) - this.#weigh(a));
    return others ? [...ranked, others] : ranked;
  }

  /**
   * @param {HTMLElement} target
   * @param {Prefix | Others} part
   * @param {number} rank Of the outer tile that the part is, or is in.
   */
  #paint(target, part, rank) {
    const lasting = this.#weigh(part.without_ttl) / this.#weigh(part);
    target.classList.add(`by-${this.#colour.value}`);
    target.classList.toggle("rest", !("prefix" in part));
    target.style.setProperty("--hue", `${HUES[rank % HUES.length]}`);
    target.style.setProperty("--lasting", `${(100 * lasting).toFixed(1)}%`);
    return target;
  }

  /**
   * @param {string} className
   * @param {string} text
   * @param {Prefix} prefix
   */
  #zoomButton(className, text, prefix) {
    const made = button(className, text, () => this.#zoom(prefix));
    made.dataset.prefix = prefix.prefix;
    return made;
  }

  #drawTrail() {
    const steps = this.#trail.map((prefix) => {
      const name = prefix === this.#root ? "all keys" : prefixName(prefix);
      const step = this.#zoomButton("link", name, prefix);
      step.disabled = prefix === this.#shown;
      return step;
    });
    byId("trail").replaceChildren(...steps);
  }

  #drawTable() {
    const rows = this.#partsOf(this.#shown).map((part, rank) => {
      const name =
        "within" in part
          ? this.#zoomButton("link", partName(part), part)
          : element("prefix" in part ? "span" : "i", "", partName(part));
      const swatch = this.#paint(element("span", "swatch"), part, rank);
      const sign = atLeast("prefix" in part ? part : this.#shown);
      const cells = [
        element("div", "named", swatch, name),
        sign + count(part.keys),
        sign + size(part.bytes),
        percent(this.#weigh(part.without_ttl), this.#weigh(part)),
      ];
      return { weight: this.#weigh(part), cells };
    });
    byId("level").replaceChildren(table(["Prefix", "Keys", "Memory", "No TTL"], rows, "No keys."));
  }

  #drawLegend() {
    const { within = [], others } = this.#shown;
    /** @type {(part: Prefix | Others, rank: number, text: string) => HTMLElement} */
    const entry = (part, rank, text) => {
      return element("li", "", this.#paint(element("span", "swatch"), part, rank), text);
    };
    const entries = [];
    if (this.#colour.value === "ttl") {
      const scale = element("span", "swatch scale");
      entries.push(element("li", "", "Share with no TTL: 0%", scale, "100%"));
    } else {
      const named = this.#partsOf(this.#shown).slice(0, Math.min(within.length, NAMED_IN_LEGEND));
      entries.push(...named.map((part, rank) => entry(part, rank, partName(part))));
      if (within.length > named.length) entries.push(element("li", "", "The table has the rest."));
    }
    if (others) {
      const prefixes = counted(others.count, "smaller prefix", "smaller prefixes");
      const share = percent(this.#weigh(others), this.#weigh(this.#shown));
      entries.push(entry(others, 0, `${prefixes}: ${this.#figure(others)}, ${share}`));
    }
    byId("legend").replaceChildren(...entries);
  }

  #drawMap() {
    const box = { x: 0, y: 0, width: this.#map.clientWidth, height: this.#map.clientHeight };
    this.#map.replaceChildren(...this.#tiles(this.#shown, box));
  }

  /**
   * @param {Prefix} outer
   * @param {Box} box
   * @param {number} [outerRank] Given for the tiles within a tile.
   * @returns {HTMLElement[]}
   */
  #tiles(outer, box, outerRank) {
    const parts = this.#partsOf(outer);
    const weights = parts.map((part) => this.#weigh(part));
    return squarify(weights, box).map((place, rank) => {
      return this.#tile(parts[rank], place, outerRank ?? rank, outer);
    });
  }

  /**
   * @param {Prefix | Others} part
   * @param {Box} place
   * @param {number} rank
   * @param {Prefix} outer
   */
  #tile(part, { x, y, width, height }, rank, outer) {
    const isInner = outer !== this.#shown;
    const zooms = "within" in part && !isInner;
    const tile = zooms
      ? this.#zoomButton("tile", "", part)
      : element("span", isInner ? "tile inner" : "tile");
    for (const [property, pixels] of Object.entries({ left: x, top: y, width, height })) {
      tile.style.setProperty(property, `${pixels}px`);
    }
    tile.title = [
      partName(part),
      `${size(part.bytes)}, ${percent(part.bytes, this.#root.bytes)} of all`,
      `${counted(part.keys, "key")}, of which ${count(part.without_ttl.keys)} with no TTL`,
    ].join("\n");
    if (zooms) tile.setAttribute("aria-label", tile.title);

    const hasRoom = width > 56 && height > TITLE_HEIGHT;
    // The tile around an inner one already shows how its name begins.
    const ownPart = isInner && "prefix" in part && part.prefix.slice(outer.prefix.length);
    if (hasRoom) tile.append(element("b", "", ownPart || partName(part)));
    tile.classList.toggle("tiny", Math.min(width, height) < TITLE_HEIGHT);
    if (zooms && width > 70 && height > 3 * TITLE_HEIGHT) {
      const inside = { x: 3, y: TITLE_HEIGHT, width: width - 6, height: height - TITLE_HEIGHT - 3 };
      tile.append(...this.#tiles(part, inside, rank));
    } else if (hasRoom && height > 2 * TITLE_HEIGHT) {
      tile.append(element("small", "", this.#figure(part)));
    }
    return this.#paint(tile, part, rank);
  }
}
