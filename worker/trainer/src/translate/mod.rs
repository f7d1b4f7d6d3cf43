//! Raw text in, raw text out, a line for a line.

mod arrivals;
mod unseen;

use std::io::Write;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use patois_corpus::Tokenizer;
use patois_job::TOKENIZER_FILE;
use patois_model::{Hardware, Network, Request, Search};
use patois_proto::trainer::Translation;
use rayon::prelude::*;

use crate::checkpoint::{Checkpoint, MANIFEST, Manifest};
use crate::device::Claimed;
use arrivals::Arrivals;
use unseen::{Alphabet, Withheld};

/// A run's finished model, within its folder.
pub const MODEL: &str = "model";
/// Fewer are tokenised sooner than another thread wakes.
const LINES_FOR_A_THREAD: usize = 32;

/// The numbers of two languages that a model was trained to translate between.
pub struct Direction {
    from: usize,
    to: usize,
}

impl Direction {
    pub fn new(manifest: &Manifest, from: &str, to: &str) -> Result<Self> {
        let (text, directions) = (&manifest.training.text, &manifest.directions);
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
        Ok(Self { from: numbers.0, to: numbers.1 })
    }
}

pub struct Translator {
    network: Network,
    tokenizer: Tokenizer,
    alphabet: Alphabet,
    longest: usize,
    direction: Direction,
}

struct Line {
    pieces: Vec<Piece>,
    withheld: Withheld,
}

/// A sentence, or as much of one as the model reads at once.
struct Piece {
    ids: Vec<u32>,
    /// Without any, it is copied.
    has_letters: bool,
}

impl Translator {
    pub fn load(checkpoint: &Checkpoint, direction: Direction, hardware: Hardware) -> Result<Self> {
        let text = &checkpoint.manifest.training.text;
        thread::scope(|scope| {
            let tokenizer = scope.spawn(|| Tokenizer::load(&checkpoint.file(TOKENIZER_FILE)?));
            Ok(Self {
                network: checkpoint.network(hardware)?,
                tokenizer: tokenizer.join().map_err(|_| anyhow!("loading the tokenizer crashed"))??,
                alphabet: Alphabet::new(&text.alphabet),
                longest: text.longest,
                direction,
            })
        })
    }

    pub fn translate(&mut self, lines: &[String], search: Search) -> Result<Vec<String>> {
        let Self { network, tokenizer, alphabet, longest, direction: Direction { from, to } } = self;
        let tokenise = |line: &String| {
            let (known, withheld) = alphabet.withhold(line);
            let piece =
                |ids: Vec<u32>| Ok(Piece { has_letters: tokenizer.decode(&ids)?.contains(char::is_alphabetic), ids });
            let pieces = tokenizer.split(&known, *longest)?.into_iter().map(piece).collect::<Result<_>>()?;
            Ok(Line { pieces, withheld })
        };
        let mut lines = lines.par_iter().with_min_len(LINES_FOR_A_THREAD).map(tokenise).collect::<Result<Vec<_>>>()?;

        let pieces = lines.iter_mut().flat_map(|line| &mut line.pieces);
        let pieces: Vec<_> = pieces.filter(|piece| piece.has_letters).collect();
        let request = |ids| Request { ids, from: *from, to: *to, limit: 2 * ids.len() + 10 };
        let requests: Vec<_> = pieces.iter().map(|piece| piece.ids.as_slice()).map(request).collect();
        let outputs = network.translate(&requests, search);
        pieces.into_iter().zip(outputs).for_each(|(piece, output)| piece.ids = output);

        let join = |Line { pieces, withheld }| {
            let ids: Vec<_> = pieces.into_iter().flat_map(|piece| piece.ids).collect();
            Ok(withheld.restore(&tokenizer.decode(&ids)?))
        };
        lines.into_par_iter().with_min_len(LINES_FOR_A_THREAD).map(join).collect()
    }
}

/// Answers each batch of lines as soon as it has arrived.
pub fn filter(translation: &Translation) -> Result<()> {
    let Translation { model, input, from, to, beam, device, precision } = translation;
    let folder = [model.join(MODEL), model.to_owned()].into_iter().find(|folder| folder.join(MANIFEST).exists());
    let folder = folder.with_context(|| {
        format!(
            "{} holds no finished model; name the --out folder of a finished run, or a checkpoint's folder \
             (RUN/stages/*/checkpoints/*)",
            model.display()
        )
    })?;
    // The first batch gathers while the model loads.
    let arrivals = Arrivals::start(input);
    let hardware = Claimed::new(device.unwrap_or_else(Claimed::best))?.hardware(*precision);
    let with_cure =
        |error| anyhow!("{error:#}; copy the model again, or run its `patois train` again, which restores it");
    let checkpoint = Checkpoint::open(&folder).map_err(with_cure)?;
    let direction = Direction::new(&checkpoint.manifest, from, to)?;
    let mut translator = Translator::load(&checkpoint, direction, hardware).map_err(with_cure)?;
    let search = if *beam > 1 { Search::Beam(*beam) } else { Search::Greedy };
    for lines in arrivals {
        let text = translator.translate(&lines?, search)?.join("\n") + "\n";
        std::io::stdout().write_all(text.as_bytes())?;
    }
    Ok(())
}
