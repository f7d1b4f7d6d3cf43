//! `patois phrases`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Subcommand;
use patois_corpus::read_lines;
use patois_job::{Aligned, parse_aligned};
use patois_proto::trainer::{Command, MosesExport, MosesImport};

use crate::args::TextArgs;
use crate::output;
use crate::trainer::become_trainer;

#[derive(Subcommand)]
pub enum Phrases {
    /// Make a model from a Moses phrase table and a language model
    #[command(
        after_help = "Example:\n  patois phrases import phrase-table.gz --lm en.arpa --from es --to en --out model"
    )]
    Import {
        /// With four or five scores, plain or compressed
        table: PathBuf,
        /// Of the target language: ARPA, or from `lm train`
        #[arg(long, value_name = "FILE")]
        lm: PathBuf,
        /// An msd-bidirectional-fe table
        #[arg(long, value_name = "FILE")]
        reordering: Option<PathBuf>,
        /// The table's source language
        #[arg(long, value_name = "LANG")]
        from: String,
        /// Its target language
        #[arg(long, value_name = "LANG")]
        to: String,
        /// Text to tune the weights on, tokenised as the table is
        #[arg(long, value_name = "LANG=FILE,LANG=FILE", value_parser = parse_aligned)]
        valid: Option<Aligned>,
        /// A new or empty folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Write a statistical model's phrase table, reordering table and weights for Moses
    #[command(after_help = "Example:\n  patois phrases export run --from en --to de --out moses")]
    Export {
        /// A run of the statistical recipe
        run: PathBuf,
        /// The source language
        #[arg(long, value_name = "LANG")]
        from: String,
        /// The target language
        #[arg(long, value_name = "LANG")]
        to: String,
        /// A new or empty folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Split text into the lower-cased tokens of a statistical model's tables
    #[command(after_help = "Example:\n  patois phrases tokenize train.de > tokens.de")]
    Tokenize {
        /// The text; - is standard input
        #[arg(default_value = "-")]
        file: PathBuf,
        /// Join such tokens again
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        text: TextArgs,
    },
}

impl Phrases {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Import { table: phrases, lm: language_model, reordering, from, to, valid, out } => {
                patois_job::check_direction(&from, &to)?;
                if let Some(set) = &valid {
                    ensure!(set.contains_key(&from) && set.contains_key(&to), "--valid must name {from} and {to}");
                    let facts = set.values().map(|file| patois_corpus::inspect(file)).collect::<Result<Vec<_>>>()?;
                    patois_corpus::check_aligned(&Vec::from_iter(set.values().map(PathBuf::as_path).zip(&facts)))?;
                }
                let import = MosesImport { phrases, reordering, language_model, from, to, valid, out };
                become_trainer(&Command::MosesImport(import))
            }
            Self::Export { run: model, from, to, out } => {
                become_trainer(&Command::MosesExport(MosesExport { model, from, to, out }))
            }
            Self::Tokenize { file, undo, text } => read_lines(text.source(&file))?.try_for_each(|line| {
                let line = match (line?, undo) {
                    (line, true) => patois_smt::join(&Vec::from_iter(line.split_whitespace().map(String::from))),
                    (line, false) => patois_smt::tokenize_line(&line),
                };
                output::text(&(line + "\n"))
            }),
        }
    }
}
