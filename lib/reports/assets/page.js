// Builds the HTML report from the data of report_html(). It runs after flame.js and chart.js.
"use strict";

const FINDINGS = 8, PAGE_ROWS = 50, CALLERS = 3;
// A finding shows these notes before it is opened.
const HEADLINE_NOTES = ["held by", "cache", "ended", "perhaps lost", "doubt", "text"];
// The rows of a trace are call stacks, and those of a census are paths of holders.
const TRACE_WORDS = {
  rows: "stacks", heading: "Stacks", filter: "Function, file:line, library or verdict",
  place: "Owner, and its callers", source: "Source", suspects: "Growing or unreachable",
};
const CENSUS_WORDS = {
  rows: "paths", heading: "Paths", filter: "Type, size, root or verdict",
  place: "Blocks, and what holds them", source: "File of the type", suspects: "Unreachable",
};
const byId = (id) => document.getElementById(id);

function sourceLocation({ inlined, file, line, library }) {
  return [inlined && "inlined", file && file + (line ? `:${line}` : ""), library]
    .filter(Boolean).join(" · ");
}

const shortName = (call) => call.short ?? call.name;

class Page {
  constructor(data) {
    this.data = data;
    this.words = data.census ? CENSUS_WORDS : TRACE_WORDS;
    for (const call of data.calls) {
      call.text = `${call.name} ${call.short ?? ""} ${sourceLocation(call)}`.toLowerCase();
    }
    for (const row of data.rows) {
      row.weight = data.sizes ? row.bytes : row.objects;
      row.calls = row.calls.map((index) => data.calls[index]);
      const owner = row.calls[row.owner] ?? { name: "[unknown]" };
      row.name = shortName(owner);
      row.line = owner.file ? sourceLocation({ file: owner.file.split("/").pop(), line: owner.line }) : "";
      row.where = row.line || (owner.library ?? "");
      row.net = row.weight - (row.offset ?? 0);
      row.change = row.net > 0 ? "grew" : row.net < 0 ? "shrank" : row.offset ? "offset" : "same";
      row.state = row.reason ? "uncertain" : data.difference ? row.change : row.verdict ?? "live";
      row.notes = Object.entries(row.notes).map(([label, text]) => ({ label, text: `${label}: ${text}` }));
      row.texts = [row.state, row.space, row.verdict ?? "", ...row.notes.map(({ text }) => text)]
        .map((text) => text.toLowerCase()).concat(row.calls.map((call) => call.text));
    }
    this.severalSpaces = data.spaces.length > 1;
  }

  weight(weight, signed = this.data.difference) {
    return formatWeight(weight, this.data.flame.unit, signed);
  }

  // Whether the controls let objects of this space and certainty through.
  admits(space, uncertain) {
    return ["", space].includes(byId("space").value) &&
           ["", uncertain ? "uncertain" : "certain"].includes(byId("certainty").value);
  }

  rows() {
    return this.data.rows.filter((row) => this.admits(row.space, row.reason));
  }

