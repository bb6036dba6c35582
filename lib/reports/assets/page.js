// SPDX-License-Identifier: GPL-2.0
// Builds the HTML report from the data of report_html(). It runs after the other scripts.
"use strict";

const FINDINGS = 8, TABLE_ROWS = 12, CALLERS = 3;
// A finding shows these notes before it is opened.
const HEADLINE_NOTES = ["held by", "cache", "ended", "perhaps lost", "doubt", "text", "lifetime"];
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

class Page {
  constructor(data) {
    this.data = data;
    this.words = data.census ? CENSUS_WORDS : TRACE_WORDS;
    // A row adds what only the page shows to the flame graph's stack of the same number.
    data.rows = data.rows.map((row, index) => Object.assign(data.flame.stacks[index], row));
    for (const row of data.rows) {
      row.weight = data.flame.unit === "B" ? row.bytes : row.objects;
      row.net = row.weight - (row.offset ?? 0);
      row.change = row.net > 0 ? "grew" : row.net < 0 ? "shrank" : row.offset ? "offset" : "same";
      row.state = row.reason ? "uncertain" : data.difference ? row.change : row.verdict ?? "live";
      row.notes = Object.entries(row.notes).map(([label, text]) => ({ label, text: `${label}: ${text}` }));
    }
    this.finder = new StackSearch(data.flame, (row) => [
      ...data.measure && !data.difference ? [] : [row.state], ...row.notes.map(({ text }) => text),
      ...row.cache ? [`${row.cache}, ${row.reclaimable ? "" : "un"}reclaimable`] : []]);
    for (const row of data.rows) {
      const owner = row.calls[row.owner] ?? { short: "[unknown]" };
      row.name = owner.short;
      row.line = owner.file ? sourceLocation({ file: baseName(owner.file), line: owner.line }) : "";
      row.where = row.line || (owner.library ?? "");
    }
    this.severalSpaces = data.spaces.length > 1;
  }

  weight(weight, signed = this.data.difference) {
    return formatWeight(weight, this.data.flame.unit, signed);
  }

  // Whether the controls let a row through.
  admits({ space, uncertain }) {
    return ["", space].includes(byId("space").value) &&
           ["", uncertain ? "uncertain" : "certain"].includes(byId("certainty").value);
  }

  rows() {
    return this.data.rows.filter((row) => this.admits(row));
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
    make(parent, "span", { class: "callers" }, callers.map((call) => ` < ${call.short}`).join(""));
  }

  // Churn has no verdict, so its badge gives its share.
  badge(parent, row) {
    const isShare = this.data.measure && !this.data.difference;
    make(parent, "span", { class: `badge ${isShare ? "share" : row.state}` },
         isShare ? this.finder.percentage(row, this.finder.wholeOf(row)) : row.state);
  }

