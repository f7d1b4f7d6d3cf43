// A curve over steps. Positions are percentages, so it follows the window's width with no redrawing.

import { brief, html, svg, whole } from "./dom.js";

// Round values, from at or below `least` to at or above `most`.
function ticks(least, most) {
  const rough = Math.max(most - least, Math.abs(most) / 100) / 4 || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(least / gap);
  const count = Math.max(Math.ceil(most / gap) - first, 1) + 1;
  return Array.from({ length: count }, (_, index) => (first + index) * gap);
}

export function chart(points, { field, title, format, fromZero }) {
  const latest = format(points.at(-1)[field]);
  const finite = points.filter((point) => point[field] !== null);
  const caption = html("figcaption", {}, `${title} `, html("b", {}, latest));
  return html("figure", { class: field }, caption, finite.length > 0 && plot(finite, field, fromZero, title));
}

function plot(points, field, fromZero, title) {
  const values = points.map((point) => point[field]);
  const levels = ticks(fromZero ? 0 : Math.min(...values), Math.max(...values));
  const [first, last] = [points[0].step, points.at(-1).step];
  const x = (step) => (last === first ? 100 : (100 * (step - first)) / (last - first));
  const y = (value) => (100 * (levels.at(-1) - value)) / (levels.at(-1) - levels[0]);
  const level = (value) => [
    svg("line", { x2: "100%", y1: `${y(value)}%`, y2: `${y(value)}%` }),
    svg("text", { x: -6, y: `${y(value)}%`, dy: 4, "text-anchor": "end" }, brief(value)),
  ];
  const line = points.map((point) => `${x(point.step).toFixed(2)},${y(point[field]).toFixed(2)}`).join(" ");
  return svg(
    "svg",
    { role: "img", "aria-label": `${title}, from step ${first} to step ${last}` },
    levels.map(level),
    last > first && svg("text", { y: "100%", dy: 16 }, `step ${whole(first)}`),
    svg("text", { x: "100%", y: "100%", dy: 16, "text-anchor": "end" }, `step ${whole(last)}`),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("polyline", { points: line })),
    svg("circle", { cx: "100%", cy: `${y(values.at(-1))}%`, r: 3 }),
  );
}
