// SPDX-License-Identifier: GPL-2.0
// Draws a flame graph with search and zoom, from the data of flame_print_data().
// It runs after search.js.
// Names come from traced programs, so they reach the document only as text nodes.
"use strict";

const SVG = "http://www.w3.org/2000/svg";

function make(parent, tag, attributes = {}, text = null, namespace = parent.namespaceURI) {
  const element = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== null) element.textContent = text;
  return parent.appendChild(element);
}

class Flame {
  static ROW = 18;
  static CHARACTER = 7.3;
  static INSET = 4;
  static MIN_WIDTH = 1.5;
  static UNCERTAIN = 1; // of enum tone

  // `finder` is the StackSearch of the data. `host` has width(), and the callbacks resized(height),
  // say(text), and reveal(element, byKey), which must not move a button that has been clicked.
  constructor(group, finder, host) {
    const { data } = finder;
    Object.assign(this, { group, finder, data, host, margin: host.margin ?? 0, searched: "" });
    const open = [];
    this.boxes = data.boxes.map(([name, depth, tone, colour]) => {
      const box = { name, depth, tone, colour, parent: open[depth - 1], children: [] };
      box.parent?.children.push(box);
      // The box that is its 100%: spaces are never added.
      box.whole = depth > (data.spaces > 1 ? 1 : 0) ? box.parent.whole : box;
      return (open[depth] = box);
    });
    // A stack that weighs nothing ends in no box.
    this.stacks = finder.stacks.filter((stack) => stack.box).sort((a, b) => a.box - b.box);
    this.drawn = new WeakMap();
    group.addEventListener("click", (event) => this.click(event));
    group.addEventListener("mousemove", (event) => this.say(this.drawn.get(event.target)?.text));
    group.addEventListener("mouseleave", () => this.say());
    window.addEventListener("resize", () => this.draw());
    this.restrict(() => true);
  }

  describe(box) {
    const { finder } = this, name = this.data.names[box.name];
    if (!box.depth && this.data.spaces > 1) return "all spaces, whose totals may overlap";
    const rest = box.tone === Flame.UNCERTAIN ? ", possibly freed" : finder.share(box, box.whole);
    const part = box.found && !box.match ? `; ${finder.figure(box.found)} of it matched` : "";
    return `${name} (${finder.figure(box)}${rest}${part})`;
  }

  // Adds a stack to figures of a box. Those of a root leave out the uncertain objects beneath it.
  static count(figures, box, stack) {
    figures.width += Math.max(stack.before, stack.after);
    if (stack.uncertain && box.tone !== Flame.UNCERTAIN) return;
    figures.after += stack.after;
    figures.before += stack.before;
  }

