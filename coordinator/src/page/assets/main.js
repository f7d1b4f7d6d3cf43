// Shows the cluster, or the job that the address names after `#`, and keeps it up to date.

import { choices, clusterView } from "./cluster.js";
import { html, patch } from "./dom.js";
import { jobView } from "./job.js";

const INTERVAL_MS = 2000;
const PATIENCE_MS = 8000;
const LOG_LINES = 2000;
const UNREACHABLE = "The coordinator cannot be reached. Trying again.";
const SILENT = `The coordinator has not answered in ${PATIENCE_MS / 1000} s. Trying again.`;
const STANDBY =
  "This coordinator is a standby, so it knows nothing of the cluster. Open the leader’s page. " +
  "If there is no other coordinator, this one is waiting for etcd.";

const part = (id) => document.getElementById(id);
const [view, log] = [part("view"), part("log")];
const say = (id, text) => patch(part(id), html("p", {}, text));

// Gives the coordinator's answer, or `{ error }`.
async function ask(path) {
  try {
    // `fetch` refuses a relative URL if the page's own has a password in it.
    const url = new URL(`page/${path}`, location.origin + location.pathname);
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if ([401, 403].includes(response.status))
      return { error: "The token was refused. Reload the page to give another." };
    // A proxy's own 503 is not JSON.
    const answer = await response.json();
    return response.status === 503 ? { error: STANDBY } : answer;
  } catch (error) {
    return { error: error.name === "TimeoutError" ? SILENT : UNREACHABLE };
  }
}

async function poll(signal, path, show) {
  while (!signal.aborted) {
    const answer = await ask(path());
    if (!signal.aborted) show(answer);
    await new Promise((resume) => setTimeout(resume, INTERVAL_MS));
    // A hidden tab gets no frames, and so asks nothing.
    await new Promise(requestAnimationFrame);
  }
}

function append({ lines, cut }) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 4;
  const line = (text) => {
    const space = text.indexOf(" ");
    return html(
      "div",
      {},
      html("time", {}, text.slice(0, space).replace("T", " ")),
      html("span", {}, text.slice(space + 1)),
    );
  };
  if (cut) log.append(html("div", { class: "quiet" }, "… earlier lines left out"));
  log.append(...lines.map(line));
  // Lines stay where they are while the reader looks back.
  if (atEnd) {
    while (log.childElementCount > LOG_LINES) log.firstChild.remove();
    log.scrollTop = log.scrollHeight;
  }
}

let visit;
let draw;
// Going back to the cluster finds it as it was left.
const left = { state: null, scroll: 0 };

function open() {
  visit?.abort();
  visit = new AbortController();
  const id = location.hash.slice(1);
  const job = id && `jobs/${encodeURIComponent(id)}`;
  const known = { state: job ? null : left.state, history: null };
  const errors = {};
  let offset = 0;

  draw = () => {
    patch(view, html("div", {}, known.state && (job ? jobView(known.state, known.history) : clusterView(known.state))));
    part("tail").hidden = !known.state;
  };
  const follow = (feed, path, take) =>
    poll(visit.signal, path, (answer) => {
      // While the state failed, so did the rest, through no fault of storage.
      if (errors.state) errors.history = errors.log = null;
      errors[feed] = answer.error;
      const stored = [errors.history, errors.log].find((error) => error && ![STANDBY, UNREACHABLE].includes(error));
      say("trouble", errors.state ?? (stored && `What comes from storage is not up to date: ${stored}`));
      document.body.classList.toggle("stale", Boolean(errors.state));
      if (!answer.error) take(answer);
    });
  const takeLog = (answer) => {
    offset = answer.next;
    append(answer);
  };
  const takeHistory = (history) => {
    known.history = history;
    draw();
  };
  let isFirst = true;
  const takeState = (state) => {
    known.state = state;
    if (!job) left.state = state;
    say("updated", `Updated ${new Date().toLocaleTimeString()}`);
    draw();
    // Only now is the log shown, so that it can scroll to its end.
    if (isFirst) follow("log", () => (job ? `${job}/log/${offset}` : `events/${offset}`), takeLog);
    if (isFirst && job) follow("history", () => `${job}/history`, takeHistory);
    isFirst = false;
  };

  document.title = job ? `${id} · Patois` : "Patois";
  say("log-title", job ? "Log" : "Events");
  view.replaceChildren();
  log.replaceChildren();
  draw();
  scrollTo(0, job ? 0 : left.scroll);
  follow("state", () => job || "cluster", takeState);
}

view.addEventListener("input", ({ target }) => {
  choices[target.name].filter = target.value;
  draw();
});
view.addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  choices[target.name].all = !choices[target.name].all;
  draw();
});
addEventListener("scroll", () => {
  if (!location.hash && part("jobs")) left.scroll = scrollY;
});
addEventListener("hashchange", open);
history.scrollRestoration = "manual";
open();
