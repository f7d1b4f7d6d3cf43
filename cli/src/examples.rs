//! Tests the examples in `--help`.

use clap::{Command, CommandFactory};

use crate::args::Cli;

/// The words of each call of `patois` in some lines of shell.
fn calls(example: &str) -> Vec<Vec<String>> {
    let mut calls = Vec::new();
    for line in example.replace("\\\n", " ").lines().filter(|line| line.starts_with("  ") && line.contains("patois ")) {
        let words = shlex::split(line).unwrap_or_else(|| panic!("the quotes do not match in {line}"));
        let commands = words.split(|word| word.starts_with(['<', '>', '|', '&', ';']) || word.starts_with("2>"));
        calls.extend(commands.filter(|words| words.first().is_some_and(|first| first == "patois")).map(<[_]>::to_vec));
    }
    calls
}

fn assert_examples(command: &Command, parents: &[String]) {
    let path = [parents, &[command.get_name().to_owned()]].concat();
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let calls = calls(&help);
    assert!(
        help.starts_with("Example:") && calls.iter().any(|call| call.starts_with(&path)),
        "`{} --help` has no example of it",
        path.join(" ")
    );
    for call in calls {
        Cli::command().try_get_matches_from(&call).unwrap_or_else(|error| panic!("{}\n{error}", call.join(" ")));
    }
    command.get_subcommands().for_each(|inner| assert_examples(inner, &path));
}

#[test]
fn every_command_has_an_example_that_parses() {
    assert_examples(&Cli::command(), &[]);
}
