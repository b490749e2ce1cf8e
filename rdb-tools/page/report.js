// Fills the page from its data.

/** @param {DumpReport} report */
function showHeader({ file, file_bytes, writer, saved_at, server, is_filtered, prefixes: all }) {
  document.title = `${file}: dump report`;
  byId("file").textContent = file;
  byId("origin").textContent = [
    `Written by ${writer ?? "an unnamed server"}${saved_at ? ` at ${saved_at}` : ""}.`,
    is_filtered ? "Only the keys that passed a filter are counted." : "",
  ].join(" ");
  const lasting = all.without_ttl;
  const figures = [
    [`Memory in ${server}`, size(all.bytes)],
    ["Keys", count(all.keys)],
    ["Size of the dump", size(file_bytes)],
    ["Keys with no TTL", count(lasting.keys), percent(lasting.keys, all.keys)],
    ["Memory with no TTL", size(lasting.bytes), percent(lasting.bytes, all.bytes)],
  ];
  for (const [name, value, share] of figures) {
    const figure = element("dd", "", value);
    if (share) figure.append(" ", element("small", "", share));
    byId("figures").append(element("div", "", element("dt", "", name), figure));
  }
}

/** @param {DumpReport} report */
function showTypes({ types, databases, prefixes: all }) {
  /** @param {Share} share */
  const row = ({ name, keys, bytes }) => ({
    weight: bytes,
    cells: [name, count(keys), size(bytes), percent(bytes, all.bytes)],
  });
  const titles = ["Keys", "Memory", "Share"];
  byId("types").append(table(["Type", ...titles], types.map(row), "No keys."));
  if (all.keys > 0) byId("types").append(table(["Database", ...titles], databases.map(row), ""));
}

/**
 * @param {string[]} marks Where each range ends.
 * @param {number} index
 */
function rangeName(marks, index) {
  if (index === 0) return "expired";
  if (index === 1) return `up to ${marks[index]}`;
  if (index === marks.length - 1) return `over ${marks[index - 1]}`;
  return `${marks[index - 1]} – ${marks[index]}`;
}

/** @param {DumpReport} report */
function showTimeline({ expiry, prefixes: all }) {
  const ranges = expiry.ranges.filter((range) => range.expires !== "never");
  const marks = ranges.map((range) => range.expires);
  const mostKeys = Math.max(...ranges.map((range) => range.keys));
  const mostBytes = Math.max(...ranges.map((range) => range.bytes));
  const rows = ranges.map(({ keys, bytes }, index) => {
    const name = rangeName(marks, index);
    if (keys === 0) return { cells: [element("i", "", name), "", ""] };
    const keysBar = withBar(element("div", "meter keys", count(keys)), keys, mostKeys);
    const memoryBar = withBar(element("div", "meter", size(bytes)), bytes, mostBytes);
    return { cells: [name, keysBar, memoryBar] };
  });
  // Empty ranges at either end say nothing.
  const isUsed = ranges.map((range) => range.keys > 0);
  const shown = rows.slice(isUsed.indexOf(true), isUsed.lastIndexOf(true) + 1);
  byId("timeline").append(table(["Time left", "Keys", "Memory"], shown, "No key has a TTL."));
  if (shown.length > 0) {
    const share = percent(all.bytes - all.without_ttl.bytes, all.bytes);
    const from = expiry.measured_from;
    byId("timeline").append(
      note(`Times count from ${from}. In all, ${share} of the memory expires.`),
    );
  }
}

/**
 * @param {KeyRow[]} keys
 * @param {string} ifEmpty
 */
function keyTable(keys, ifEmpty) {
  const rows = keys.map((row) => {
    const { database, type, elements, bytes } = row;
    const items = type === "string" ? "" : count(elements);
    return {
      weight: bytes,
      cells: [new KeyName(row).cell(), `${database}`, type, items, size(bytes)],
    };
  });
  return table(["Key", "DB", "Type", "Items", "Memory"], rows, ifEmpty);
}

/** @param {Heat} heat */
function heatFigure({ frequency, idle_seconds }) {
  return frequency === null ? duration(idle_seconds ?? 0) : `${frequency}`;
}

/** @param {DumpReport} report */
function showHotKeys({ hot_keys, keys_standing_out, typical_use }) {
  const lead = byId("hot-note");
  if (hot_keys.length === 0) {
    lead.textContent = "A dump records the use of keys only under an LFU or LRU maxmemory-policy.";
    return;
  }
  const isLfu = hot_keys[0].frequency !== null;
  const measure = isLfu ? "LFU counter" : "idle time";
  const median = heatFigure(isLfu ? typical_use : { ...typical_use, frequency: null });
  if (keys_standing_out === 0) {
    const best = `The ${isLfu ? "highest" : "shortest"} ${measure} is ${heatFigure(hot_keys[0])}`;
    lead.textContent = `No key stands out. ${best}, and the median is ${median}.`;
    return;
  }
  const how = isLfu ? "often" : "recently";
  lead.textContent = `Used far more ${how} than the median key, whose ${measure} is ${median}.`;
  const rows = hot_keys.slice(0, keys_standing_out).map((row) => ({
    weight: row.frequency ?? 0,
    cells: [new KeyName(row).cell(), `${row.database}`, row.type, size(row.bytes), heatFigure(row)],
  }));
  byId("hot").append(table(["Key", "DB", "Type", "Memory", isLfu ? "Counter" : "Idle"], rows, ""));
}

/** @param {LastingPrefix} row */
function lastingName(row) {
  if (!row.is_rest) return prefixName(row);
  if (row.prefix === "") return element("i", "", "all other prefixes");
  return element("span", "", row.prefix, element("i", "", " the rest"));
}

/** @param {DumpReport} report */
function showLasting({ prefixes, prefixes_without_ttl, largest_without_ttl }) {
  const whole = prefixes.without_ttl;
  const rows = prefixes_without_ttl.map((row) => {
    const { keys, bytes } = row.without_ttl;
    const cells = [
      lastingName(row),
      atLeast(row) + count(keys),
      percent(keys, row.keys),
      atLeast(row) + size(bytes),
      percent(bytes, whole.bytes),
    ];
    return { weight: bytes, cells };
  });
  if (whole.keys > 0) {
    const amount = `${size(whole.bytes)} in ${counted(whole.keys, "key")}`;
    byId("lasting-note").textContent = `${amount} will never expire. The rows add up to that.`;
  }
  const titles = ["Prefix", "Keys", "Of its keys", "Memory", "Share"];
  const ifEmpty = prefixes.keys > 0 ? "Every key has a TTL." : "No keys.";
  byId("lasting-prefixes").append(table(titles, rows, ifEmpty));
  byId("lasting-keys").append(keyTable(largest_without_ttl, ifEmpty));
}

/** @type {DumpReport} */
const report = JSON.parse(byId("data").textContent ?? "");
showHeader(report);
showTypes(report);
showTimeline(report);
showLasting(report);
byId("largest").append(keyTable(report.largest_keys, "No keys."));
showHotKeys(report);
new Treemap(report.prefixes).start();
