// SPDX-License-Identifier: GPL-2.0
// The page's table of all stacks, which sorts and filters. It runs after flame.js.
"use strict";

class StackTable {
  static ROWS = 50; // at first
  static MAX_SOURCE = 30; // characters
  static CHARACTER = 8; // pixels
  static MIN_OWNER = 200; // pixels
  static CELL_PADDING = 24; // pixels

  constructor(page, table) {
    Object.assign(this, { page, table, order: null, limit: StackTable.ROWS });
    this.columns = this.chooseColumns();
    const widths = this.columns.map((column) => this.addHeading(column) * StackTable.CHARACTER);
    const least = widths.reduce((sum, width) => sum + width + StackTable.CELL_PADDING, StackTable.MIN_OWNER);
    table.style.setProperty("--least", `${least}px`);
    byId("filter").addEventListener("input", () => this.fill(StackTable.ROWS));
    byId("more").addEventListener("click", () => this.fill(this.limit * 4));
  }

  // A column has a `text` or a `fill`, and sorts by the member `key` of the rows.
  chooseColumns() {
    const { page } = this, { sizes, counts, difference, measure, rows } = page.data;
    // A narrow screen has no columns, and shows the unit after the number.
    const number = (key, title, format, unit = "") =>
      ({ key, title, kind: "number", unit, text: (row) => format(row[key], row) });
    const word = (key, title) => ({ key, title, kind: "word", text: (row) => row[key] });
    const count = (value) => (difference && value > 0 ? "+" : "") + value.toLocaleString("en");
    const size = (value) => formatWeight(value, "B", difference);
    const has = (key) => rows.some((row) => key in row);
    const churn = [
      has("allocations") && number("allocations", "Allocations", count, "allocations"),
      has("allocated") && number("allocated", "Allocated", size),
      has("temporary") && number("temporary", "Temporary", count, "temporary"),
      rows.some((row) => row.lifetime) &&
        number("lifetime", "Usual lifetime", (_, row) => row.lived ?? "", "lifetime"),
    ];
    const live = [
      sizes && number("bytes", difference ? "Change" : "Bytes", size),
      (counts || !sizes) && number("objects", "Objects", count, "objects"),
      rows.some((row) => row.rate) && number("rate", "Growth", (_, row) => row.growth ?? ""),
    ];
    return [
      (difference || !measure) && { ...word("state", "State"), fill: (cell, row) => page.badge(cell, row) },
      page.severalSpaces && word("space", "Space"),
      difference && number("before", "Before", (value) => page.weight(value, false), "before"),
      ...measure ? churn : live,
      { key: "name", title: page.words.place, kind: "code",
        fill: (cell, row) => page.place(page.details(cell, row, {}, true), row) },
      { ...word("where", page.words.source), kind: "word source" },
    ].filter(Boolean);
  }

  // A column is as wide as any of its rows needs, so that sorting does not move its heading.
  // Returns that width in characters, or 0 for the column that takes the rest.
  addHeading({ key, title, kind, text }) {
    const heading = make(this.table.tHead.rows[0], "th", { class: kind, scope: "col" });
    let width = 0;
    if (text) {
      const samples = new Map(this.page.data.rows.map((row) => [row[key], row]));
      const longest = [...samples.values()].reduce((most, row) => Math.max(most, text(row).length), title.length);
      width = Math.min(longest, StackTable.MAX_SOURCE) + 2;
      heading.style.setProperty("--width", `${width}ch`);
    }
    make(heading, "button", {}, title).addEventListener("click", () => {
      const first = kind === "number" ? -1 : 1;
      this.order = { key, sign: this.order?.key === key ? -this.order.sign : first };
      for (const other of this.table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", this.order.sign > 0 ? "ascending" : "descending");
      this.fill();
    });
    return width;
  }

  addLine(row) {
    const line = make(this.table.tBodies[0], "tr");
    for (const { kind, unit, text, fill } of this.columns) {
      const cell = make(line, "td", { class: kind, ...unit && { "data-unit": unit } });
      if (fill) fill(cell, row); else cell.textContent = text(row);
    }
  }

  fill(limit = this.limit) {
    const { page, order } = this, { hits, hint } = page.finder.find(byId("filter").value);
    const rows = [...hits.keys()].filter((row) => page.admits(row));
    byId("shown").textContent =
      `${rows.length} of ${page.data.rows.length} ${page.words.rows}: ${page.finder.total(rows)}`;
    byId("hint").textContent = hint && `(${hint})`;
    if (order) rows.sort((a, b) => order.sign * ((a[order.key] > b[order.key]) - (a[order.key] < b[order.key])));
    this.table.tBodies[0].replaceChildren();
    for (const row of rows.slice(0, limit)) this.addLine(row);
    byId("more").hidden = rows.length <= limit;
    this.limit = limit;
  }
}
