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

function formatWeight(weight, bytes, signed = false) {
  const sign = weight < 0 ? "-" : signed && weight > 0 ? "+" : "";
  const units = ["B", "KB", "MB", "GB", "TB"];
  let value = Math.abs(weight), unit = 0;
  if (!bytes) return `${sign}${value.toLocaleString("en")} objects`;
  for (; value >= 1024 && unit + 1 < units.length; unit++) value /= 1024;
  // As printf() rounds, so that 6400 bytes are 6.2 KB here too.
  if (value % 1 === 0.25) value -= 0.01;
  return `${sign}${value.toFixed(unit ? 1 : 0)} ${units[unit]}`;
}

// A search is tried as plain text first, since C++ names are full of special characters.
function matcher(search) {
  const plain = search.toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(search, "i");
  } catch {
    // Then it is only text.
  }
  return (text) => text.toLowerCase().includes(plain) || Boolean(pattern?.test(text));
}

class Flame {
  static ROW = 18;
  static CHARACTER = 7.3;
  static INSET = 4;
  static MIN_WIDTH = 1.5;
  static UNCERTAIN = 1; // of enum tone

  // `host` has width(), and the callbacks resized(height) and say(text).
  constructor(group, data, host) {
    Object.assign(this, { group, data, host, margin: host.margin ?? 0, summary: "" });
    const open = [];
    this.boxes = data.boxes.map(([name, depth, tone, colour, start, width, after, before]) => {
      const box = { name, depth, tone, colour, start, width, after: after ?? width,
                    before: before ?? 0, parent: open[depth - 1], children: [] };
      box.parent?.children.push(box);
      // The box that is its 100%: spaces are never added.
      box.whole = depth > (data.spaces > 1 ? 1 : 0) ? box.parent.whole : box;
      return (open[depth] = box);
    });
    this.drawn = new WeakMap();
    group.addEventListener("click", (event) => this.click(event));
    group.addEventListener("mouseover", (event) => {
      host.say([this.summary, this.drawn.get(event.target)?.text].filter(Boolean).join(" | "));
    });
    group.addEventListener("mouseleave", () => host.say(this.summary));
    window.addEventListener("resize", () => this.draw());
    this.zoom(this.boxes[0]);
  }

  figure({ after, before }) {
    const format = (weight, signed) => formatWeight(weight, this.data.bytes, signed);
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
    const test = matcher(text);
    const hits = this.data.names.map((name) => Boolean(text) && test(name));
    const sums = new Map();
    for (const box of this.boxes) {
      box.match = box.depth > 0 && hits[box.name];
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
    this.summary = text ? `Matched: ${parts.join("; ") || otherwise}` : "";
    this.host.say(this.summary);
    this.draw();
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
      class: box.match ? "match" : box.depth < this.view.box.depth ? "above" : "",
    }, { box, label: this.data.names[box.name], text: this.describe(box) });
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
    for (const pending = this.boxes.slice(0, 1); pending.length;) {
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

  // Ties a search field and a reset button to the graph.
  connect(input, button) {
    const reset = () => {
      input.value = "";
      this.view = { box: this.boxes[0], start: 0, width: this.boxes[0]?.width };
      this.search("");
    };
    input.addEventListener("input", () => this.search(input.value));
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
  const XHTML = "http://www.w3.org/1999/xhtml", MARGIN = 12, CONTROLS = 340;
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
  }).connect(make(controls, "input", { id: "search", type: "search", placeholder: "Search (/)" }),
             make(controls, "button", { id: "reset" }, "Reset"));
}