  evidence(row) {
    if (!this.data.difference) return row.reason ?? row.evidence ?? "";
    const range = `from ${this.weight(row.before, false)} to ` +
                  this.weight(row.before + row.weight, false);
    return [range, row.reason ?? (row.verdict ? `${row.verdict}, ${row.evidence}` : row.evidence)]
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
    byId("filter").placeholder = this.data.measure ? "Function, file:line or library" : this.words.filter;
    byId("filter").ariaLabel = `Filter the ${this.words.rows}`;
    // A control is shown only where it has something to choose from.
    byId("space").parentNode.hidden = !this.severalSpaces;
    byId("certainty").parentNode.hidden = !this.data.rows.some((row) => row.uncertain);
    byId("controls").hidden = !byId("controls").querySelector("label:not([hidden])");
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
        const rows = this.data.rows.filter((row) => row.space === space.name &&
          (row.state === state || (!this.data.difference && row.verdicts?.includes(state))));
        const sum = this.weight(rows.reduce((total, row) => total + row.weight, 0));
        if (rows.length) make(card, "span", { class: `badge ${state}` }, `${sum} ${state}`);
      }
      if (space.uncertain) make(card, "p", { class: "quiet" }, `${space.uncertain} possibly freed`);
    }
    for (const caveat of caveats) make(byId("caveats"), "li", {}, caveat);
  }

  // Hides the last lines of a long table. The button stands above them, where it does not move.
  fold(heading, lines, count) {
    const button = make(heading, "button");
    const show = (all) => {
      for (const line of lines) line.hidden = !all;
      button.setAttribute("aria-expanded", all);
      button.textContent = all ? `Show the first ${TABLE_ROWS}` : `Show all ${count}`;
    };
    button.addEventListener("click", () => show(lines[0].hidden));
    show(false);
  }

  // The blind spots, the tables that the data brings ready-made, and the suppressions.
  accounts() {
    const { warnings, tables, suppressed } = this.data;
    byId("blind-spots").hidden = !warnings.length;
    for (const text of warnings) make(byId("blind-spots").querySelector("ul"), "li", {}, text.replace(/\n +/g, "\n"));
    for (const { id, title, head, rows, notes, folds } of tables) {
      const section = make(byId("tables"), "section", { id });
      const heading = make(section, "div", { class: "heading" });
      make(heading, "h2", {}, title);
      const table = make(section, "table"), shown = folds ? TABLE_ROWS : rows.length;
      [head, ...rows].forEach((cells, index) => {
        const line = make(table, "tr");
        cells.forEach((text, column) => make(line, index ? "td" : "th",
                                             { class: column + 1 < cells.length ? "number" : "" }, text));
      });
      if (rows.length > shown) this.fold(heading, [...table.rows].slice(1 + shown), rows.length);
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
    const { difference, measure } = this.data, uncertain = byId("certainty").value === "uncertain";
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
      !listed.length ? (uncertain || measure ? "Nothing." : difference ? "No change is known." : "No leaks are known.") :
      judged ? `${this.words.suspects}: ${suspects} of ${listed.length} ${this.words.rows}.` :
      difference || uncertain || measure ? "" : "This capture cannot tell a leak from memory that is still in use.";
    listed.sort((a, b) => (a.minor ?? 0) - (b.minor ?? 0) || rank(b) - rank(a) ||
                          (measure ? Math.abs(b.net) - Math.abs(a.net) : b.net - a.net));
    for (const row of listed.slice(0, Math.min(FINDINGS, Math.max(measure ? FINDINGS : suspects, FINDINGS / 2)))) {
      const summary = this.details(byId("findings"), row, { class: "card" }, false);
      this.badge(summary, row);
      this.place(make(summary, "span"), row, row.where);
      drawSparkline(summary, row);
      make(summary, "strong", {}, this.weight(row.weight));
      const remark = [this.evidence(row), this.severalSpaces && row.space].filter(Boolean).join(" · ");
      if (remark) make(summary, "span", { class: "quiet" }, remark);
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
    const frame = byId("window");
    byId("legend").textContent = this.data.legend;
    const flame = new Flame(byId("boxes"), this.finder, {
      width: () => byId("flame").getBoundingClientRect().width,
      say: (text) => { byId("status").textContent = text; },
      resized: (height) => byId("flame").setAttribute("height", height),
      reveal(box, byKey) {
        const { top, bottom } = frame.getBoundingClientRect(), seen = Math.min(bottom, window.innerHeight);
        if (byKey) box.scrollIntoView({ block: "nearest" });
        else frame.scrollTop += box.getBoundingClientRect().top - (top + seen) / 2;
      },
    });
    flame.connect({ input: byId("search"), previous: byId("previous"), next: byId("next"),
                    reset: byId("reset") });
    return () => flame.restrict((row) => this.admits(row));
  }
}

const page = new Page(JSON.parse(byId("data").textContent));
page.header();
page.accounts();
const stackTable = new StackTable(page, byId("stacks"));
const views = [() => page.findings(), () => page.history(), () => stackTable.fill(), page.flame()];
const settings = () => ["space", "certainty", "filter"].map((id) => byId(id).value)
  .concat(byId("own-scale").checked).join("\n");
let applied;
function update() {
  applied = settings();
  views.forEach((view) => view());
}
update();
byId("controls").addEventListener("change", update);
byId("own-scale").addEventListener("change", () => page.history());
window.addEventListener("resize", () => page.history());
// After Back or a reload, the browser puts the old values into the controls, and sends no event.
window.addEventListener("pagehide", () => { applied = settings(); });
window.addEventListener("pageshow", () => applied === settings() || update());
