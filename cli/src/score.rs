//! `patois score`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use patois_corpus::Source;
use patois_report::{Scoring, Texts};
use patois_score::{Scores, Signatures, Tokenisation, table};
use serde::Serialize;

use crate::args::{TextArgs, misused};
use crate::output;

#[derive(Args)]
#[command(after_help = "Example:
  patois score --ref test.hsb --source test.dsb < output.hsb
  patois score output.zh --ref first.zh --ref second.zh --tokenize zh")]
pub struct Score {
    /// The translations to score, one a line; - is standard input
    #[arg(default_value = "-")]
    hypotheses: PathBuf,
    /// The right translations; repeat it for several references
    #[arg(long = "ref", value_name = "REF", required = true)]
    references: Vec<PathBuf>,
    /// The text that was translated; adds the score of merely copying it
    #[arg(long, value_name = "SRC")]
    source: Option<PathBuf>,
    #[command(flatten)]
    scoring: ScoringArgs,
    #[command(flatten)]
    text: TextArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct ScoringArgs {
    /// Ignore case
    #[arg(long)]
    lowercase: bool,
    /// How BLEU finds words, as in sacreBLEU [default: 13a, but zh or char for a language named as one without spaces]
    #[arg(long, alias = "tokenise", value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(Tokenisation::ALL.map(Tokenisation::name))
        .try_map(|name| name.parse::<Tokenisation>()))]
    tokenize: Option<Tokenisation>,
}

impl ScoringArgs {
    pub fn chosen(&self) -> Scoring {
        Scoring { lowercase: self.lowercase, tokenisation: self.tokenize }
    }
}

#[derive(Serialize)]
struct Signed<'a> {
    #[serde(flatten)]
    scores: &'a Scores,
    #[serde(flatten)]
    signatures: &'a Signatures,
    #[serde(skip_serializing_if = "Option::is_none")]
    copy: Option<&'a Signed<'a>>,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let references = Vec::from_iter(self.references.iter().map(|path| self.text.source(path)));
        let (hypotheses, source) = (self.text.source(&self.hypotheses), self.source.map(|it| self.text.source(&it)));
        read_standard_input_once(references.iter().chain([&hypotheses]).chain(&source));
        let texts = Texts::read(&references, source.as_ref(), &[hypotheses])?;
        let systems = Vec::from_iter(texts.translations.iter().chain(&texts.source).map(Vec::as_slice));
        let scorer = self.scoring.chosen().scorer(&texts.references, None);
        let (compared, signatures) = (scorer.compare(&systems), &scorer.signatures());
        let rows = Vec::from_iter(["system", "copy"].into_iter().zip(compared.iter().map(|it| &it.scores)));
        let copy = rows.get(1).map(|&(_, scores)| Signed { scores, signatures, copy: None });
        let signed = Signed { scores: rows[0].1, signatures, copy: copy.as_ref() };
        output::result(self.json, &signed, &format!("{}{signatures}", table(&rows)))
    }
}

pub fn read_standard_input_once<'a>(texts: impl IntoIterator<Item = &'a Source>) {
    if texts.into_iter().filter(|text| text.is_standard_input()).count() > 1 {
        misused("standard input can be only one of the texts; name the others as files");
    }
}
