//! Raw text in, raw text out, a line for a line.

mod unseen;

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use patois_corpus::{Tokenizer, read_lines};
use patois_job::{Precision, TOKENIZER_FILE};
use patois_model::{Network, Request, Search};
use patois_proto::trainer::Device;

use crate::checkpoint::{Checkpoint, MANIFEST, MODEL_FILES};
use crate::device::Claimed;
use unseen::Alphabet;

/// A run's finished model, within its folder.
pub const MODEL: &str = "model";
/// Enough to sort into batches of like length.
const LINES_AT_ONCE: usize = 4096;

pub struct Translator {
    network: Network,
    tokenizer: Tokenizer,
    alphabet: Alphabet,
    longest: usize,
    from: usize,
    to: usize,
}

impl Translator {
    pub fn new(checkpoint: &Checkpoint, from: &str, to: &str, device: Claimed) -> Result<Self> {
        let (text, directions) = (&checkpoint.manifest.training.text, &checkpoint.manifest.directions);
        let number = |name: &str| {
            let known = text.languages.iter().position(|language| language == name);
            known.with_context(|| {
                format!("the model has no language `{name}`; use one of {}", text.languages.join(", "))
            })
        };
        let numbers = (number(from)?, number(to)?);
        ensure!(!directions.is_empty(), "this checkpoint is only pretrained and cannot translate; use a later one");
        let trained: Vec<_> = directions.iter().map(|(from, to)| format!("{from} to {to}")).collect();
        ensure!(
            directions.contains(&(from.to_owned(), to.to_owned())),
            "the model was not trained from {from} to {to}; it translates {}",
            trained.join(", ")
        );
        Ok(Self {
            network: checkpoint.network(device.hardware(Precision::Auto))?,
            tokenizer: Tokenizer::load(&checkpoint.file(TOKENIZER_FILE)?)?,
            alphabet: Alphabet::new(&text.alphabet),
            longest: text.longest,
            from: numbers.0,
            to: numbers.1,
        })
    }

    pub fn translate(&mut self, lines: &[String], search: Search) -> Result<Vec<String>> {
        let (known, withheld): (Vec<_>, Vec<_>) = lines.iter().map(|line| self.alphabet.withhold(line)).unzip();
        let pieces = known.iter().map(|line| self.tokenizer.split(line, self.longest)).collect::<Result<Vec<_>>>()?;
        let has_letters = |ids: &[u32]| self.tokenizer.decode(ids).is_ok_and(|text| text.contains(char::is_alphabetic));
        let request = |ids| Request { ids, from: self.from, to: self.to, limit: 2 * ids.len() + 10 };
        let requests: Vec<_> =
            pieces.iter().flatten().map(Vec::as_slice).filter(|ids| has_letters(ids)).map(request).collect();
        let mut outputs = self.network.translate(&requests, search).into_iter();
        let join = |(pieces, withheld): (&Vec<Vec<u32>>, unseen::Withheld)| {
            let mut output = |ids: &Vec<u32>| if has_letters(ids) { outputs.next() } else { Some(ids.clone()) };
            let ids: Vec<_> = pieces.iter().flat_map(&mut output).flatten().collect();
            Ok(withheld.restore(&self.tokenizer.decode(&ids)?))
        };
        pieces.iter().zip(withheld).map(join).collect()
    }
}

/// Standard input to standard output.
pub fn filter(model: &Path, from: &str, to: &str, beam: usize, device: Option<Device>) -> Result<()> {
    let folder = [model.join(MODEL), model.to_owned()].into_iter().find(|folder| folder.join(MANIFEST).exists());
    let folder = folder.with_context(|| {
        format!(
            "{} holds no finished model; name the --out folder of a finished run, or a checkpoint's folder \
             (RUN/stages/*/checkpoints/*)",
            model.display()
        )
    })?;
    let device = Claimed::new(device.unwrap_or_else(Claimed::best))?;
    let whole = |checkpoint: Checkpoint| checkpoint.verify(&MODEL_FILES).map(|()| checkpoint);
    let checkpoint = Checkpoint::open(&folder).and_then(whole).map_err(|error| {
        anyhow!("{error:#}; copy the model again, or run its `patois train` again, which restores it")
    })?;
    let mut translator = Translator::new(&checkpoint, from, to, device)?;
    let search = if beam > 1 { Search::Beam(beam) } else { Search::Greedy };
    let (mut lines, mut out) = (read_lines(Path::new("-"))?.fuse(), BufWriter::new(std::io::stdout()));
    loop {
        let batch = lines.by_ref().take(LINES_AT_ONCE).collect::<Result<Vec<_>>>()?;
        if batch.is_empty() {
            return Ok(());
        }
        for translation in translator.translate(&batch, search)? {
            writeln!(out, "{translation}")?;
        }
        out.flush()?;
    }
}
