//! `patois corpus convert`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use patois_formats::{Conversion, Converted, Format, HoldOut, Input, Kind, parse_language, save};

use crate::args::TextArgs;
use crate::output::{self, refuse_misleading_name};

#[derive(Args)]
#[command(after_help = "Example:
  patois corpus convert memory.tmx --out pairs
  patois corpus convert en=a.txt mk=b.txt --out memory.tmx
  patois corpus convert links.xml en.xml mk.xml --hold-out valid=500,test=500 --to text,conllu --out data")]
pub struct Convert {
    /// TMX, TEI, XCES, a link file, CoNLL-U or text. Several files are translations of each other
    #[arg(value_name = "[LANG=]FILE", required = true)]
    inputs: Vec<Input>,
    /// A folder, or a file that ends in .txt, .tsv, .tmx, .xml or .conllu; without it, standard output
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// What to write; by default what --out's ending says, text in a folder, and tsv on standard output
    #[arg(long, value_name = "FORMAT", value_delimiter = ',')]
    to: Vec<To>,
    /// What the input is, if its name and first lines do not tell
    #[arg(long, value_name = "FORMAT")]
    from: Option<From>,
    /// The languages to keep, in order; or their names, if the input gives none
    #[arg(long, value_name = "LANG", value_delimiter = ',', value_parser = parse_language)]
    languages: Vec<String>,
    /// Take these parts from the end, and call the rest train
    #[arg(long, value_name = "PART=ROWS,...")]
    hold_out: Option<HoldOut>,
    /// Write only this part
    #[arg(long, value_name = "PART", requires = "hold_out")]
    only: Option<String>,
    /// Where a link file's documents lie, if not beside it
    #[arg(long, value_name = "DIR")]
    documents: Option<PathBuf>,
    #[command(flatten)]
    reading: TextArgs,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
    /// Print what was written and left out as JSON
    #[arg(long, requires = "out")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum To {
    /// A file for each language, a line for a line
    Text,
    /// A line for each pair, with a tab between its sides
    Tsv,
    Tmx,
    /// A text for each language, and cesAlign links
    Tei,
    Conllu,
    /// The ids in a link file; needs none of its documents
    Links,
}

#[derive(Clone, Copy, ValueEnum)]
enum From {
    Xml,
    Conllu,
    /// A word, a tab and its tag on each line
    Columns,
    Tsv,
    Text,
}

impl Convert {
    pub fn run(self) -> Result<()> {
        let Self { inputs, out, to, from, languages, hold_out, only, documents, reading, overwrite, json } = self;
        let out = out.filter(|out| out != Path::new("-"));
        let of_file = out.as_deref().filter(|out| !out.is_dir()).and_then(Format::of_file);
        if let Some(out) = out.as_deref().filter(|out| !out.is_dir()) {
            refuse_misleading_name(out)?;
        }
        let mut to = Vec::from_iter(to.into_iter().map(|to| match to {
            To::Text => Format::Text,
            To::Tsv => Format::Tsv,
            To::Tmx => Format::Tmx,
            To::Tei => Format::Tei,
            To::Conllu => Format::Conllu,
            To::Links => Format::Links,
        }));
        if to.is_empty() {
            to.push(of_file.unwrap_or(if out.is_some() { Format::Text } else { Format::Tsv }));
        }
        let from = from.map(|from| match from {
            From::Xml => Kind::Xml,
            From::Conllu => Kind::Conllu,
            From::Columns => Kind::Columns,
            From::Tsv => Kind::Tsv,
            From::Text => Kind::Text,
        });
        let converted =
            Conversion { inputs, from, encoding: reading.encoding, to, languages, documents, hold_out, only }.run()?;
        let files = &converted.files;
        let folder = out.as_ref().filter(|_| of_file.is_none());
        ensure!(
            folder.is_some() || files.len() == 1,
            "this makes {}: give --out a folder, or choose one with --languages and --only",
            Vec::from_iter(files.iter().map(|file| file.name.as_str())).join(", ")
        );
        let Some(out) = &out else {
            output::note(&left_out(&converted));
            return output::text(&files[0].content);
        };
        let path = |name: &str| folder.map_or(out.clone(), |folder| folder.join(name));
        let files = Vec::from_iter(files.iter().map(|file| (path(&file.name), file.content.as_str())));
        save(&files, overwrite)?;
        let parts =
            String::from_iter(converted.parts.iter().map(|part| format!("{}: {} rows\n", part.name, part.rows)));
        output::note(&(parts + &left_out(&converted)));
        let written = String::from_iter(files.iter().map(|(path, _)| format!("{}\n", path.display())));
        output::result(json, &converted, &written)
    }
}

fn left_out(converted: &Converted) -> String {
    let counts = [
        (converted.untranslated, "rows that are blank or lack a translation"),
        (converted.repeated, "training rows that recur in a held-out part"),
        (converted.outside_sentences, "passages, such as headings, that lie outside the marked sentences"),
    ];
    counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("left out {count} {what}\n")).collect()
}
