//! `patois`: arguments and terminal output. It never links libtorch, and starts `patois-trainer` for work that needs it.

mod align;
mod args;
mod check;
mod cluster;
mod compare;
mod completions;
mod convert;
mod doctor;
mod evaluate;
#[cfg(test)]
mod examples;
mod exchange;
mod lm;
mod operate;
mod output;
mod phrases;
mod prepare;
mod progress;
mod report;
mod run_folder;
mod score;
mod servers;
mod submission;
mod tag;
mod train;
mod trainer;
mod translate;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::args::{Cli, Command, CorpusCommand};

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let log_format = match &command {
        Command::Coordinator(servers::Coordinator { logs, .. }) | Command::Worker(servers::Worker { logs, .. }) => {
            Some(logs.log_format)
        }
        _ => None,
    };
    servers::start_logging(log_format);
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ReaderLeft>() => ExitCode::SUCCESS,
        Err(error) if log_format == Some(servers::LogFormat::Json) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
        Err(error) => {
            output::note(&format!("error: {error:#}\n"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Train { job, out, devices, json } => train::run(job.assemble()?, &out, &devices.chosen(), json),
        Command::Corpus(CorpusCommand::Prepare { job, out, json }) => {
            prepare::run(job.assemble_preparation()?, &out, json)
        }
        Command::Corpus(CorpusCommand::Convert(convert)) => convert.run(),
        Command::Tag(tag) => tag.run(),
        Command::Translate(translate) => translate.run(),
        Command::Phrases(phrases) => phrases.run(),
        Command::Score(score) => score.run(),
        Command::Lm(lm) => lm.run(),
        Command::Align(align) => align.run(),
        Command::Evaluate(evaluate) => evaluate.run(),
        Command::Compare(compare) => compare.run(),
        Command::Report(report) => report.run(),
        Command::Schema => output::text(&patois_job::schema()),
        Command::Export(export) => export.run(),
        Command::Import(import) => import.run(),
        Command::Init(job) => output::text(&job.assemble()?.to_toml()?),
        Command::Check(check) => check.run(),
        Command::Submit { job, client } => block_on(cluster::submit(check::submission(job.assemble()?)?, client)),
        Command::Jobs(client) => block_on(cluster::jobs(client)),
        Command::Status(target) => block_on(cluster::status(target)),
        Command::Logs { target, follow } => block_on(cluster::logs(Some(&target.id), target.client, follow)),
        Command::Events { client, follow } => block_on(cluster::logs(None, client, follow)),
        Command::Pause(target) => block_on(cluster::pause(target)),
        Command::Resume(target) => block_on(cluster::resume(target)),
        Command::Checkpoints { of, client } => block_on(operate::checkpoints(&of, client)),
        Command::Workers(client) => block_on(operate::workers(client)),
        Command::Drain(node) => block_on(operate::drain(node, true)),
        Command::Undrain(node) => block_on(operate::drain(node, false)),
        Command::Gc { dry_run, older_than, client } => block_on(operate::gc(dry_run, older_than, client)),
        Command::Wait(target) => block_on(cluster::wait(target)),
        Command::Cancel(target) => block_on(cluster::cancel(target)),
        Command::Download { target, run } => block_on(cluster::download(target, &run)),
        Command::Coordinator(coordinator) => coordinator.run(),
        Command::Worker(worker) => worker.run(),
        Command::Credentials { dir, host } => servers::credentials(&dir, &host),
        Command::Doctor(doctor) => doctor.run(),
        Command::Bench(bench) => bench.run(),
        Command::Completions(completions) => completions.run(),
        Command::DemoData { dir, sentences, seed } => patois_corpus::demo::write(&dir, sentences, seed),
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // Dropping it would wait for a read that is waiting out an outage of storage.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    outcome
}
