// The whole cluster: its jobs and workers.

import { badge, facts, html, isolated, note, precise, table, whole } from "./dom.js";
import { hasEnded, isTraining, progress, remarks } from "./job.js";

const FIRST_ROWS = 15;
const ACTIVE_STATES = ["running", "queued", "paused"];

// What the reader has chosen for each list.
export const choices = { jobs: { filter: "", all: false }, workers: { filter: "", all: false } };

const link = (id) => html("a", { href: `#${id}` }, html("code", {}, id));

const JOB_COLUMNS = [
  ["Job", (job) => link(job.id)],
  ["State", (job) => badge(job.state)],
  ["Priority", (job) => job.priority],
  ["Trainers", (job) => job.workers],
  ["Stage", (job) => job.state !== "done" && job.stage && html("div", {}, stage(job), progress(job))],
  ["Details", (job) => details(job)],
];

const WORKER_COLUMNS = [
  ["Worker", (worker) => isolated(worker.name)],
  ["State", (worker) => badge(worker.state)],
  ["Host", (worker) => isolated(worker.host)],
  ["Trainers busy", (worker) => `${worker.busy} of ${worker.trainers}`],
  [
    "Jobs",
    (worker) =>
      worker.jobs.length > 0 &&
      html(
        "div",
        {},
        worker.jobs.map((id) => [link(id), " "]),
      ),
  ],
  ["Details", (worker) => worker.reason && html("p", { class: "reason" }, worker.reason)],
];

const stage = (job) => [job.stage, html("span", { class: "quiet" }, ` ${job.stage_number}/${job.stages}`)];

function details(job) {
  const figures = ({ loss, tokens_per_second }) => `loss ${precise(loss)} · ${whole(tokens_per_second)} tokens/s`;
  const parts = [isTraining(job) && figures(job.progress), ...remarks(job)];
  return parts.some(Boolean) && html("div", {}, parts);
}

export function clusterView({ jobs, workers }) {
  const inState = (state) => jobs.filter((job) => job.state === state);
  const sum = (field) => whole(workers.reduce((total, worker) => total + worker[field], 0));
  // Both come in order of arrival, and sorting is stable.
  const active = ACTIVE_STATES.flatMap((state) => inState(state).sort((a, b) => b.priority - a.priority));
  const unreadyFirst = workers.toSorted((a, b) => (a.state === "ready") - (b.state === "ready"));
  const totals = [
    ["Running", whole(inState("running").length)],
    ["Queued", whole(inState("queued").length)],
    ["Failed", whole(inState("failed").length)],
    ["Workers", whole(workers.filter((worker) => worker.state !== "absent").length)],
    ["Trainers busy", `${sum("busy")} of ${sum("trainers")}`],
  ];
  return [
    html("section", { id: "totals" }, facts(totals)),
    list("jobs", [...active, ...jobs.filter(hasEnded).reverse()], {
      title: "Jobs",
      columns: JOB_COLUMNS,
      words: (job) => [job.id, job.state, job.stage, job.reason, job.straggler],
      none: "There are no jobs. Start one with `patois submit`.",
    }),
    list("workers", unreadyFirst, {
      title: "Workers",
      columns: WORKER_COLUMNS,
      words: (worker) => [worker.name, worker.state, worker.host, worker.reason, ...worker.jobs],
      none: "No worker is connected. Start one with `patois worker`.",
    }),
  ];
}

// The filter searches a row's `words`, the first of which names it.
function list(id, rows, { title, columns, words, none }) {
  const { filter, all } = choices[id];
  const wanted = filter.trim().toLowerCase();
  const found = rows.filter((row) => words(row).join(" ").toLowerCase().includes(wanted));
  const shown = all ? found : found.slice(0, FIRST_ROWS);
  // A row that changes state is made anew in its new place, so that no other row has to move.
  const keyOf = (row) => `${words(row)[0]} ${row.state}`;
  const label = `Filter ${id}`;
  const search = html("input", { type: "search", name: id, value: filter, placeholder: label, "aria-label": label });
  const more = html("button", { name: id }, all ? `Show the first ${FIRST_ROWS}` : `Show all ${whole(found.length)}`);
  return html(
    "section",
    { id },
    html("div", { class: "title" }, html("h2", {}, title), found.length > FIRST_ROWS && more, search),
    found.length > 0 ? table(columns, shown, keyOf) : note(rows.length > 0 ? "Nothing matches." : none),
    shown.length < found.length && note(`${whole(found.length - shown.length)} more are not shown.`),
  );
}
