//! `patois align`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use patois_align::words::{
    Accuracy, Dictionary, Gold, Link, MAX_TOKENS, ParallelText, Settings, Skip, Symmetrisation, align, pharaoh,
};
use patois_corpus::{Source, write_atomically};
use serde::Serialize;

use crate::args::{TextArgs, misused};
use crate::output;

#[derive(Subcommand)]
pub enum Align {
    /// Link the words of parallel sentences; prints a line for each pair, such as 0-0 1-2
    Words(Words),
}

impl Align {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Words(words) => words.run(),
        }
    }
}

#[derive(Args)]
#[command(after_help = "Example:
  patois align words text.en text.fr --dictionary en-fr.tsv > links.txt")]
pub struct Words {
    /// A sentence a line, with spaces between its tokens; - is standard input
    #[arg(value_name = "SRC")]
    source: PathBuf,
    /// Their translations, line for line
    #[arg(value_name = "TGT")]
    target: PathBuf,
    /// How the two directions' links become one set
    #[arg(long, alias = "symmetrization", value_name = "METHOD", default_value = "posterior")]
    #[arg(value_parser = PossibleValuesParser::new(Symmetrisation::NAMES.map(|(name, _)| name))
        .try_map(|name| name.parse::<Symmetrisation>()))]
    symmetrisation: Symmetrisation,
    /// Also write the linked words: source, target, p(target | source), p(source | target) and count, with tabs between
    #[arg(long, value_name = "FILE")]
    dictionary: Option<PathBuf>,
    /// Print the error rate against these links of the first pairs, instead of the links: 3-4 is sure, 3p4 possible
    #[arg(long, value_name = "FILE")]
    gold: Option<PathBuf>,
    /// The number of a sentence's first token in the gold links [default: the only one that fits the sentences]
    #[arg(long, value_name = "0|1", requires = "gold", value_parser = clap::value_parser!(u8).range(0..=1))]
    gold_base: Option<u8>,
    /// Treat words that differ in case as different words
    #[arg(long)]
    keep_case: bool,
    /// The same seed gives the same links
    #[arg(long, value_name = "N", default_value_t = Settings::default().seed)]
    seed: u64,
    #[command(flatten)]
    reading: TextArgs,
    /// Print the counts, the scores and the links as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    pairs: usize,
    blank: usize,
    too_long: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    gold: Option<Accuracy>,
    links: Vec<Vec<Link>>,
}

impl Words {
    fn run(self) -> Result<()> {
        self.check_paths()?;
        let text = ParallelText::read(&self.reading.source(&self.source), &self.reading.source(&self.target))?;
        let base = self.gold_base.map(usize::from);
        let gold =
            self.gold.as_deref().map(|path| Gold::read(&Source::from(path).whole_lines(), &text, base)).transpose()?;
        let settings = Settings { seed: self.seed, symmetrisation: self.symmetrisation, lowercase: !self.keep_case };
        let links = align(&text.sources, &text.targets, &settings);
        let [blank, too_long] =
            [Skip::Blank, Skip::TooLong].map(|why| text.skips().filter(|&s| s == Some(why)).count());
        let pairs = links.len();
        output::note(&format!(
            "aligned {} of {pairs} pairs; {blank} have a blank side, {too_long} a side of over {MAX_TOKENS} tokens\n",
            pairs - blank - too_long
        ));
        if let Some(path) = &self.dictionary {
            let dictionary = Dictionary::count(&text, &links, settings.lowercase);
            write_atomically(path, |file| Ok(dictionary.write(file)?))?;
            output::note(&format!("wrote {} entries to {}\n", dictionary.entries(), path.display()));
        }
        let report = Report { pairs, blank, too_long, gold: gold.map(|gold| gold.score(&links)), links };
        let mut plain = String::new();
        if let Some(Accuracy { aer, precision, recall, pairs }) = report.gold {
            let figures = [format!("{aer:.2}"), format!("{precision:.2}"), format!("{recall:.2}"), pairs.to_string()];
            plain = output::table([["AER", "precision", "recall", "pairs"].map(String::from), figures]);
        } else if !self.json {
            report.links.iter().try_for_each(|links| writeln!(plain, "{}", pharaoh(links)))?;
        }
        output::result(self.json, &report, &plain)
    }

    fn check_paths(&self) -> Result<()> {
        let inputs = Vec::from_iter([&self.source, &self.target].into_iter().chain(&self.gold));
        if inputs.iter().filter(|&&input| input == Path::new("-")).count() > 1 {
            misused("standard input can be only one of the texts; name the others as files");
        }
        let Some(path) = &self.dictionary else { return Ok(()) };
        output::refuse_misleading_name(path)?;
        let name = path.display();
        let is_special = path == Path::new("-") || path.is_symlink() || path.exists() && !path.is_file();
        ensure!(
            !is_special,
            "--dictionary {name} is a folder, link or stream: name a plain file, such as dictionary.tsv"
        );
        let is_input = inputs.into_iter().any(|input| Source::from(input).reads(path));
        ensure!(!is_input, "--dictionary {name} would overwrite an input: name another file");
        Ok(())
    }
}
