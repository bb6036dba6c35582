// Builds the HTML report from the data of report_html(). It runs after flame.js.
"use strict";

const FINDINGS = 8, PAGE_ROWS = 50, CALLERS = 3;
// In a chart, the first stack of each verdict has the colour of its badge.
const VERDICT_COLOURS = { unreachable: "#a24bd1", growing: "#d9412f", retained: "#d98e04" };
const OTHER_COLOURS = ["#2f7ad9", "#1f9d6b", "#12a3b4", "#d1479b", "#857d6f", "#7a8c1a", "#5a54c9",
                       "#96552a"];

const byId = (id) => document.getElementById(id);

// In the unit that suits the whole span.
function formatTime(seconds, span) {
  const [scale, unit] = [[3600, "h"], [60, "min"], [1, "s"]]
    .find(([size]) => span >= 2 * size) ?? [0.001, "ms"];
  return `${Number((seconds / scale).toFixed(1))} ${unit}`;
}

function sourceLocation({ inlined, file, line, library }) {
  return [inlined && "inlined", file && file + (line ? `:${line}` : ""), library]
    .filter(Boolean).join(" · ");
}

const peak = (row) => Math.max(1, ...row.series);

// The points of a polyline. `x` and `y` take parts of the whole.
function trace(row, highest, x, y) {
  return [0, ...row.series]
    .map((bytes, i) => `${x(i / row.series.length)},${y(bytes / highest)}`).join(" ");
}

class Page {
  constructor(data) {
    this.data = data;
    for (const row of data.rows) {
      row.weight = data.sizes ? row.bytes : row.objects;
      row.calls = row.calls.map((index) => data.calls[index]);
      row.name = row.calls[row.owner]?.name ?? "[unknown]";
      row.change = row.weight > 0 ? "grew" : row.weight < 0 ? "shrank" : "same";
      row.state = row.reason ? "uncertain" : data.difference ? row.change : row.verdict ?? "live";
    }
    this.severalSpaces = data.spaces.length > 1;
  }

  weight(weight, signed = this.data.difference) {
    return formatWeight(weight, this.data.sizes, signed);
  }

  badge(parent, row) {
    make(parent, "span", { class: `badge ${row.state}` }, row.state);
  }

  evidence(row) {
    if (!this.data.difference) return row.reason ?? row.evidence ?? "";
    const range = `from ${this.weight(row.before, false)} to ` +
                  this.weight(row.before + row.weight, false);
    return [range, row.reason ?? (row.verdict && `${row.verdict}, ${row.evidence}`)]
      .filter(Boolean).join("; ");
  }

  // A stack is built only when it is opened, since there may be many thousands.
  details(parent, row, attributes, withEvidence) {
    const details = make(parent, "details", attributes);
    const summary = make(details, "summary");
    details.addEventListener("toggle", () => {
      for (const text of [withEvidence && this.evidence(row), row.note, row.comms?.join(" ")]) {
        if (text) make(details, "p", { class: "quiet" }, text);
      }
      const list = make(details, "ol", { class: "stack code" });
      row.calls.forEach((call, index) => {
        const item = make(list, "li", index === row.owner ? { class: "owner" } : {}, call.name);
        make(item, "span", {}, ` ${sourceLocation(call)}`);
      });
    }, { once: true });
    return summary;
  }

  header() {
    const { title, facts, spaces, caveats, suppressed } = this.data;
    byId("title").textContent = title;
    byId("facts").textContent = facts.filter(Boolean).join(" · ");
    for (const space of spaces) {
      const card = make(byId("totals"), "div", { class: "card" });
      make(card, "span", { class: "quiet" }, space.name === "custom" ? "total" : space.name);
      make(card, "strong", {}, space.weight);
      make(card, "p", { class: "quiet" }, space.tally);
      for (const state of ["unreachable", "growing", "grew", "shrank"]) {
        const rows = this.data.rows.filter((row) => row.space === space.name && row.state === state);
        const sum = this.weight(rows.reduce((total, row) => total + row.weight, 0));
        if (rows.length) make(card, "span", { class: `badge ${state}` }, `${sum} ${state}`);
      }
      if (space.uncertain) make(card, "p", { class: "quiet" }, `${space.uncertain} possibly freed`);
    }
    for (const caveat of caveats) make(byId("caveats"), "li", {}, caveat);
    byId("suppressed").hidden = !suppressed.length;
    for (const entry of suppressed) {
      const line = make(byId("suppressed").querySelector("tbody"), "tr");
      make(line, "td", { class: "number" }, entry.tally);
      make(line, "td", { class: "code" }, (entry.builtIn ? "built in: " : "leak:") + entry.pattern);
    }
  }

