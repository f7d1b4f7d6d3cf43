// Shows the cluster, or the job that the address names after `#`, and keeps it up to date.

import { choices, clusterView } from "./cluster.js";
import { html, patch } from "./dom.js";
import { jobView } from "./job.js";

const INTERVAL_MS = 2000;
const PATIENCE_MS = 8000;
const LOG_LINES = 2000;
const UNREACHABLE = "The coordinator cannot be reached. Trying again.";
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
  } catch {
    return { error: UNREACHABLE };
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
const left = { answer: null, scroll: 0 };

function open() {
  visit?.abort();
  visit = new AbortController();
  const id = location.hash.slice(1);
  const job = id && `jobs/${encodeURIComponent(id)}`;
  let latest = job ? null : left.answer;
  let offset = 0;
  draw = () => {
    patch(view, html("div", {}, latest && (job ? jobView : clusterView)(latest)));
    part("tail").hidden = !latest;
  };
  document.title = job ? `${id} · Patois` : "Patois";
  for (const emptied of ["view", "log", "log-trouble"]) part(emptied).replaceChildren();
  say("log-title", job ? "Log" : "Events");
  draw();
  scrollTo(0, job ? 0 : left.scroll);

  const showLog = (answer) => {
    say(
      "log-trouble",
      answer.error && !part("trouble").textContent && `These lines are not up to date. ${answer.error}`,
    );
    if (answer.error) return;
    offset = answer.next;
    append(answer);
  };
  // The log can be scrolled to its end only once it is shown.
  let following;
  const show = (answer) => {
    say("trouble", answer.error);
    document.body.classList.toggle("stale", Boolean(answer.error));
    if (answer.error) return;
    latest = answer;
    if (!job) left.answer = answer;
    say("updated", `Updated ${new Date().toLocaleTimeString()}`);
    draw();
    following ??= poll(visit.signal, () => (job ? `${job}/log/${offset}` : `events/${offset}`), showLog);
  };
  poll(visit.signal, () => job || "cluster", show);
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
