//! Reading an ARPA file.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use patois_corpus::read_lines;
use rustc_hash::FxHashMap;

use crate::arpa_out::NEVER;
use crate::layout::Layout;
use crate::table::{Weights, hash};
use crate::vocabulary::{self, END, MARKERS, START, UNKNOWN, Vocabulary, marker};
use crate::{MAX_ORDER, Model};

/// KenLM's choice for a model that lists no `<unk>`.
const UNLISTED: f32 = -100.0;
/// Some tools write comments first. A longer file without `\data\` is some other text.
const MAX_PREAMBLE_LINES: u64 = 1000;
/// Rounding puts some tools' certain n-grams a little above zero.
const ROUNDING: f32 = 1e-4;
/// A header's count is trusted only so far before the n-grams are there.
const MAX_RESERVED: u64 = 1 << 22;

pub(crate) fn read_arpa(path: &Path) -> Result<Model> {
    let mut reader = Reader {
        part: Part::Preamble,
        promised: Vec::new(),
        vocabulary: Vocabulary::new(false),
        unigrams: vec![None; MARKERS.len()],
        tables: Vec::new(),
    };
    let mut number = 0;
    for line in read_lines(path)? {
        number += 1;
        reader.take(line?.trim_ascii(), number).with_context(|| format!("{}, line {number}", path.display()))?;
    }
    let cause = match reader.part {
        Part::Done => return reader.finish(),
        Part::Preamble => NO_MODEL,
        _ => "the file ends without \\end\\, so it is cut short: copy or write it again",
    };
    bail!("{}, line {}: {cause}", path.display(), number.max(1))
}

const NO_MODEL: &str = "no line so far reads \\data\\: give an ARPA file, or a model from `patois lm train`";

#[derive(Clone, Copy)]
enum Part {
    Preamble,
    Header,
    Section { order: usize, read: u64 },
    Done,
}

struct Reader {
    part: Part,
    /// The header's counts.
    promised: Vec<u64>,
    vocabulary: Vocabulary,
    unigrams: Vec<Option<Weights>>,
    /// From bigrams up, by hash.
    tables: Vec<FxHashMap<u64, Weights>>,
}

impl Reader {
    fn take(&mut self, line: &str, number: u64) -> Result<()> {
        match self.part {
            _ if line.is_empty() => {}
            Part::Preamble if line == "\\data\\" => self.part = Part::Header,
            Part::Preamble => ensure!(number < MAX_PREAMBLE_LINES, NO_MODEL),
            Part::Header if line.starts_with('\\') && !self.promised.is_empty() => self.begin(1, line)?,
            Part::Header => self.promise(line)?,
            Part::Section { order, read } if line.starts_with('\\') => {
                let promised = self.promised[order - 1];
                ensure!(read == promised, "the {order}-grams end after {read}, but the header counts {promised}");
                for id in [START, END] {
                    let word = MARKERS[id as usize];
                    ensure!(self.unigrams[id as usize].is_some(), "the 1-grams lack {word}, which sentences need");
                }
                self.unigrams[UNKNOWN as usize].get_or_insert(Weights::new(UNLISTED, 0.0));
                self.begin(order + 1, line)?;
            }
            Part::Section { order, read } => {
                let promised = self.promised[order - 1];
                ensure!(read < promised, "there are more {order}-grams than the {promised} that the header counts");
                self.add(order, line)?;
                self.part = Part::Section { order, read: read + 1 };
            }
            Part::Done => bail!("{} follows \\end\\: a file holds one model", shown(line)),
        }
        Ok(())
    }

    fn promise(&mut self, line: &str) -> Result<()> {
        let order = self.promised.len() + 1;
        let joined = String::from_iter(line.split_ascii_whitespace());
        let count = joined.strip_prefix(&format!("ngram{order}=")).and_then(|count| count.parse().ok());
        self.promised.push(count.ok_or_else(|| anyhow!("expected `ngram {order}=COUNT`, found {}", shown(line)))?);
        ensure!(order <= MAX_ORDER, "the model has {order}-grams, and the highest order supported is {MAX_ORDER}");
        Ok(())
    }

    fn begin(&mut self, order: usize, line: &str) -> Result<()> {
        let (expected, part) = match self.promised.get(order - 1) {
            Some(_) => (format!("\\{order}-grams:"), Part::Section { order, read: 0 }),
            None => ("\\end\\".into(), Part::Done),
        };
        ensure!(line == expected, "the header calls for {expected} here, not {}", shown(line));
        self.part = part;
        if let Some(&count) = self.promised.get(order - 1).filter(|_| order > 1) {
            self.tables.push(FxHashMap::with_capacity_and_hasher(count.min(MAX_RESERVED) as usize, Default::default()));
        }
        Ok(())
    }