  findings() {
    const { rows, difference } = this.data;
    const certain = rows.filter((row) => !row.reason && (!difference || row.weight));
    const judged = !difference && certain.some((row) => row.verdict);
    const rank = (row) => (judged ? ["growing", "unreachable"].indexOf(row.verdict) + 1 : 0);
    const suspects = certain.filter(rank).length;
    byId("findings-title").textContent =
      difference ? "Largest changes" : judged ? "Verdicts" : "Largest stacks";
    byId("findings-note").textContent =
      !certain.length ? (difference ? "No change is known." : "No leaks are known.") :
      judged ? `Growing or unreachable: ${suspects} of ${certain.length} stacks.` :
      difference ? "" : "This capture cannot tell a leak from memory that is still in use.";
    certain.sort((a, b) => rank(b) - rank(a) || b.weight - a.weight);
    for (const row of certain.slice(0, Math.min(FINDINGS, Math.max(suspects, FINDINGS / 2)))) {
      const summary = this.details(byId("findings"), row, { class: "card" }, false);
      this.badge(summary, row);
      const name = make(summary, "span", { class: "code" }, row.name);
      const owner = row.calls[row.owner] ?? {};
      make(name, "span", {}, ` ${sourceLocation({ ...owner, file: owner.file?.split("/").pop() })}`);
      const spark = make(summary, "svg", { class: `spark ${row.state}` }, null, SVG);
      if (row.series) {
        make(spark, "polyline",
             { points: trace(row, peak(row), (x) => 2 + 92 * x, (y) => 36 - 34 * y) });
      }
      make(summary, "strong", {}, this.weight(row.weight));
      make(summary, "span", { class: "quiet" },
           [this.evidence(row), this.severalSpaces && row.space].filter(Boolean).join(" · "));
    }
  }

