//! Runs the manual's `sh` blocks, a page in a folder. docs/development.md has the rules for them.

use std::fs;
use std::os::unix::fs::symlink;

use patois_tests::{EtcdServer, Process, Sandbox, TINY, binary, free_addresses};
use serde_json::json;

use crate::repository;

fn page(name: &str) -> String {
    fs::read_to_string(repository().join(name)).unwrap()
}

fn script(page: &str) -> String {
    let (mut script, mut lines) = (String::new(), page.lines());
    while let Some(opening) = lines.find_map(|line| line.strip_prefix("```")) {
        let block: String = lines.by_ref().take_while(|line| *line != "```").flat_map(|line| [line, "\n"]).collect();
        if let Some((_, file)) = opening.split_once(" file=") {
            script += &format!("cat > {file} <<'END_OF_FILE'\n{block}END_OF_FILE\n");
        } else if opening == "sh" {
            script += &block;
        }
    }
    assert!(script.contains("patois "), "the page shows no command");
    script
}

/// The demo's text, under the names that the examples use.
fn example_files() -> Sandbox {
    let sandbox = Sandbox::with_demo_data();
    for split in ["mono", "train", "valid", "test"] {
        for (language, variety) in [("dsb", "dia"), ("hsb", "std"), ("en", "std"), ("de", "dia")] {
            sandbox.write(&format!("{split}.{language}"), sandbox.read(&format!("{split}.{variety}")));
        }
    }
    let [en, de] = ["train.en", "train.de"].map(|name| sandbox.read(name));
    let rows = |row: fn((&str, &str)) -> String| String::from_iter(en.lines().zip(de.lines()).map(row));
    sandbox.write("pairs.tsv", "en\tde\n".to_owned() + &rows(|(en, de)| format!("{en}\t{de}\n")));
    sandbox.write("pairs.csv", "en,de\n".to_owned() + &rows(|(en, de)| format!("\"{en}\",\"{de}\"\n")));
    sandbox.write("pairs.jsonl", rows(|(en, de)| format!("{}\n", json!({"en": en, "de": de}))));
    sandbox
}

fn follow(page: &str) -> Sandbox {
    let (sandbox, script) = (example_files(), script(page));
    let etcd = script.contains("patois coordinator").then(EtcdServer::start);
    let [address] = free_addresses();
    fs::create_dir(sandbox.path(".bin")).unwrap();
    symlink(repository().join("tests/tests/newcomer/shortened.sh"), sandbox.path(".bin/patois")).unwrap();
    let mut bash = sandbox.program("bash");
    bash.args(["-euxo", "pipefail", "-c", &script]);
    bash.env("PATH", format!("{}:{}", sandbox.path(".bin").display(), std::env::var("PATH").unwrap()));
    bash.env("PATOIS", binary("patois")).env("TINY", TINY).env("PATOIS_COORDINATOR", format!("http://{address}"));
    bash.envs(etcd.iter().map(|etcd| ("ETCD", &etcd.url)));
    Process::spawn(bash, b"").wait().ok();
    sandbox
}

#[test]
fn the_readmes_first_screen_ends_in_a_translation() {
    let sandbox = follow(page("README.md").split("\n## ").next().unwrap());
    assert_eq!(sandbox.read("output.hsb").lines().count(), sandbox.read("test.dsb").lines().count());
}

#[test]
fn commands() {
    assert!(follow(&page("docs/commands.md")).path("downloaded/model/manifest.json").is_file());
}

#[test]
fn job_file() {
    follow(&page("docs/job-file.md"));
}

#[test]
fn recipes() {
    follow(&page("docs/recipes.md"));
}

#[test]
fn formats() {
    follow(&page("docs/formats.md"));
}

#[test]
fn every_command_is_in_the_manual() {
    let (help, manual) = (Sandbox::empty().run("--help").ok().stdout, page("docs/commands.md"));
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    for command in listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        let shown = [format!("`{command}"), format!("patois {command}")].iter().any(|it| manual.contains(it));
        assert!(shown || command == "help", "docs/commands.md lacks `{command}`");
    }
}
