// Shows status.json. Everything from it goes into the page as text.

/**
 * @typedef {{at: number, blocks: number, bytes: number, lag: number | null}} Point
 * @typedef {object} Status
 * @property {string | null} chain
 * @property {string} phase
 * @property {string} summary
 * @property {string | null} fault
 * @property {number | null} done
 * @property {number | null} seconds_left
 * @property {number | null} height
 * @property {number | null} lag
 * @property {string | null} bottleneck
 * @property {Record<string, number>} shares
 * @property {Point[]} chart
 * @property {{name: string, rows: number, bytes: number}[]} tables
 * @property {{at: number, from: number | null, to: number | null}[]} rollbacks
 * @property {{at: number, text: string}[]} errors
 */

/** @type {Record<string, string>} */
const BOTTLENECKS = {
  read: "Reading: the node or the disk gives blocks more slowly than they can be stored.",
  decode: "Decoding. More --jobs help if cores are free.",
  apply: "Applying blocks in chain order, on one core. More --memory helps if keys spill to disk.",
  write: "Writing: the database or the files take rows more slowly than they come.",
  index: "The server is building indexes.",
  keys: "The server is reading back the keys of an unfinished load.",
};
const NONE = "–";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @param {number | null} number */
const count = (number) => number?.toLocaleString("en") ?? NONE;
/** @param {number} at */
const clock = (at) => new Date(at).toLocaleTimeString(undefined, { hour12: false });
/** @param {number} at */
const moment = (at) => `${new Date(at).toLocaleDateString(undefined, { month: "short", day: "numeric" })} ${clock(at)}`;
/** @param {number} share */
const percent = (share) => `${Math.floor(100 * share)}%`;

/** @param {number} bytes */
function size(bytes) {
  const power = Math.floor(Math.log10(Math.max(bytes, 1)) / 3);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

/** @param {number} seconds */
function duration(seconds) {
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (hours > 0) return `${hours} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string | Node} content @param {string} className */
function cell(content, className = "") {
  const made = Object.assign(document.createElement("td"), { className });
  made.append(content);
  return made;
}

/** @param {number} value */
const bar = (value) => cell(Object.assign(document.createElement("progress"), { value }), "bar");

/** Rows that are the same stay, so that an error can be selected and copied.
 * @param {string} id @param {HTMLElement[][]} rows */
function fill(id, rows) {
  const body = Object.assign(document.createElement("tbody"), { id });
  for (const cells of rows.length > 0 ? rows : [[cell("None", "quiet")]]) body.insertRow().append(...cells);
  if (!body.isEqualNode(byId(id))) byId(id).replaceWith(body);
}

/** @param {string} name @param {Record<string, string | number>} attributes @param {string} text */
function shape(name, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, String(value));
  made.textContent = text;
  return made;
}

/** @param {Point[]} chart @param {"blocks" | "bytes" | "lag"} key @param {(value: number) => string} label */
function draw(chart, key, label) {
  const svg = byId(`${key}-chart`);
  const values = chart.flatMap(({ at, [key]: value }) => (value === null ? [] : [{ at, value }]));
  const [left, right, top, bottom] = [54, svg.clientWidth, 8, svg.clientHeight - 20];
  if (values.length < 2) {
    const why = key === "lag" && chart.length > 1 ? "No node is being followed" : "No figures yet";
    svg.replaceChildren(shape("text", { x: right / 2, y: bottom / 2, "text-anchor": "middle" }, why));
    return;
  }
  const [first, last] = [values[0].at, values[values.length - 1].at];
  const most = Math.max(2, ...values.map(({ value }) => value));
  const unit = 10 ** Math.floor(Math.log10(most / 2));
  const ceiling = 2 * unit * Math.ceil(most / (2 * unit));
  /** @param {number} value */
  const y = (value) => bottom - ((bottom - top) * value) / ceiling;
  const points = values.map(({ at, value }) => `${left + ((right - left) * (at - first)) / (last - first)},${y(value)}`).join(" ");
  svg.replaceChildren(
    ...[0, ceiling / 2, ceiling].flatMap((value) => [
      shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    shape("polygon", { points: `${left},${bottom} ${points} ${right},${bottom}` }),
    shape("polyline", { points }),
    shape("text", { x: left, y: bottom + 16 }, clock(first)),
    shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, clock(last)),
  );
}

/** @param {string | null} fault */
function showFault(fault) {
  Object.assign(byId("fault"), { textContent: fault, hidden: fault === null });
}

/** @param {Status} status */
function show(status) {
  const isAtTip = status.phase === "following" && status.lag === 0;
  const total = status.tables.reduce((sum, table) => sum + table.bytes, 0);
  const texts = {
    chain: status.chain ?? "",
    phase: status.phase,
    done: isAtTip ? "at the tip" : status.done === null ? NONE : percent(status.done),
    left: status.seconds_left === null ? NONE : duration(status.seconds_left),
    height: count(status.height),
    lag: status.lag === null ? NONE : `${count(status.lag)} ${status.lag === 1 ? "block" : "blocks"}`,
    summary: status.summary,
    bottleneck: BOTTLENECKS[status.bottleneck ?? ""] ?? (isAtTip ? "None: it waits for the next block." : "None now."),
    total: total > 0 ? size(total) : "",
  };
  for (const [id, text] of Object.entries(texts)) if (byId(id).textContent !== text) byId(id).textContent = text;
  document.title = `${texts.done} · ${status.phase} · chainsink`;
  Object.assign(byId("bar"), { value: status.done ?? Number(isAtTip) });
  showFault(status.fault);

  draw(status.chart, "blocks", compact.format);
  draw(status.chart, "bytes", size);
  draw(status.chart, "lag", compact.format);
  fill("steps", Object.entries(status.shares).map(([step, share]) => [cell(step), cell(percent(share), "number"), bar(share)]));
  fill("tables", status.tables.map(({ name, rows, bytes }) => [cell(name), cell(count(rows), "number"), cell(size(bytes), "number"), bar(bytes / total)]));
  fill("rollbacks", status.rollbacks.map(({ at, from, to }) => [cell(moment(at), "quiet"), cell(`from block ${count(from)} to ${to === null ? "genesis" : count(to)}`, "text")]));
  fill("errors", status.errors.map(({ at, text }) => [cell(moment(at), "quiet"), cell(text, "text")]));
}

async function refresh() {
  try {
    show(await (await fetch("status.json", { signal: AbortSignal.timeout(10_000) })).json());
  } catch {
    showFault("chainsink does not answer. It may have finished or stopped; these are its last figures.");
  }
  setTimeout(refresh, 1000);
}

void refresh();