  chart(space, rows) {
    const WIDTH = 1200, HEIGHT = 220, LEFT = 76, RIGHT = 30, TOP = 10, BOTTOM = 26, TICKS = 4;
    const own = byId("own-scale").checked, span = rows[0].series.length * this.data.step;
    const highest = 2 ** Math.ceil(Math.log2(Math.max(TICKS, ...rows.map(peak))));
    const x = (part) => LEFT + part * (WIDTH - LEFT - RIGHT);
    const y = (part) => HEIGHT - BOTTOM - part * (HEIGHT - BOTTOM - TOP);
    const card = make(byId("charts"), "div", { class: "chart card" });
    if (this.severalSpaces) make(card, "strong", {}, space.name);
    const svg = make(card, "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}` }, null, SVG);
    for (let part = 0; part <= 1; part += 1 / TICKS) {
      make(svg, "line", { x1: x(0), x2: x(1), y1: y(part), y2: y(part) });
      make(svg, "text", { x: LEFT - 8, y: y(part) + 4, "text-anchor": "end" },
           own ? `${part * 100}%` : formatWeight(highest * part, true));
      make(svg, "text", { x: x(part), y: HEIGHT - 6, "text-anchor": "middle" },
           formatTime(part * span, span));
    }
    const legend = make(card, "ul", { class: "code" });
    const others = [...OTHER_COLOURS];
    rows.forEach((row, index) => {
      const first = rows.findIndex(({ state }) => state === row.state) === index;
      const colour = (first && VERDICT_COLOURS[row.state]) || others.shift();
      const label = `${row.name} (peak ${formatWeight(peak(row), true)})`;
      const points = trace(row, own ? peak(row) : highest, x, y);
      make(make(svg, "polyline", { points, stroke: colour }), "title", {}, label);
      const item = make(legend, "li", { title: label });
      make(item, "i").style.background = colour;
      item.append(label);
    });
  }

  history() {
    byId("charts").replaceChildren();
    for (const space of this.data.spaces) {
      const rows = this.data.rows.filter((row) => row.space === space.name && row.series);
      if (rows.length) this.chart(space, rows);
    }
    byId("history").hidden = !byId("charts").firstChild;
  }

  flame() {
    byId("legend").textContent = this.data.legend;
    new Flame(byId("boxes"), this.data.flame, {
      width: () => byId("flame").getBoundingClientRect().width,
      say: (text) => { byId("status").textContent = text; },
      resized: (height) => byId("flame").setAttribute("height", height),
    }).connect(byId("search"), byId("reset"));
  }

  columns() {
    const { sizes, counts, difference, rows } = this.data;
    const number = (key, title, format) => ({
      key, title, kind: "number",
      fill: (cell, row) => { cell.textContent = format(row[key]); },
    });
    const word = (key, title) =>
      ({ key, title, kind: "word", fill: (cell, row) => { cell.textContent = row[key]; } });
    const count = (value) => (difference && value > 0 ? "+" : "") + value.toLocaleString("en");
    return [
      { key: "state", title: "State", kind: "word", fill: (cell, row) => this.badge(cell, row) },
      this.severalSpaces && word("space", "Space"),
      difference && number("before", "Before", (value) => this.weight(value, false)),
      sizes && number("bytes", difference ? "Change" : "Bytes", (value) => this.weight(value)),
      (counts || !sizes) && number("objects", "Objects", count),
      rows.some((row) => row.rate) &&
        number("rate", "An hour", (value) => (value ? this.weight(value, true) : "")),
      { key: "name", title: "Owner, and its callers", kind: "code",
        fill: (cell, row) => {
          const summary = this.details(cell, row, {}, true);
          const callers = row.calls.slice(row.owner + 1, row.owner + 1 + CALLERS);
          summary.append(row.name);
          make(summary, "span", {}, callers.map((call) => ` < ${call.name}`).join(""));
        } },
    ].filter(Boolean);
  }

  filtered() {
    const test = matcher(byId("filter").value);
    const hits = new Set(this.data.calls.filter((call) =>
      [call.name, call.file, call.library].some((text) => text && test(text))));
    return this.data.rows.filter((row) =>
      [row.state, row.space, row.verdict ?? row.state].some(test) ||
      row.calls.some((call) => hits.has(call)));
  }

  table() {
    const columns = this.columns(), table = byId("stacks");
    let order = null, limit = PAGE_ROWS;
    const fill = () => {
      const rows = this.filtered();
      const compare = (a, b) => (a > b) - (a < b);
      if (order) rows.sort((a, b) => order.sign * compare(a[order.key], b[order.key]));
      table.tBodies[0].replaceChildren();
      for (const row of rows.slice(0, limit)) {
        const line = make(table.tBodies[0], "tr");
        for (const column of columns) column.fill(make(line, "td", { class: column.kind }), row);
      }
      const sums = this.data.spaces.map(({ name }) => (this.severalSpaces ? `${name} ` : "") +
        this.weight(rows.reduce((sum, row) =>
          sum + (row.space === name && !row.reason ? row.weight : 0), 0)));
      byId("shown").textContent =
        `${rows.length} of ${this.data.rows.length} stacks: ${sums.join(", ")}` +
        (rows.some((row) => row.reason) ? ", without the uncertain ones" : "");
      byId("more").hidden = rows.length <= limit;
    };
    for (const { key, title, kind } of columns) {
      const heading = make(table.tHead.rows[0], "th", { class: kind, scope: "col" });
      make(heading, "button", {}, title).addEventListener("click", () => {
        order = { key, sign: order?.key === key ? -order.sign : kind === "number" ? -1 : 1 };
        for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
        heading.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
        fill();
      });
    }
    byId("filter").addEventListener("input", () => { limit = PAGE_ROWS; fill(); });
    byId("more").addEventListener("click", () => { limit *= 4; fill(); });
    fill();
  }
}

const page = new Page(JSON.parse(byId("data").textContent));
page.header();
page.findings();
page.history();
page.table();
page.flame();
byId("own-scale").addEventListener("change", () => page.history());