  // The owner, then any source line that is given, then the owner's callers.
  place(parent, row, line = "") {
    const main = row.calls.findIndex((call) => call.name === "main");
    const callers = row.calls.slice(row.owner + 1, main < 0 ? undefined : main + 1)
      .filter((call) => !call.folded).slice(0, CALLERS);
    parent.classList.add("place", "code");
    parent.style.setProperty("--line", `${line.length + 4}ch`);
    make(parent, "span", { class: "name", title: row.calls[row.owner]?.name ?? "" }, row.name);
    if (line) make(parent, "span", { class: "line" }, ` ${line}`);
    make(parent, "span", { class: "callers" }, callers.map((call) => ` < ${shortName(call)}`).join(""));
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
      const notes = row.notes.filter(({ label }) => withEvidence || !HEADLINE_NOTES.includes(label));
      for (const text of [withEvidence && this.evidence(row), ...notes.map((note) => note.text)]) {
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
    const { title, facts, compared, spaces, caveats } = this.data;
    byId("title").textContent = title;
    byId("stacks-title").textContent = this.words.heading;
    byId("filter").placeholder = this.words.filter;
    byId("filter").ariaLabel = `Filter the ${this.words.rows}`;
    // No block of a census is possibly freed, and it has one space.
    byId("controls").hidden = Boolean(this.data.census);
    byId("facts").textContent = facts.filter(Boolean).join(" · ");
    for (const [side, text] of Object.entries(compared ?? {})) {
      const line = make(byId("compared"), "p");
      make(line, "span", {}, side);
      line.append(` ${text}`);
    }
    for (const space of spaces) {
      make(byId("space"), "option", { value: space.name }, space.name);
      const card = make(byId("totals"), "div", { class: "card" });
      make(card, "span", { class: "quiet" }, space.name === "custom" ? "total" : space.name);
      make(card, "strong", {}, space.weight);
      make(card, "p", { class: "quiet" }, space.tally);
      // Blocks move between the paths of two censuses, so sums of gains and losses say little.
      for (const state of ["unreachable", "growing", ...this.data.census ? [] : ["grew", "shrank"]]) {
        const rows = this.data.rows.filter((row) => row.space === space.name && row.state === state);
        const sum = this.weight(rows.reduce((total, row) => total + row.weight, 0));
        if (rows.length) make(card, "span", { class: `badge ${state}` }, `${sum} ${state}`);
      }
      if (space.uncertain) make(card, "p", { class: "quiet" }, `${space.uncertain} possibly freed`);
    }
    for (const caveat of caveats) make(byId("caveats"), "li", {}, caveat);
  }

  // The blind spots, the tables that the data brings ready-made, and the suppressions.
  accounts() {
    const { warnings, tables, suppressed } = this.data;
    byId("blind-spots").hidden = !warnings.length;
    for (const text of warnings) make(byId("blind-spots").querySelector("ul"), "li", {}, text.replace(/\n +/g, "\n"));
    for (const { id, title, head, rows, notes } of tables) {
      const section = make(byId("tables"), "section", { id });
      make(section, "h2", {}, title);
      const table = make(section, "table");
      [head, ...rows].forEach((cells, index) => {
        const line = make(table, "tr");
        cells.forEach((text, column) => make(line, index ? "td" : "th",
                                             { class: column + 1 < cells.length ? "number" : "" }, text));
      });
      for (const text of notes.filter(Boolean)) make(section, "p", { class: "quiet" }, text);
    }
    byId("suppressed").hidden = !suppressed.length;
    for (const entry of suppressed) {
      const line = make(byId("suppressed").querySelector("tbody"), "tr");
      make(line, "td", { class: "number" }, entry.tally);
      make(line, "td", { class: "code" }, (entry.builtIn ? "built in: " : "leak:") + entry.pattern);
    }
  }

  findings() {
    const { difference } = this.data, uncertain = byId("certainty").value === "uncertain";
    const listed = this.rows().filter((row) => (uncertain || !row.reason) && (!difference || row.net));
    const judged = !difference && listed.some((row) => row.verdict);
    const rank = (row) => (judged ? ["growing", "unreachable"].indexOf(row.verdict) + 1 : 0);
    const suspects = listed.filter(rank).length;
    // A leak comes first. With none, what limits the evidence does.
    byId("findings").parentNode[suspects ? "after" : "before"](byId("caveats"));
    byId("findings").replaceChildren();
    byId("findings-title").textContent = uncertain ? "Possibly freed" :
      difference ? "Largest changes" : judged ? "Verdicts" : `Largest ${this.words.rows}`;
    byId("findings-note").textContent =
      !listed.length ? (uncertain ? "Nothing." : difference ? "No change is known." : "No leaks are known.") :
      judged ? `${this.words.suspects}: ${suspects} of ${listed.length} ${this.words.rows}.` :
      difference || uncertain ? "" : "This capture cannot tell a leak from memory that is still in use.";
    listed.sort((a, b) => (a.minor ?? 0) - (b.minor ?? 0) || rank(b) - rank(a) || b.net - a.net);
    for (const row of listed.slice(0, Math.min(FINDINGS, Math.max(suspects, FINDINGS / 2)))) {
      const summary = this.details(byId("findings"), row, { class: "card" }, false);
      this.badge(summary, row);
      this.place(make(summary, "span"), row, row.where);
      drawSparkline(summary, row);
      make(summary, "strong", {}, this.weight(row.weight));
      make(summary, "span", { class: "quiet" },
           [this.evidence(row), this.severalSpaces && row.space].filter(Boolean).join(" · "));
      for (const { label, text } of row.notes) {
        if (HEADLINE_NOTES.includes(label)) make(summary, "span", { class: "quiet holder" }, text);
      }
    }
  }

  history() {
    const charted = this.rows().filter((row) => row.series);
    byId("charts").replaceChildren();
    byId("history").hidden = !charted.length;
    for (const { name } of this.data.spaces) {
      const rows = charted.filter((row) => row.space === name);
      if (!rows.length) continue;
      const card = make(byId("charts"), "div", { class: "chart card" });
      if (this.severalSpaces) make(card, "strong", {}, name);
      drawChart(card, rows, this.data.step, byId("own-scale").checked);
    }
  }

  // Returns a function that applies the controls.
  flame() {
    const { calls, spaces, legend, flame: data } = this.data, places = new Map();
    for (const { name, file, line } of calls.filter((call) => call.file)) {
      if (!places.has(name)) places.set(name, []);
      places.get(name).push(sourceLocation({ file, line }).toLowerCase());
    }
    byId("legend").textContent = legend;
    const flame = new Flame(byId("boxes"), data, {
      width: () => byId("flame").getBoundingClientRect().width,
      say: (text) => { byId("status").textContent = text; },
      resized: (height) => byId("flame").setAttribute("height", height),
      aliases: (name) => places.get(name),
    });
    const spaceOf = (box) => (this.severalSpaces ? data.names[box.whole.name].slice(1, -1) : spaces[0].name);
    flame.connect({ input: byId("search"), previous: byId("previous"), next: byId("next"),
                    reset: byId("reset") });
    return () => flame.restrict((box) => this.admits(spaceOf(box), box.tone === Flame.UNCERTAIN));
  }

  columns() {
    const { sizes, counts, difference, rows } = this.data;
    // A narrow screen has no columns, and shows the unit after the number.
    const number = (key, title, format, unit = "") => ({
      key, title, kind: "number",
      fill: (cell, row) => {
        cell.textContent = format(row[key]);
        cell.dataset.unit = unit;
      },
    });
    const word = (key, title) =>
      ({ key, title, kind: "word", fill: (cell, row) => { cell.textContent = row[key]; } });
    const count = (value) => (difference && value > 0 ? "+" : "") + value.toLocaleString("en");
    return [
      { key: "state", title: "State", kind: "word", fill: (cell, row) => this.badge(cell, row) },
      this.severalSpaces && word("space", "Space"),
      difference && number("before", "Before", (value) => this.weight(value, false), "before"),
      sizes && number("bytes", difference ? "Change" : "Bytes", (value) => this.weight(value)),
      (counts || !sizes) && number("objects", "Objects", count, "objects"),
      rows.some((row) => row.rate) &&
        { key: "rate", title: "Growth", kind: "number",
          fill: (cell, row) => { cell.textContent = row.growth ?? ""; } },
      { key: "name", title: this.words.place, kind: "code",
        fill: (cell, row) => this.place(this.details(cell, row, {}, true), row) },
      { ...word("where", this.words.source), kind: "word source" },
    ].filter(Boolean);
  }

  filtered() {
    const rows = this.rows(), hits = findMatches(byId("filter").value, rows.map((row) => row.texts));
    return rows.filter((_, index) => hits[index]);
  }

  // Returns a function that fills the table anew.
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
        `${rows.length} of ${this.data.rows.length} ${this.words.rows}: ${sums.join(", ")}` +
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
    return fill;
  }
}

const page = new Page(JSON.parse(byId("data").textContent));
page.header();
page.accounts();
const views = [() => page.findings(), () => page.history(), page.table(), page.flame()];
const update = () => views.forEach((view) => view());
update();
byId("controls").addEventListener("change", update);
byId("own-scale").addEventListener("change", () => page.history());
window.addEventListener("resize", () => page.history());
