// Draws a flame graph with search and zoom, from the data of flame_print_data().
// Names come from traced programs, so they reach the document only as text nodes.
"use strict";

const SVG = "http://www.w3.org/2000/svg";

function make(parent, tag, attributes = {}, text = null, namespace = parent.namespaceURI) {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== null) element.textContent = text;
  return parent.appendChild(element);
}

// `counted` is "B" for bytes, or else a word.
function formatWeight(weight, counted, signed = false) {
  const sign = weight < 0 ? "-" : signed && weight > 0 ? "+" : "";
  const units = ["B", "KB", "MB", "GB", "TB"];
  let value = Math.abs(weight), unit = 0;
  if (counted !== "B") return `${sign}${value.toLocaleString("en")} ${counted}`;
  for (; value >= 1024 && unit + 1 < units.length; unit++) value /= 1024;
  // As printf() rounds, so that 6400 bytes are 6.2 KB here too.
  if (value % 1 === 0.25) value -= 0.01;
  return `${sign}${value.toFixed(unit ? 1 : 0)} ${units[unit]}`;
}

// The words of a search, less what a line of the text report has around its names.
function searchWords(search) {
  return search.toLowerCase()
    .replace(/\b[0-9a-f]{16}\b|\+0x[0-9a-f]+|\(inlined\)|\[unknown\] |\s(at|<)(?=\s)/g, " ")
    .replace(/\(\/(?:\S*\/)?([^\s)]+)\s*\)|\((\[\S+\])\s*\)/g, "$1$2").split(/\s+/).filter(Boolean);
}

// "list.c:4" does not find line 42.
function hasWord(text, word) {
  let at = text.indexOf(word);
  while (at >= 0 && /:\d+$/.test(word) && /\d/.test(text.charAt(at + word.length))) {
    at = text.indexOf(word, at + 1);
  }
  return at >= 0;
}

// Which items match, given each one's texts. A search is taken literally, since names are full of
// special characters. Only if that finds nothing may it be a regular expression.
function findMatches(search, items) {
  const words = searchWords(search);
  const hits = items.map((texts) =>
    words.every((word) => texts.some((text) => hasWord(text, word))));
  if (hits.includes(true) || !/[|^$\\]|\.[*+]/.test(search)) return hits;
  try {
    const pattern = new RegExp(search, "i");
    return items.map((texts) => texts.some((text) => pattern.test(text)));
  } catch {
    return hits;
  }
}

class Flame {
  static ROW = 18;
  static CHARACTER = 7.3;
  static INSET = 4;
  static MIN_WIDTH = 1.5;
  static UNCERTAIN = 1; // of enum tone

  // `host` has width(), and the callbacks resized(height) and say(text).
  // With aliases(name), a search finds a name by other texts too.
  constructor(group, data, host) {
    Object.assign(this, { group, data, host, margin: host.margin ?? 0, summary: "", matches: [] });
    this.texts = data.names.map((name) => [name.toLowerCase(), ...host.aliases?.(name) ?? []]);
    const open = [];
    this.boxes = data.boxes.map(([name, depth, tone, colour, start, width, after, before]) => {
      const box = { name, depth, tone, colour, start, width, after: after ?? width,
                    before: before ?? 0, parent: open[depth - 1], children: [] };
      box.parent?.children.push(box);
      box.self = width;
      if (box.parent) box.parent.self -= width;
      // The box that is its 100%: spaces are never added.
      box.whole = depth > (data.spaces > 1 ? 1 : 0) ? box.parent.whole : box;
      return (open[depth] = box);
    });
    this.drawn = new WeakMap();
    group.addEventListener("click", (event) => this.click(event));
    group.addEventListener("mousemove", (event) => this.say(this.drawn.get(event.target)?.text));
    group.addEventListener("mouseleave", () => this.say());
    window.addEventListener("resize", () => this.draw());
    this.zoom(this.boxes[0]);
  }

  figure({ after, before }) {
    const format = (weight, signed) => formatWeight(weight, this.data.unit, signed);
    if (!this.data.difference) return format(after);
    return `${format(after - before, true)}, from ${format(before)} to ${format(after)}`;
  }

  share(part, whole) {
    if (this.data.difference || !whole.after) return "";
    return `, ${((100 * part.after) / whole.after).toFixed(1)}%`;
  }

