//! Turns translations into scores.

use std::slice;

use patois_corpus::Identifier;
use patois_proto::trainer::{Sample, Validation};
use patois_score::{Scorer, Scores, Settings, Tokenisation, copy_rate};

use super::rows::now;

/// Of text in this language, with case.
fn bleu_and_chrf(language: &str, hypotheses: &[String], references: &[String]) -> Scores {
    let settings = Settings { lowercase: false, tokenisation: Tokenisation::of_language(language) };
    Scorer::new(vec![references], settings).score(hypotheses)
}

/// The scores of translations that have references, and of copying.
pub struct Referenced<'a> {
    pub model: Scores,
    pub copy: Scores,
    references: &'a [String],
}

impl<'a> Referenced<'a> {
    pub fn score(to: &str, sources: &[String], translations: &[String], references: &'a [String]) -> Self {
        let [model, copy] = [translations, sources].map(|output| bleu_and_chrf(to, output, references));
        Self { model, copy, references }
    }
}

/// Knows the languages that it marks by samples of their text.
pub struct Marker {
    languages: Vec<String>,
    identifier: Identifier,
}

impl Marker {
    pub fn new(languages: Vec<String>, samples: &[Vec<String>]) -> Self {
        Self { languages, identifier: Identifier::train(samples) }
    }

    fn language_of(&self, line: &str) -> Option<&str> {
        self.identifier.identify(line).map(|at| self.languages[at].as_str())
    }

    /// All but the round trip and the criterion.
    pub fn mark(
        &self,
        [from, to]: [&str; 2],
        sources: &[String],
        translations: &[String],
        scored: Option<&Referenced>,
    ) -> Validation {
        let wrong = translations.iter().filter(|line| self.language_of(line).is_some_and(|found| found != to)).count();
        let sample =
            |at: usize| Sample::new(&sources[at], &translations[at], scored.map(|it| it.references[at].as_str()));
        Validation {
            time: now(),
            from: from.into(),
            to: to.into(),
            bleu: scored.map(|it| it.model.bleu),
            chrf: scored.map(|it| it.model.chrf),
            bleu_interval: scored.map(|it| it.model.bleu_interval),
            chrf_interval: scored.map(|it| it.model.chrf_interval),
            copy_bleu: scored.map(|it| it.copy.bleu),
            copy_chrf: scored.map(|it| it.copy.chrf),
            copy_rate: copy_rate(sources, translations),
            wrong_language_rate: Some(wrong as f64 / sources.len().max(1) as f64),
            samples: (0..sources.len()).step_by(sources.len().div_ceil(Sample::MOST).max(1)).map(sample).collect(),
            ..Validation::default()
        }
    }

    /// The BLEU of all that `returned`, which copying twice makes perfect; and the criterion, which is the BLEU of the
    /// sentences that were really translated on the way, times their share.
    pub fn round_trip(
        &self,
        [from, to]: [&str; 2],
        sources: &[String],
        middle: &[String],
        returned: &[String],
    ) -> [f64; 2] {
        let is_translated = |&at: &usize| {
            let is_copy = copy_rate(slice::from_ref(&sources[at]), slice::from_ref(&middle[at])) > 0.0;
            !is_copy && self.language_of(&middle[at]) == Some(to)
        };
        let counted = Vec::from_iter((0..sources.len()).filter(is_translated));
        let of_counted = |lines: &[String]| Vec::from_iter(counted.iter().map(|&at| lines[at].clone()));
        let share = counted.len() as f64 / sources.len().max(1) as f64;
        let bleu = |returned: &[String], sources: &[String]| {
            if sources.is_empty() { 0.0 } else { bleu_and_chrf(from, returned, sources).bleu }
        };
        [bleu(returned, sources), share * bleu(&of_counted(returned), &of_counted(sources))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIRECTION: [&str; 2] = ["dia", "std"];

    /// The marker, and lines of the dialect with their translations.
    fn demo() -> (Marker, Vec<String>, Vec<String>) {
        let folder = tempfile::tempdir().unwrap();
        patois_corpus::demo::write(folder.path(), 400, 1).unwrap();
        let lines =
            |name| Vec::from_iter(std::fs::read_to_string(folder.path().join(name)).unwrap().lines().map(String::from));
        let marker = Marker::new(DIRECTION.map(String::from).into(), &[lines("mono.dia"), lines("mono.std")]);
        (marker, lines("valid.dia"), lines("valid.std"))
    }

    fn changed(lines: &[String], change: impl Fn(usize, &str) -> String) -> Vec<String> {
        lines.iter().enumerate().map(|(at, line)| change(at, line)).collect()
    }

    #[test]
    fn a_copier_has_a_perfect_round_trip_and_loses_to_a_poor_translator() {
        let (marker, sources, references) = demo();
        let criterion =
            |middle: &[String], returned: &[String]| marker.round_trip(DIRECTION, &sources, middle, returned)[1];
        assert!(criterion(&references, &sources) > 90.0);
        let garbled = changed(&sources, |_, line| format!("so {}", line.replacen(' ', " so ", 2)));
        let poor = criterion(&references, &garbled);
        assert!((10.0..70.0).contains(&poor), "{poor}");

        assert_eq!(marker.round_trip(DIRECTION, &sources, &sources, &sources), [100.0, 0.0]);
        let disguises: [fn(usize, &str) -> String; 3] =
            [|_, line| format!("{line} !"), |_, line| line.to_uppercase(), |at, _| format!("{at}")];
        for disguise in disguises {
            let sly = criterion(&changed(&sources, disguise), &sources);
            assert!(sly < 3.0, "{sly}");
        }
        let half =
            criterion(&changed(&sources, |at, line| if at % 2 == 0 { line } else { &references[at] }.into()), &sources);
        assert!((40.0..=52.0).contains(&half), "{half}");
        // Always the target language, and nothing of the source.
        let constant = |lines: &[String]| changed(lines, |_, _| lines[0].clone());
        assert!(criterion(&constant(&references), &constant(&sources)) < poor / 2.0);
    }

    #[test]
    fn copies_and_the_wrong_language_each_raise_the_alarm() {
        let (marker, sources, references) = demo();
        let alarm =
            |translations: &[String]| Validation::alarm(&[marker.mark(DIRECTION, &sources, translations, None)]);
        assert_eq!(alarm(&references), "");
        assert_eq!(alarm(&sources), "from dia to std, 100% of the translations are copies of their source");
        let other_sentences = Vec::from_iter(sources.iter().rev().cloned());
        assert!(alarm(&other_sentences).ends_with("are in the wrong language"));
    }
}
