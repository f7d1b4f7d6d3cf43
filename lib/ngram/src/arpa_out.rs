//! Writing an ARPA file.

use std::io::Write;

use anyhow::Result;

use crate::MAX_ORDER;
use crate::estimate::Estimate;
use crate::table::Weights;
use crate::vocabulary::START;

const RECORD: usize = MAX_ORDER + 1;
/// How ARPA files write the logarithm of zero.
pub(crate) const NEVER: f32 = -99.0;

/// The earliest word first, since some readers want n-grams grouped by context. Doubling frees the last bit.
pub(crate) fn arpa_key(words: &[u32]) -> [u32; RECORD] {
    let mut key = [0; RECORD];
    key.iter_mut().zip(words.iter().rev()).for_each(|(place, word)| *place = word << 1);
    key
}

pub(crate) fn write_arpa(estimate: Estimate<RECORD>, out: &mut dyn Write) -> Result<()> {
    let Estimate { summary, vocabulary, mut unigrams, grams } = estimate;
    writeln!(out, "\\data\\")?;
    for (order, about) in (1..).zip(&summary.orders) {
        writeln!(out, "ngram {order}={}", about.ngrams)?;
    }
    let (mut line, mut number) = (String::new(), ryu::Buffer::new());
    let mut write = |out: &mut dyn Write, key: &[u32], weights: Weights| -> Result<()> {
        line.clear();
        line.push_str(number.format(weights.probability));
        for (at, word) in key.iter().enumerate() {
            line.push(if at == 0 { '\t' } else { ' ' });
            line.push_str(vocabulary.spelling(word >> 1));
        }
        if weights.backoff != 0.0 {
            line.push('\t');
            line.push_str(number.format(weights.backoff));
        }
        line.push('\n');
        Ok(out.write_all(line.as_bytes())?)
    };
    writeln!(out, "\n\\1-grams:")?;
    unigrams[START as usize].probability = NEVER;
    for (word, weights) in (0..).zip(unigrams).filter(|(_, weights)| weights.probability.is_finite()) {
        write(out, &arpa_key(&[word])[..1], weights)?;
    }
    for (order, grams) in (2..).zip(grams) {
        writeln!(out, "\n\\{order}-grams:")?;
        grams.drain(|key, weights| write(out, &key[..order], weights))?;
    }
    Ok(writeln!(out, "\n\\end\\")?)
}