  describe(box) {
    const name = this.data.names[box.name];
    if (!box.depth && this.data.spaces > 1) return "all spaces, whose totals may overlap";
    const rest = box.tone === Flame.UNCERTAIN ? ", possibly freed" : this.share(box, box.whole);
    return `${name} (${this.figure(box)}${rest})`;
  }

  // Lays the graph out anew, with only the stacks that end in a box which passes the test.
  restrict(test) {
    for (const box of this.boxes) box.width = test(box) ? box.self : 0;
    for (let i = this.boxes.length - 1; i > 0; i--) this.boxes[i].parent.width += this.boxes[i].width;
    for (const box of this.boxes) {
      box.start = box.parent?.next ?? 0;
      if (box.parent) box.parent.next += box.width;
      box.next = box.start + (test(box) ? box.self : 0);
    }
    this.view = { box: this.boxes[0], start: 0, width: this.boxes[0]?.width };
    this.search(this.searched ?? "");
  }

  // Shows a box, or only the given part of it.
  zoom(box, start = box?.start, width = box?.width) {
    this.view = { box, start, width };
    this.draw();
  }

  click(event) {
    const { box, crowd } = this.drawn.get(event.target) ?? {};
    if (!crowd) {
      if (box) this.zoom(box);
      return;
    }
    const bounds = event.target.getBoundingClientRect();
    const width = Math.min(crowd.width, this.view.width / 10);
    const part = (event.clientX - bounds.left) / bounds.width;
    this.zoom(box, crowd.start + (crowd.width - width) * part, width);
  }

  search(text) {
    const hits = text.trim() ? findMatches(text, this.texts) : [];
    const sums = new Map();
    for (const box of this.boxes) {
      box.match = Boolean(box.depth > 0 && box.width > 0 && hits[box.name]);
      box.inside = Boolean(box.parent?.match || box.parent?.inside);
      box.leads = box.match;
      if (!box.match || box.inside || box.tone === Flame.UNCERTAIN) continue;
      if (!sums.has(box.whole)) sums.set(box.whole, { after: 0, before: 0 });
      sums.get(box.whole).after += box.after;
      sums.get(box.whole).before += box.before;
    }
    for (let i = this.boxes.length - 1; i > 0; i--) {
      if (this.boxes[i].leads) this.boxes[i].parent.leads = true;
    }
    const parts = [...sums].map(([whole, sum]) =>
      (whole.depth ? `${this.data.names[whole.name]} ` : "") +
      this.figure(sum) + this.share(sum, whole));
    const otherwise = this.boxes[0]?.leads ? "only what may have been freed" : "nothing";
    this.summary = text.trim() ? `Matched: ${parts.join("; ") || otherwise}` : "";
    this.matches = this.boxes.filter((box) => box.match && !box.inside)
      .sort((a, b) => b.width - a.width);
    Object.assign(this, { searched: text, current: null });
    this.say();
    this.draw();
  }

  // Zooms to the next match, or with -1 to the one before. The widest is the first.
  step(direction) {
    const count = this.matches.length, at = this.matches.indexOf(this.current);
    if (!count) return;
    this.current = this.matches[(at < 0 && direction < 0 ? -1 + count : at + direction + count) % count];
    this.zoom(this.current);
    this.say();
    this.group.querySelector(".current").scrollIntoView({ block: "nearest" });
  }

  // The status line: the search's sum, and the box under the pointer or else the current match.
  say(pointed) {
    const current = this.current && `${this.matches.indexOf(this.current) + 1} of ` +
                                    `${this.matches.length}: ${this.describe(this.current)}`;
    this.host.say([this.summary, pointed ?? current].filter(Boolean).join(" | "));
  }

  // The part of a span that is in view, in pixels.
  place({ start, width }) {
    const left = Math.max(start, this.view.start);
    const right = Math.min(start + width, this.view.start + this.view.width);
    return { x: this.margin + (left - this.view.start) * this.scale,
             width: (right - left) * this.scale };
  }

  rectangle(span, depth, attributes, meaning) {
    const { x, width } = this.place(span);
    const rect = make(this.group, "rect", {
      x, y: depth * Flame.ROW, width: width > 2 ? width - 1 : Math.max(width, 1),
      height: Flame.ROW - 1, ...attributes });
    make(rect, "title", {}, meaning.text);
    this.drawn.set(rect, meaning);
    this.rows = Math.max(this.rows, depth + 1);
    const room = Math.floor((width - 2 * Flame.INSET) / Flame.CHARACTER);
    if (room < 3) return;
    const letters = [...meaning.label];
    make(this.group, "text", { x: x + Flame.INSET, y: (depth + 1) * Flame.ROW - 5 },
         letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : meaning.label);
  }