    fn add(&mut self, order: usize, line: &str) -> Result<()> {
        let shape = || format!("expected a probability, {order} word(s) and perhaps a backoff, found {}", shown(line));
        // Other tools' words may hold a no-break space.
        let mut fields = line.split_ascii_whitespace();
        let probability = logarithm(fields.next().with_context(shape)?, "probability")?;
        ensure!(probability <= ROUNDING, "the log probability {probability} is above 0, so the probability is above 1");
        let words = &mut [0; MAX_ORDER][..order];
        for id in words.iter_mut().rev() {
            let word = fields.next().with_context(shape)?;
            *id = if order == 1 { self.vocabulary.add(word) } else { self.listed(word)? };
        }
        let backoff = fields.next().map_or(Ok(0.0), |field| logarithm(field, "backoff")).with_context(shape)?;
        ensure!(fields.next().is_none(), shape());
        let weights = Weights::new(probability.min(0.0), if order == self.promised.len() { 0.0 } else { backoff });
        let earlier = if order == 1 {
            self.vocabulary.check_size()?;
            self.unigrams.resize(self.vocabulary.len(), None);
            self.unigrams[words[0] as usize].replace(weights)
        } else {
            self.parts(words);
            self.tables[order - 2].insert(hash(words), weights)
        };
        if let Some(earlier) = earlier {
            // Words that the file tells apart become one when their accents are composed, as do <UNK> and <unk>.
            let may_be_respelled = !line.is_ascii() || words.contains(&UNKNOWN);
            ensure!(may_be_respelled, "this {order}-gram is listed twice: {}", shown(line));
            if earlier.probability > weights.probability {
                *self.complete(words) = earlier;
            }
        }
        Ok(())
    }

    fn listed(&self, word: &str) -> Result<u32> {
        match vocabulary::find(&self.vocabulary.slots, word) {
            UNKNOWN => marker(word).with_context(|| format!("{} is not among the 1-grams", shown(word))),
            id => Ok(id),
        }
    }

    /// Queries rely on an n-gram's context and its shorter end, which other tools' pruning may have dropped. This adds
    /// them, with the probability that they have by backing off, and gives the one that the n-gram would have so.
    fn parts(&mut self, words: &[u32]) -> f32 {
        let context = self.complete(&words[1..]);
        let backoff = context.backoff;
        context.make_context(backoff);
        backoff + self.complete(&words[..words.len() - 1]).probability
    }

    fn complete(&mut self, words: &[u32]) -> &mut Weights {
        if let [word] = words {
            return self.unigrams[*word as usize].as_mut().expect("every word has its 1-gram");
        }
        let (table, hash) = (words.len() - 2, hash(words));
        let probability = if self.tables[table].contains_key(&hash) { 0.0 } else { self.parts(words) };
        self.tables[table].entry(hash).or_insert(Weights::new(probability, 0.0))
    }

    fn finish(self) -> Result<Model> {
        let Self { vocabulary, unigrams, tables, .. } = self;
        let unigrams = Vec::from_iter(unigrams.into_iter().flatten());
        let counts = Vec::from_iter(tables.iter().map(|table| table.len() as u64));
        let mut tables = tables.into_iter();
        Model::in_memory(Layout::new(unigrams.len(), vocabulary.slots.len(), &counts), |layout, out| {
            layout.write(out, &unigrams, &vocabulary.slots, &mut |table| {
                let mut grams = Vec::from_iter(tables.next().expect("each table has its n-grams"));
                grams.sort_unstable_by_key(|(hash, _)| *hash);
                grams.into_iter().try_for_each(|(hash, weights)| table.push(hash, weights))
            })
        })
    }
}

fn logarithm(field: &str, what: &str) -> Result<f32> {
    match field.parse() {
        Ok(f32::NEG_INFINITY) => Ok(NEVER),
        Ok(number) if f32::is_finite(number) => Ok(number),
        _ => bail!("the {what} {} is not a number such as -1.25", shown(field)),
    }
}

/// Quoted, and short enough for a message.
fn shown(text: &str) -> String {
    let start = String::from_iter(text.chars().take(80).map(|letter| if letter.is_control() { ' ' } else { letter }));
    format!("`{start}{}`", if text.chars().nth(80).is_some() { "…" } else { "" })
}
