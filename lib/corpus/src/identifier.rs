//! Tells which of a job's languages a line is in, from the text of the job itself. So it needs no model, and knows
//! dialects.

use rustc_hash::FxHashMap;

const LONGEST_GRAM: usize = 5;
const CHARACTER_BITS: usize = 21;
/// Added to the count found and the count expected, so that a rare n-gram says little.
const PRIOR: f32 = 0.5;
/// The lead in log-odds that decides a line. N-grams overlap, so this is about what one telling word gives.
const MARGIN: f32 = 10.0;

/// Naive Bayes over the character n-grams of words, without case.
pub struct Identifier {
    languages: usize,
    /// Where each n-gram's evidence starts.
    places: FxHashMap<u128, usize>,
    /// For each language, the log of how much more common the n-gram is in it than in all the text.
    evidence: Vec<f32>,
}

impl Identifier {
    /// Takes some lines of each language. A few hundred are enough, and the samples may differ in size.
    pub fn train(samples: &[Vec<String>]) -> Self {
        let languages = samples.len();
        let (mut places, mut evidence, mut sizes) = (FxHashMap::default(), Vec::new(), vec![0u64; languages]);
        for (language, lines) in samples.iter().enumerate() {
            for line in lines {
                each_gram(line, |gram| {
                    let place = *places.entry(gram).or_insert_with(|| {
                        evidence.resize(evidence.len() + languages, 0f32);
                        evidence.len() - languages
                    });
                    evidence[place + language] += 1.0;
                    sizes[language] += 1;
                });
            }
        }
        let all = sizes.iter().sum::<u64>() as f32;
        for counts in evidence.chunks_mut(languages.max(1)) {
            let rate = counts.iter().sum::<f32>() / all;
            for (count, &size) in counts.iter_mut().zip(&sizes) {
                *count = ((*count + PRIOR) / (rate * size as f32 + PRIOR)).ln();
            }
        }
        Self { languages, places, evidence }
    }

    /// The place of the line's language among the samples, or `None` if the line could be in several.
    pub fn identify(&self, line: &str) -> Option<usize> {
        let mut scores = vec![0f32; self.languages];
        each_gram(line, |gram| {
            if let Some(&place) = self.places.get(&gram) {
                scores.iter_mut().zip(&self.evidence[place..]).for_each(|(score, evidence)| *score += evidence);
            }
        });
        let (best, top) = scores.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
        scores.iter().enumerate().all(|(other, score)| other == best || top - score >= MARGIN).then_some(best)
    }
}

/// Words have a space at each end. Digits and punctuation are left out: they tell sources apart, not languages.
fn each_gram(line: &str, mut each: impl FnMut(u128)) {
    for word in line.split(|character: char| !character.is_alphabetic()).filter(|word| !word.is_empty()) {
        let mut recent = 0u128;
        for (before, character) in
            [' '].into_iter().chain(word.chars().flat_map(char::to_lowercase)).chain([' ']).enumerate()
        {
            recent = recent << CHARACTER_BITS | u128::from(character);
            let shortest = if character == ' ' { 2 } else { 1 };
            for length in shortest..=LONGEST_GRAM.min(before + 1) {
                each(recent & ((1 << (length * CHARACTER_BITS)) - 1));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dialect_is_told_from_its_standard_whatever_the_sizes_of_the_samples() {
        let folder = tempfile::tempdir().unwrap();
        crate::demo::write(folder.path(), 1000, 1).unwrap();
        let lines = |name: &str, most| {
            let text = std::fs::read_to_string(folder.path().join(name)).unwrap();
            Vec::from_iter(text.lines().take(most).map(String::from))
        };
        for sizes in [[1000, 1000], [1000, 100], [100, 1000]] {
            let identifier = Identifier::train(&[lines("mono.std", sizes[0]), lines("mono.dia", sizes[1])]);
            for (language, name) in ["train.std", "train.dia"].into_iter().enumerate() {
                let found = Vec::from_iter(lines(name, 500).iter().filter_map(|line| identifier.identify(line)));
                let wrong = found.iter().filter(|&&other| other != language).count();
                assert!(found.len() >= 450 && wrong <= 5, "{sizes:?}, {name}: {wrong} of {} are wrong", found.len());
            }
            for undecided in ["", "12:30 — 1999!", "всё иное"] {
                assert_eq!(identifier.identify(undecided), None);
            }
        }
        let twins = Identifier::train(&[lines("mono.std", 100), lines("mono.std", 100)]);
        assert_eq!(twins.identify(&lines("mono.std", 1)[0]), None);
    }
}