  // Lays the graph out anew, with only the stacks that pass the test.
  restrict(test) {
    this.admits = test;
    this.starts = new Map();
    for (const box of this.boxes) Object.assign(box, { start: 0, width: 0, after: 0, before: 0 });
    for (const stack of this.stacks.filter(test)) {
      const start = this.boxes[0].width;
      this.starts.set(stack, start);
      for (let box = this.boxes[stack.box]; box; box = box.parent) {
        if (!box.width) box.start = start;
        Flame.count(box, box, stack);
      }
    }
    this.view = { box: this.boxes[0], start: 0, width: this.boxes[0]?.width };
    this.search(this.searched);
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

  // Returns the boxes of a stack's places, outermost first. A label that names no box stands at
  // the stack's end.
  boxesAt(stack, places) {
    const path = [];
    for (let box = this.boxes[stack.box]; box.depth; box = box.parent) path.push(box);
    const boxOf = (place) => (typeof place === "number" ? path[place + Boolean(stack.cache)] :
      path.find((box) => [place, `[${place}]`].includes(this.data.names[box.name])) ?? path[0]);
    return [...new Set(places.flat().map(boxOf))].sort((a, b) => a.depth - b.depth);
  }

  // A box may stand for several lines of its function, so only the spans of its matching stacks
  // are marked.
  mark(box, stack) {
    const start = this.starts.get(stack), width = Math.max(stack.before, stack.after);
    box.found ??= { width: 0, after: 0, before: 0, spans: [] };
    const last = box.found.spans.at(-1);
    if (last && last.start + last.width === start) last.width += width;
    else box.found.spans.push({ start, width });
    Flame.count(box.found, box, stack);
    box.match = box.found.width === box.width;
    for (let above = box; above && !above.leads; above = above.parent) above.leads = true;
  }

  search(text) {
    const { hits, hint } = text.trim() ? this.finder.find(text) : { hits: new Map() };
    const outermost = new Set();
    for (const box of this.boxes) Object.assign(box, { found: null, match: false, leads: false });
    for (const stack of this.starts.keys()) {
      const boxes = hits.has(stack) ? this.boxesAt(stack, hits.get(stack)) : [];
      for (const box of boxes) this.mark(box, stack);
      if (boxes.length) outermost.add(boxes[0]);
    }
    this.summary = text.trim() ? `Matched: ${this.finder.total([...hits.keys()].filter(this.admits))}` : "";
    this.matches = [...outermost].sort((a, b) => b.found.width - a.found.width);
    Object.assign(this, { searched: text, hint, current: null });
    this.say();
    this.draw();
  }

  // Zooms to the next match, or with -1 to the one before. The widest is the first.
  step(direction, byKey = false) {
    const count = this.matches.length, at = this.matches.indexOf(this.current);
    if (!count) return;
    this.current = this.matches[(at < 0 && direction < 0 ? -1 + count : at + direction + count) % count];
    this.zoom(this.current);
    this.say();
    this.host.reveal(this.group.querySelector(".current"), byKey);
  }

  // The status line: the search's sum, and the box under the pointer or else the current match.
  say(pointed) {
    const current = this.current && `${this.matches.indexOf(this.current) + 1} of ` +
                                    `${this.matches.length}: ${this.describe(this.current)}`;
    this.host.say([this.summary, pointed ?? (current || this.hint)].filter(Boolean).join(" | "));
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
    if (meaning.marks) this.drawMarks(meaning.marks, depth);
    const room = Math.floor((width - 2 * Flame.INSET) / Flame.CHARACTER);
    if (room < 3) return;
    const letters = [...meaning.label];
    make(this.group, "text", { x: x + Flame.INSET, y: (depth + 1) * Flame.ROW - 5 },
         letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : meaning.label);
  }

  // Marks parts of a box, at most one to a pixel.
  drawMarks(spans, depth) {
    let free = -Infinity;
    for (const { x, width } of spans.map((span) => this.place(span))) {
      if (width <= 0 || x + width < free) continue;
      free = x + Math.max(width, 1) + 1;
      make(this.group, "rect", { class: "match part", x, y: depth * Flame.ROW,
                                 width: Math.max(width - 1, 1), height: Flame.ROW - 1 });
    }
  }

  drawBox(box) {
    this.rectangle(box, box.depth, {
      fill: `#${box.colour.toString(16).padStart(6, "0")}`,
      class: [box.match && "match", box === this.current && "current",
              box.depth < this.view.box.depth && "above"].filter(Boolean).join(" "),
    }, { box, label: this.data.labels[box.name] ?? this.data.names[box.name], text: this.describe(box),
         marks: !box.match && box.found?.spans });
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
    // After Back, the browser has put the old text into the field, and has sent no event.
    window.addEventListener("pageshow", () => {
      if (input.value !== this.searched) this.search(input.value);
    });
    input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1, true);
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

// Makes an SVG file interactive. Its heading is set again as HTML, which wraps in a narrow window.
function flameFile(data) {
  const XHTML = "http://www.w3.org/1999/xhtml", MARGIN = 12;
  const svg = document.documentElement, group = document.getElementById("boxes");
  const holder = make(svg, "foreignObject", { width: "100%" });
  const heading = make(holder, "div", { class: "heading" }, null, XHTML);
  for (const line of svg.querySelectorAll("text.title, text.note")) {
    make(heading, "div", { class: line.getAttribute("class") }, line.textContent);
    line.remove();
  }
  const controls = make(heading, "div", { class: "controls" });
  const status = make(heading, "div", { id: "status" });
  const fields = {
    input: make(controls, "input", { id: "search", type: "search", placeholder: "Search (/)" }),
    previous: make(controls, "button", { id: "previous", title: "Shift+Enter" }, "Previous"),
    next: make(controls, "button", { id: "next", title: "Enter" }, "Next"),
    reset: make(controls, "button", { id: "reset", title: "Escape" }, "Reset"),
  };
  svg.setAttribute("width", "100%");
  new Flame(group, new StackSearch(data), {
    margin: MARGIN,
    width: () => svg.getBoundingClientRect().width,
    say: (text) => { status.textContent = text; },
    reveal: (box, byKey) => byKey && box.scrollIntoView({ block: "nearest" }),
    resized(height) {
      const top = heading.offsetHeight;
      holder.setAttribute("height", top);
      group.setAttribute("transform", `translate(0 ${top})`);
      // The picture never gets shorter, since the window would then scroll.
      svg.setAttribute("height", Math.max(top + height + MARGIN, Number(svg.getAttribute("height"))));
    },
  }).connect(fields);
}
