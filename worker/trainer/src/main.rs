//! The process that holds libtorch and one device. `patois` starts it; see `patois_proto::trainer`.

mod agree;
mod bench;
mod checkpoint;
mod control;
mod device;
mod doctor;
mod exchange;
mod fault;
mod serve;
mod stages;
mod statistical;
mod tensorboard;
mod training;
mod translate;
mod validation;
mod vigil;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use patois_proto::trainer::{Command, Device};

fn main() -> ExitCode {
    let pipe_closed = |error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe;
    match run() {
        Err(error) if !error.downcast_ref().is_some_and(pipe_closed) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn only_decodes_phrases(command: &Command) -> bool {
    match command {
        Command::Translate(translation) => {
            patois_job::find_model(&translation.model).is_ok_and(|folder| checkpoint::is_statistical(&folder))
        }
        other => matches!(other, Command::MosesImport(_)),
    }
}

fn run() -> Result<()> {
    let command = std::env::args().nth(1).and_then(|argument| serde_json::from_str(&argument).ok());
    let command = command.context("patois-trainer is started by the `patois` of its own release; run that instead")?;
    // The one heap that suits a network's tensors would have a decoder's threads queue for it.
    if !only_decodes_phrases(&command) {
        patois_kernels::shim::retain_freed_memory();
    }
    match command {
        Command::Serve { device, host } => serve::serve(device, &host)?,
        Command::Translate(translation) => translate::filter(&translation)?,
        Command::Export(exporting) => exchange::export(&exporting)?,
        Command::Import(importing) => exchange::import(&importing)?,
        Command::MosesImport(import) => statistical::import(&import)?,
        Command::MosesExport(export) => statistical::export(&export)?,
        Command::Bench(benchmark) => println!("{}", bench::bench(&benchmark)?),
        Command::Gpus => {
            let gpus = (0..tch::Cuda::device_count() as usize).map(|index| Device::Cuda { index });
            println!("{}", serde_json::to_string(&gpus.collect::<Vec<_>>())?);
        }
        Command::Doctor => println!("{}", serde_json::to_string(&doctor::checks())?),
        Command::Agree { device } => {
            let checks = agree::checks(device)?;
            println!("{}", serde_json::to_string(&checks)?);
            ensure!(checks.iter().all(|check| check.ok), "the device disagrees with the CPU");
        }
    }
    Ok(())
}