  drawBox(box) {
    this.rectangle(box, box.depth, {
      fill: `#${box.colour.toString(16).padStart(6, "0")}`,
      class: box === this.current ? "match current" : box.match ? "match" :
             box.depth < this.view.box.depth ? "above" : "",
    }, { box, label: this.data.labels[box.name] ?? this.data.names[box.name], text: this.describe(box) });
  }

  // Neighbours that are too narrow to draw become one box, so that nothing looks absent.
  drawCrowd(parent, members) {
    if (!members.length) return;
    const last = members[members.length - 1];
    const crowd = { start: members[0].start, width: last.start + last.width - members[0].start };
    const label = `${members.length} narrow frame${members.length > 1 ? "s" : ""}`;
    const meaning = { box: parent, crowd, label, text: `${label}: click to look closer` };
    if (this.place(crowd).width >= Flame.MIN_WIDTH / 3) {
      this.rectangle(crowd, parent.depth + 1, { class: "crowd" }, meaning);
    }
    let marked = -1;
    for (const box of members) {
      if (!box.leads || Math.floor(this.place(box).x) === marked) continue;
      marked = Math.floor(this.place(box).x);
      this.rectangle(box, box.depth, { class: "match" },
                     { box, label: "", text: this.describe(box) });
    }
  }

  draw() {
    this.group.replaceChildren();
    this.rows = 0;
    this.scale = (this.host.width() - 2 * this.margin) / this.view.width;
    for (const pending = this.boxes.slice(0, this.view.width ? 1 : 0); pending.length;) {
      const box = pending.pop();
      let narrow = [];
      this.drawBox(box);
      for (const child of box.children) {
        const { width } = this.place(child);
        if (width <= 1e-6) continue;
        if (width < Flame.MIN_WIDTH) {
          narrow.push(child);
          continue;
        }
        this.drawCrowd(box, narrow);
        narrow = [];
        pending.push(child);
      }
      this.drawCrowd(box, narrow);
    }
    this.host.resized(this.rows * Flame.ROW);
  }

  // Ties a search field and its buttons to the graph.
  connect({ input, previous, next, reset: button }) {
    const reset = () => {
      input.value = "";
      this.view = { box: this.boxes[0], start: 0, width: this.boxes[0]?.width };
      this.search("");
    };
    input.addEventListener("input", () => this.search(input.value));
    input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    });
    previous.addEventListener("click", () => this.step(-1));
    next.addEventListener("click", () => this.step(1));
    button.addEventListener("click", reset);
    window.addEventListener("keydown", (event) => {
      if (event.key === "Escape") reset();
      if (event.key !== "/" || event.target.localName === "input") return;
      event.preventDefault();
      input.focus();
    });
  }
}

// Makes an SVG file interactive. Its boxes begin `top` pixels down.
function flameFile(top, data) {
  const XHTML = "http://www.w3.org/1999/xhtml", MARGIN = 12, CONTROLS = 420;
  const svg = document.documentElement;
  const status = make(svg, "text", { id: "status", x: MARGIN, y: top - MARGIN });
  const holder = make(svg, "foreignObject", { y: 8, width: CONTROLS, height: 32 });
  const controls = make(holder, "div", { class: "controls" }, null, XHTML);
  svg.setAttribute("width", "100%");
  const width = () => svg.getBoundingClientRect().width;
  new Flame(document.getElementById("boxes"), data, {
    margin: MARGIN,
    width,
    say: (text) => { status.textContent = text; },
    resized(height) {
      svg.setAttribute("height", top + height + MARGIN);
      holder.setAttribute("x", width() - CONTROLS - MARGIN);
    },
  }).connect({
    input: make(controls, "input", { id: "search", type: "search", placeholder: "Search (/)" }),
    previous: make(controls, "button", { id: "previous", title: "Shift+Enter" }, "Previous"),
    next: make(controls, "button", { id: "next", title: "Enter" }, "Next"),
    reset: make(controls, "button", { id: "reset", title: "Escape" }, "Reset"),
  });
}
