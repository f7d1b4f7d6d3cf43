//! The status page, in a real browser.

mod browser;

use patois_tests::{Cluster, MONO, Server, Signal, TINY};
use serde_json::json;

use browser::Browser;

const WORKER: &str = "<script>window.ran=1</script><i>עובד</i>";
const SOURCE: &str = r#"<script>window.ran = 1</script> <img src="missing.png" onerror="window.ran = 1"> &amp;"#;
const REFERENCE: &str = "هذه جملة <i>قصيرة</i>.";

fn address(coordinator: &Server) -> String {
    format!("http://{}/", coordinator.http)
}

#[track_caller]
fn assert_no_markup_took_effect(browser: &mut Browser) {
    assert_eq!(browser.texts("body script, body img, body i"), [""; 0]);
    assert_eq!(browser.evaluate("'ran' in window"), false);
}

#[test]
fn it_follows_jobs_and_keeps_text_as_text() {
    let cluster = Cluster::start();
    let coordinator = cluster.coordinator(0);
    cluster.sandbox.write("marked.std", format!("{SOURCE}\n"));
    cluster.sandbox.write("marked.dia", format!("{REFERENCE}\n"));
    let job = cluster.submit(&format!("{MONO} {TINY} --steps 10 --recipe xlm --valid std=marked.std,dia=marked.dia"));
    let mut browser = Browser::start();
    browser.open(&address(&coordinator));
    browser.await_text("#jobs .badge", "queued");
    browser.await_text("#jobs .reason", "worker");

    let _worker = cluster.worker(WORKER);
    browser.await_text("#workers td", WORKER);
    browser.await_text("#log", WORKER);
    assert_no_markup_took_effect(&mut browser);

    browser.click("#jobs a");
    browser.await_text("h1", &format!("{job} done"));
    browser.await_text("#stages li", "✓ back-translate");
    browser.await_true("document.querySelectorAll('#scores [data-label=chrF] b').length == 4");
    assert_eq!(browser.texts("#curves h3"), ["pretrain", "back-translate"]);
    let copying = browser.texts("#scores [data-label='Copying’s chrF']");
    assert!(copying.len() == 4 && copying.iter().all(|score| score.parse::<f64>().unwrap() > 0.0), "{copying:?}");
    for (column, sentence, direction) in [("Source", SOURCE, "ltr"), ("Reference", REFERENCE, "rtl")] {
        assert!(browser.texts(&format!("#samples [data-label={column}] :dir({direction})")).contains(&sentence.into()));
    }
    browser.await_text("#log", "copying");
    assert_no_markup_took_effect(&mut browser);

    let endless = cluster.submit_endless("");
    browser.open(&format!("{}#{endless}", address(&coordinator)));
    browser.await_text("#stages [aria-current]", "back-translate");
    let points = "document.querySelector('.loss polyline')?.points.length";
    browser.await_true(&format!("{points} > 1"));
    let before = browser.evaluate(points);
    browser.await_true(&format!("{points} > {before}"));

    let refused = "try { document.body.innerHTML = '<i></i>'; false } catch { true }";
    assert_eq!(browser.evaluate(refused), true, "the policy must forbid parsing markup");
    let requests = browser.events("Network.requestWillBeSent");
    assert!(requests.len() > 10);
    for request in requests.iter().map(|event| &event["request"]) {
        let path = request["url"].as_str().unwrap().strip_prefix(&address(&coordinator));
        assert!(path.is_some_and(|path| path.is_empty() || path.starts_with("page/")), "{request}");
    }
    assert_eq!(json!(browser.events("Runtime.exceptionThrown")), json!([]));
}

#[test]
fn it_says_when_it_has_nothing_true_to_show() {
    let cluster = Cluster::start();
    let mut leader = cluster.coordinator(0);
    leader.await_metric("patois_leader", 1.0);
    let mut standby = cluster.coordinator(1);
    let mut browser = Browser::start();
    browser.open(&address(&standby));
    browser.await_text("#trouble", "is a standby");

    leader.signal(Signal::TERM);
    browser.await_text("#jobs", "There are no jobs");
    assert_eq!(browser.texts("#trouble"), [""]);

    browser.open(&format!("{}#absent", address(&standby)));
    browser.await_text("#trouble", "there is no job absent");

    standby.kill();
    browser.await_text("#trouble", "cannot be reached");
}

/// Turns the coordinator's one job into a thousand, with a worker each. At each answer, one more has ended.
const CROWD: &str = "
    const fetchReally = fetch;
    window.answers = 0;
    window.fetch = async (url, options) => {
        const response = await fetchReally(url, options);
        if (!url.pathname.endsWith('cluster') || !response.ok) return response;
        const { jobs: [job] } = await response.json();
        const priority = ++window.answers;
        const state = (index) => (index < priority ? 'done' : 'running');
        const jobs = [...Array(1000).keys()].map((n) => ({ ...job, id: `job${n}`, state: state(n), priority }));
        const worker = { host: 'host', state: 'ready', reason: '', trainers: 1, busy: 1 };
        return Response.json({ jobs, workers: jobs.map(({ id }) => ({ ...worker, name: `of-${id}`, jobs: [id] })) });
    };";

#[test]
fn a_reader_keeps_their_place_among_a_thousand_jobs_and_workers() {
    let cluster = Cluster::start();
    let coordinator = cluster.coordinator(0);
    cluster.submit_endless("");
    let mut browser = Browser::start();
    browser.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": CROWD }));
    browser.open(&address(&coordinator));
    browser.await_text("#workers", "985 more");
    browser.click("#jobs button");
    assert_eq!(browser.texts("#jobs a").len(), 1000);

    browser.evaluate("document.querySelector('#workers input').focus()");
    browser.call("Input.insertText", json!({ "text": "OF-job999" }));
    assert_eq!(browser.texts("#workers [data-label=Worker]"), ["of-job999"]);

    browser.evaluate("window.row = document.querySelector('[data-key^=job500]'); row.scrollIntoView()");
    let top = |browser: &mut Browser| browser.evaluate("row.getBoundingClientRect().top").as_f64().unwrap();
    let (before, answers) = (top(&mut browser), browser.evaluate("answers"));
    browser.await_true(&format!("row.querySelector('[data-label=Priority]').textContent > {answers}"));
    assert!((top(&mut browser) - before).abs() < 5.0, "the row has moved, as one above it has left");
    assert_eq!(browser.evaluate("row.isConnected && document.activeElement.value"), "OF-job999");
}
