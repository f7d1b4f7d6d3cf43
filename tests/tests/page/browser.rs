//! Headless Chromium with one tab, driven over a pipe by the DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use patois_tests::{Sandbox, wait_for};
use serde_json::{Value, json};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --remote-debugging-pipe --window-size=1200,800";

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
    home: Sandbox,
}

impl Browser {
    pub fn start() -> Self {
        let chromium = std::env::var("PATOIS_CHROMIUM").expect("PATOIS_CHROMIUM is not set: source scripts/env.sh");
        let home = Sandbox::empty();
        let mut command = Command::new("sh");
        // Chromium reads descriptor 3, and writes to 4.
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >output 2>&1"#, "sh", &chromium]);
        command.args(FLAGS.split_whitespace()).arg(format!("--user-data-dir={}", home.path("profile").display()));
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // As root, it starts in no other way.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.current_dir(home.path("")).env_remove("LD_LIBRARY_PATH");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, answers, session: None, events: Vec::new(), home };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Network", "Page", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        // If it has ended, the read below says why.
        let _ = self.child.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes());
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended:\n{}", self.home.read("output"));
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{request}: {message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let answer = self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }));
        assert!(answer["exceptionDetails"].is_null(), "{script}: {answer}");
        answer["result"]["value"].clone()
    }

    #[track_caller]
    pub fn await_true(&mut self, script: &str) {
        wait_for(script, || (self.evaluate(script) == true).then_some(()));
    }

    /// Of each element that matches.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("[...document.querySelectorAll({selector:?})].map(element => element.textContent)");
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    #[track_caller]
    pub fn await_text(&mut self, selector: &str, phrase: &str) {
        let what = format!("{selector} to say {phrase:?}");
        wait_for(&what, || self.texts(selector).iter().any(|text| text.contains(phrase)).then_some(()));
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).click()"));
    }

    /// The parameters of each such event so far.
    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).map(|event| &event["params"]).collect()
    }
}

impl Drop for Browser {
    /// `wait` closes the pipe, at which Chromium ends all its processes.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
