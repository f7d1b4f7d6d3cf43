// One job: its stages, curves, scores and sample translations.

import { chart } from "./chart.js";
import { badge, facts, html, isolated, note, percent, precise, table, whole } from "./dom.js";

const CHARTS = [
  { field: "loss", title: "Loss", format: precise },
  { field: "tokens_per_second", title: "Tokens a second", format: whole, fromZero: true },
  { field: "gradient_norm", title: "Gradient norm", format: precise, fromZero: true },
];

export const hasEnded = (job) => ["done", "failed", "cancelled"].includes(job.state);

export const isTraining = (job) => job.state === "running" && job.workers > 0 && job.progress !== null;

// Of the current stage.
export function progress(job) {
  const [unit, value, max] = job.tasks > 0 ? ["tasks", job.tasks_done, job.tasks] : ["steps", job.step, job.steps];
  if (job.state === "done" || max <= 1) return null;
  return html(
    "div",
    { class: "progress" },
    html("progress", { value, max }),
    `${whole(value)} of ${whole(max)} ${unit}`,
  );
}

// Why it waits or failed, and who holds it up.
export const remarks = (job) => [
  job.reason && html("p", { class: job.state === "failed" ? "reason bad" : "reason" }, job.reason),
  job.straggler && html("p", { class: "warn" }, "Straggler: ", isolated(job.straggler)),
];

export function jobView(status, history) {
  return [
    html(
      "section",
      { id: "summary" },
      html("a", { href: "#" }, "← All jobs"),
      html("h1", {}, "Job ", html("code", {}, status.id), " ", badge(status.state)),
      remarks(status),
      facts(figures(status)),
    ),
    html(
      "section",
      { id: "stages" },
      html("h2", {}, "Stages"),
      stages(status, history?.stages ?? [status.stage]),
      progress(status),
    ),
    history && [
      html("section", { id: "curves" }, html("h2", {}, "Training"), curves(history.curves)),
      html("section", { id: "scores" }, html("h2", {}, "Validation"), scores(history.validations)),
      html("section", { id: "samples" }, samples(history.validations)),
    ],
  ];
}

function figures(job) {
  const always = [
    ["Priority", job.priority],
    ["Trainers", job.workers],
    ["Restarts", job.restarts],
  ];
  return isTraining(job) ? [...always, ["Left in this stage", duration(job.progress.seconds_left)]] : always;
}

function duration(seconds) {
  const [unit, size] = [
    ["days", 86400],
    ["hours", 3600],
    ["min", 60],
  ].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${whole(seconds / size)} ${unit}`;
}

function stages(job, names) {
  // The outline may name stages that the data made needless, so the name says more than the number.
  const current = names.includes(job.stage) ? names.indexOf(job.stage) : job.stage_number - 1;
  const stage = (name, index) => {
    if (job.state === "done" || index < current) return html("li", { class: "badge done" }, `✓ ${name}`);
    if (index > current) return html("li", { class: "badge ahead" }, name);
    return html("li", { class: `badge ${job.state}`, "aria-current": "step" }, name);
  };
  return html("ol", {}, names.map(stage));
}

function curves(all) {
  const drawn = all.filter(({ points }) => points.length > 0);
  if (drawn.length === 0) return note("No steps to show.");
  return drawn.map(({ stage, points }) => [
    html("h3", { "data-key": stage }, stage),
    html(
      "div",
      { "data-key": stage, class: "charts" },
      CHARTS.map((kind) => chart(points, kind)),
    ),
  ]);
}

const direction = ({ from, to }) => html("span", {}, isolated(from), " to ", isolated(to));

function score(value, interval, copying) {
  const range = html("span", { class: "quiet" }, ` (${interval.map((end) => end.toFixed(1)).join("–")})`);
  return html("span", {}, html("b", value <= copying ? { class: "warn" } : {}, value.toFixed(1)), range);
}

function scores(validations) {
  // The others are samples of back-translation.
  const scored = validations.filter((row) => row.wrong_language_rate !== null);
  if (scored.length === 0) return note("No scores to show before the first validation.");
  const optional = [
    ["BLEU", "bleu", (row) => score(row.bleu, row.bleu_interval, row.copy_bleu)],
    ["Copying’s BLEU", "bleu", (row) => row.copy_bleu.toFixed(1)],
    ["chrF", "chrf", (row) => score(row.chrf, row.chrf_interval, row.copy_chrf)],
    ["Copying’s chrF", "chrf", (row) => row.copy_chrf.toFixed(1)],
    ["Round trip", "round_trip_bleu", (row) => row.criterion.toFixed(1)],
  ];
  const columns = [
    ["Stage", (row) => row.stage],
    ["Direction", direction],
    ...optional
      .filter(([, key]) => scored.some((row) => row[key] !== null))
      .map(([name, key, cell]) => [name, (row) => (row[key] === null ? "–" : cell(row))]),
    ["Copy rate", (row) => percent(row.copy_rate)],
    ["Wrong language", (row) => percent(row.wrong_language_rate)],
  ];
  const legend =
    "Copying is the score of the untranslated source; a score in orange is no better. Brackets hold 95% intervals. " +
    "The copy rate is the share of sentences that came out unchanged. " +
    "The round trip counts only sentences that were really translated on the way.";
  return [table(columns, scored), note(legend)];
}

// The latest of each direction.
function samples(validations) {
  const sampled = validations.filter((row) => row.samples.length > 0);
  const latest = new Map(sampled.map((row) => [`${row.from} ${row.to}`, row]));
  const sentence = (text) => html("p", { dir: "auto" }, text);
  const columns = [
    ["Source", (sample) => sentence(sample.source)],
    ["Translation", (sample) => sentence(sample.translation)],
    ["Reference", (sample) => sentence(sample.reference)],
  ];
  const block = (row) => [
    html(
      "h3",
      {},
      direction(row),
      html("span", { class: "quiet" }, ` at ${row.stage}, copy rate ${percent(row.copy_rate)}`),
    ),
    table(row.samples[0].reference === null ? columns.slice(0, 2) : columns, row.samples),
  ];
  return latest.size > 0 && [html("h2", {}, "Sample translations"), Array.from(latest.values(), block)];
}
