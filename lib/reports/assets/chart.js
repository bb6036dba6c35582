// SPDX-License-Identifier: GPL-2.0
// Draws live bytes over time, for page.js. It runs after flame.js.
"use strict";

// The first stack of each verdict has the colour of its badge.
const VERDICT_COLOURS = { unreachable: "#a24bd1", growing: "#d9412f", retained: "#d98e04" };
const OTHER_COLOURS = ["#2f7ad9", "#1f9d6b", "#12a3b4", "#d1479b", "#857d6f", "#7a8c1a", "#5a54c9",
                       "#96552a"];

// In the unit that suits the whole span.
function formatTime(seconds, span) {
  const [scale, unit] = [[3600, "h"], [60, "min"], [1, "s"]]
    .find(([size]) => span >= 2 * size) ?? [0.001, "ms"];
  return `${Number((seconds / scale).toFixed(1))} ${unit}`;
}

const peak = (row) => Math.max(1, ...row.series);

// The points of a polyline. `x` and `y` take parts of the whole.
function points(row, highest, x, y) {
  return [0, ...row.series]
    .map((bytes, i) => `${x(i / row.series.length)},${y(bytes / highest)}`).join(" ");
}

function drawSparkline(parent, row) {
  const svg = make(parent, "svg", { class: `spark ${row.state}`, viewBox: "0 0 96 38" }, null, SVG);
  if (row.series) {
    make(svg, "polyline", { points: points(row, peak(row), (x) => 2 + 92 * x, (y) => 36 - 34 * y) });
  }
}

// Fills the width of `card`. `step` is the seconds between two points of a series.
function drawChart(card, rows, step, ownScales) {
  const HEIGHT = 220, LEFT = 66, RIGHT = 24, TOP = 10, BOTTOM = 26, TICKS = 4;
  const svg = make(card, "svg", { height: HEIGHT }, null, SVG);
  const width = svg.getBoundingClientRect().width, span = rows[0].series.length * step;
  const highest = 2 ** Math.ceil(Math.log2(Math.max(TICKS, ...rows.map(peak))));
  const x = (part) => LEFT + part * (width - LEFT - RIGHT);
  const y = (part) => HEIGHT - BOTTOM - part * (HEIGHT - BOTTOM - TOP);
  for (let part = 0; part <= 1; part += 1 / TICKS) {
    make(svg, "line", { x1: x(0), x2: x(1), y1: y(part), y2: y(part) });
    make(svg, "text", { x: LEFT - 8, y: y(part) + 4, "text-anchor": "end" },
         ownScales ? `${part * 100}%` : formatWeight(highest * part, "B"));
    make(svg, "text", { x: x(part), y: HEIGHT - 6, "text-anchor": part < 1 ? "middle" : "end" },
         formatTime(part * span, span));
  }
  const legend = make(card, "ul", { class: "code" });
  const others = [...OTHER_COLOURS];
  rows.forEach((row, index) => {
    const first = rows.findIndex(({ state }) => state === row.state) === index;
    const colour = (first && VERDICT_COLOURS[row.state]) || others.shift();
    // Stacks of one owner differ by their lines.
    const name = rows.some((other) => other !== row && other.name === row.name) ?
      `${row.name} ${row.line}`.trim() : row.name;
    const label = `${name} (peak ${formatWeight(peak(row), "B")})`;
    const line = points(row, ownScales ? peak(row) : highest, x, y);
    make(make(svg, "polyline", { points: line, stroke: colour }), "title", {}, label);
    const item = make(legend, "li", { title: label });
    make(item, "i").style.background = colour;
    item.append(label);
  });
}
