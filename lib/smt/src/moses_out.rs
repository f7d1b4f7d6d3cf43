//! Writes a system as Moses's phrase table, reordering table and configuration.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use patois_corpus::write_atomically;

use crate::features::*;
use crate::table::{COUNT, Entry, MOST_ENTRIES, ORIENTATIONS, SCORES};
use crate::translator::{REACH, Translator};

pub fn export(translator: &Translator, weights: &Weights, folder: &Path) -> Result<()> {
    ensure!(
        !translator.system.is_factored(),
        "a factored model cannot be written for Moses; train one without `statistical.tagged`"
    );
    ensure!(!translator.system.imported, "the model was imported from Moses's tables; use those");
    let write = |name: &str, rest: &dyn Fn(&mut dyn Write, &Entry) -> Result<()>| {
        write_atomically(&folder.join(name), |to| {
            for part in &translator.phrases.parts {
                for (source, entries) in part.records() {
                    for entry in entries {
                        let target = Vec::from_iter(entry.words.iter().map(|&word| &*part.vocabulary[word as usize]));
                        write!(to, "{source} ||| {} |||", target.join(" "))?;
                        rest(to, &entry)?;
                    }
                }
            }
            Ok(())
        })
    };
    write("phrase-table", &|to, Entry { figures, links, .. }| {
        figures[SCORES].iter().try_for_each(|score| write!(to, " {:.5e}", score.exp()))?;
        write!(to, " |||")?;
        links.iter().try_for_each(|[source, target]| write!(to, " {source}-{target}"))?;
        // Only the pair's own count is kept, so those of its two phrases are worked back from the probabilities.
        let [of_target, of_source] = [0, 2].map(|at| crate::estimate::total(figures[COUNT], figures[at]));
        Ok(writeln!(to, " ||| {of_target} {of_source} {}", figures[COUNT])?)
    })?;
    write("reordering-table", &|to, entry| {
        entry.figures[ORIENTATIONS].iter().try_for_each(|score| write!(to, " {:.5}", score.exp()))?;
        Ok(writeln!(to)?)
    })?;
    write_atomically(&folder.join("moses.ini"), |to| Ok(to.write_all(configuration(translator, weights).as_bytes())?))
}

/// Moses counts words and jumps as negative numbers.
fn configuration(translator: &Translator, Weights(weights): &Weights) -> String {
    let run = |range: Range<usize>| Vec::from_iter(weights[range].iter().map(f32::to_string)).join(" ");
    let (phrases, reordering) = (run(PHRASE_SCORES..LEMMA_SCORES), run(ORIENTATION..FLUENCY));
    let (words, jumps, order) = (-weights[WORDS], -weights[DISTORTION], translator.words.order());
    let (count, fluency, factors) = (weights[PHRASES], weights[FLUENCY], "input-factor=0 output-factor=0");
    format!(
        "[input-factors]\n0\n\n[mapping]\n0 T 0\n\n[distortion-limit]\n{REACH}\n\n\
         [feature]\nUnknownWordPenalty\nWordPenalty\nPhrasePenalty\nDistortion\n\
         PhraseDictionaryMemory name=Phrases num-features=4 path=phrase-table {factors} table-limit={MOST_ENTRIES}\n\
         LexicalReordering name=Reordering num-features=6 type=wbe-msd-bidirectional-fe-allff {factors} \
         path=reordering-table\n\
         KENLM name=Words factor=0 path=lm.arpa order={order}\n\n\
         [weight]\nUnknownWordPenalty0= 1\nWordPenalty0= {words}\nPhrasePenalty0= {count}\nDistortion0= {jumps}\n\
         Phrases= {phrases}\nReordering= {reordering}\nWords= {fluency}\n"
    )
}
