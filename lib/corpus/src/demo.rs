//! A small made-up language and a dialect of it, for the demo and for tests.
//!
//! Each word keeps its own company (a verb has its favourite subjects and objects, a noun its adjectives), so that
//! word vectors can tell words apart, as they can in a real language.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MAX_SENTENCES: usize = 1_000_000;
const VARIETIES: [&str; 2] = ["std", "dia"];

/// A text in the standard language and in the dialect.
type Both = [String; 2];
/// The endings of a word's forms, each in both varieties.
type Endings = &'static [[&'static str; 2]];

const BARE: Endings = &[["", ""]];
/// By gender, then number.
const NOUN: [Endings; 2] = [&[["", ""], ["i", "ar"]], &[["a", "a"], ["e", "ur"]]];
/// Agrees in gender.
const ADJECTIVE: Endings = &[["ny", "ny"], ["na", "nä"]];
/// Agrees in number.
const VERB: Endings = &[["et", "e"], ["um", "um"]];
/// Masculine, feminine, plural.
const DETERMINER: Endings = &[["", ""], ["a", "a"], ["i", "ar"]];
const SOUND_CHANGES: [(&str, &str); 6] = [("ki", "či"), ("ke", "če"), ("g", "h"), ("o", "å"), ("st", "št"), ("v", "w")];

/// Writes `mono`, `train`, `valid` and `test`, each as `.std` and `.dia`. No sentence is used twice, and only the
/// `mono` files do not translate each other. A file that is there already with other text is refused.
pub fn write(folder: &Path, sentences: usize, seed: u64) -> Result<()> {
    ensure!((1..=MAX_SENTENCES).contains(&sentences), "give from 1 to {MAX_SENTENCES} sentences, not {sentences}");
    let files = generate(sentences, seed);
    for (name, text) in &files {
        let path = folder.join(name);
        let free = !path.exists() || fs::read(&path).is_ok_and(|found| found == text.as_bytes());
        ensure!(free, "{} holds other text; remove it, or choose another folder", path.display());
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    files.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    })
}

fn generate(sentences: usize, seed: u64) -> Vec<(String, String)> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let language = Language::new(&mut random);
    let mut seen = HashSet::new();
    let mut fresh = std::iter::repeat_with(|| language.sentence(&mut random))
        .filter(|[standard, _]| (4..=12).contains(&standard.split(' ').count()) && seen.insert(standard.clone()));
    let mut files = Vec::new();
    for (name, count, sides) in [
        ("mono", sentences, 0..1),
        ("mono", sentences, 1..2),
        ("train", sentences, 0..2),
        ("valid", (sentences / 30).clamp(10, 200), 0..2),
        ("test", (sentences / 12).clamp(20, 500), 0..2),
    ] {
        let lines: Vec<Both> = fresh.by_ref().take(count).collect();
        for side in sides {
            let text = lines.iter().flat_map(|line| [&line[side], "\n"]).collect();
            files.push((format!("{name}.{}", VARIETIES[side]), text));
        }
    }
    files
}

/// A word's forms.
type Word = Vec<Both>;

struct Noun {
    forms: Word,
    gender: usize,
    adjectives: Vec<Word>,
    determiners: Vec<Word>,
}

/// Its nouns are indices into the language's.
struct Verb {
    forms: Word,
    subjects: Vec<usize>,
    objects: Vec<usize>,
    places: Vec<usize>,
    preposition: Word,
    adverbs: Vec<Word>,
}

struct Language {
    nouns: Vec<Noun>,
    verbs: Vec<Verb>,
    names: Vec<Word>,
    /// Singular, then plural.
    pronouns: Vec<Word>,
    conjunctions: Vec<Word>,
    negation: Both,
    question: Both,
}

impl Language {
    fn new(random: &mut ChaCha8Rng) -> Self {
        let mut mint = Mint { random, taken: HashSet::new() };
        let determiners = mint.words(3, 1, DETERMINER, 1);
        let prepositions = mint.words(6, 1, BARE, 2);
        let pronouns = mint.words(2, 1, BARE, 1);
        let conjunctions = mint.words(3, 1, BARE, 1);
        let (negation, question) = (mint.word(1, BARE, true).remove(0), mint.word(1, BARE, false).remove(0));
        let adjectives = mint.words(24, 2, ADJECTIVE, 1);
        let adverbs = mint.words(14, 2, BARE, 1);
        let names = mint.words(8, 2, BARE, 0).into_iter().map(|word| vec![word[0].clone().map(capitalised)]).collect();
        let nouns: Vec<_> = (0..78)
            .map(|index| Noun {
                forms: mint.word(2, NOUN[index % 2], index % 26 == 0),
                gender: index % 2,
                adjectives: some(&adjectives, 3, mint.random),
                determiners: some(&determiners, 2, mint.random),
            })
            .collect();
        let indices = Vec::from_iter(0..nouns.len());
        let (beings, things, places) = (&indices[..26], &indices[26..62], &indices[62..]);
        let verbs = (0..36)
            .map(|index| Verb {
                forms: mint.word(2, VERB, index == 0 || index == 4),
                subjects: some(beings, 5, mint.random),
                objects: match index % 6 {
                    2 => Vec::new(),
                    5 => some(beings, 4, mint.random),
                    _ => some(things, 6, mint.random),
                },
                places: some(places, 3, mint.random),
                preposition: prepositions[index / 2 % prepositions.len()].clone(),
                adverbs: some(&adverbs, 2, mint.random),
            })
            .collect();
        Self { nouns, verbs, names, pronouns, conjunctions, negation, question }
    }

    fn sentence(&self, random: &mut ChaCha8Rng) -> Both {
        let mut line = Line::default();
        let asks = random.random_bool(0.1);
        if asks {
            line.push(&self.question);
        }
        self.clause(&mut line, random);
        if !asks && random.random_bool(0.25) {
            line.punctuate(',');
            line.push(&zipf(&self.conjunctions, random)[0]);
            self.clause(&mut line, random);
        }
        line.punctuate(if asks { '?' } else { '.' });
        line.0.map(|text| capitalised(text.trim_start().to_owned()))
    }

    fn clause(&self, line: &mut Line, random: &mut ChaCha8Rng) {
        let verb = zipf(&self.verbs, random);
        let mut plural = random.random_bool(0.35);
        match random.random_range(0..10) {
            0 => {
                plural = false;
                line.push(&zipf(&self.names, random)[0]);
            }
            1 | 2 => line.push(&self.pronouns[usize::from(plural)][0]),
            _ => self.noun_phrase(&verb.subjects, plural, line, random),
        }
        if random.random_bool(0.12) {
            line.push(&self.negation);
        }
        line.push(&verb.forms[usize::from(plural)]);
        if random.random_bool(0.25) {
            line.push(&zipf(&verb.adverbs, random)[0]);
        }
        if !verb.objects.is_empty() {
            self.noun_phrase(&verb.objects, random.random_bool(0.35), line, random);
        }
        if random.random_bool(if verb.objects.is_empty() { 0.8 } else { 0.35 }) {
            line.push(&verb.preposition[0]);
            self.noun_phrase(&verb.places, random.random_bool(0.25), line, random);
        }
    }

    fn noun_phrase(&self, choices: &[usize], plural: bool, line: &mut Line, random: &mut ChaCha8Rng) {
        let noun = &self.nouns[*zipf(choices, random)];
        if random.random_bool(0.6) {
            line.push(&zipf(&noun.determiners, random)[if plural { 2 } else { noun.gender }]);
        }
        let [standard, dialect] = &noun.forms[usize::from(plural)];
        if random.random_bool(0.22) {
            // The one difference of word order: the dialect puts an adjective after its noun.
            let [before, after] = &zipf(&noun.adjectives, random)[noun.gender];
            line.push(&[format!("{before} {standard}"), format!("{dialect} {after}")]);
        } else {
            line.push(&noun.forms[usize::from(plural)]);
        }
    }
}

#[derive(Default)]
struct Line(Both);

impl Line {
    fn push(&mut self, word: &Both) {
        self.0.iter_mut().zip(word).for_each(|(text, word)| text.extend([" ", word]));
    }

    fn punctuate(&mut self, mark: char) {
        self.0.iter_mut().for_each(|text| text.push(mark));
    }
}

/// Coins words, so that no spelling has two meanings, even across the varieties.
struct Mint<'a> {
    random: &'a mut ChaCha8Rng,
    taken: HashSet<String>,
}

impl Mint<'_> {
    /// The dialect has unrelated words for the first `replaced`.
    fn words(&mut self, count: usize, syllables: usize, endings: Endings, replaced: usize) -> Vec<Word> {
        (0..count).map(|index| self.word(syllables, endings, index < replaced)).collect()
    }

    fn word(&mut self, syllables: usize, endings: Endings, replaced: bool) -> Word {
        loop {
            let standard = self.stem(syllables);
            let origin = if replaced { self.stem(syllables) } else { standard.clone() };
            let dialect = SOUND_CHANGES.iter().fold(origin, |stem, (from, to)| stem.replace(from, to));
            let forms: Word =
                endings.iter().map(|[a, b]| [format!("{standard}{a}"), format!("{dialect}{b}")]).collect();
            if !forms.iter().flatten().any(|form| self.taken.contains(form)) {
                self.taken.extend(forms.iter().flatten().cloned());
                return forms;
            }
        }
    }

    fn stem(&mut self, syllables: usize) -> String {
        const ONSETS: &[&str] = &["b", "d", "g", "k", "k", "l", "m", "n", "p", "r", "s", "t", "v", "st", "gr", "pl"];
        const VOWELS: &[&str] = &["a", "e", "i", "o", "o", "u"];
        const CODAS: &[&str] = &["d", "g", "k", "l", "m", "n", "r", "s", "v"];
        let sounds = [ONSETS, VOWELS].into_iter().cycle().take(2 * syllables).chain([CODAS]);
        sounds.filter_map(|choices| choices.choose(self.random).copied()).collect()
    }
}

/// Zipf-Mandelbrot: the earlier, the likelier.
fn zipf<'a, T>(ranked: &'a [T], random: &mut ChaCha8Rng) -> &'a T {
    let weights = (0..ranked.len()).map(|rank| 1.0 / (rank as f64 + 2.0));
    &ranked[random.sample(rand::distr::weighted::WeightedIndex::new(weights).expect("no word class is empty"))]
}

fn some<T: Clone>(all: &[T], count: usize, random: &mut ChaCha8Rng) -> Vec<T> {
    all.to_vec().partial_shuffle(random, count).0.to_vec()
}

fn capitalised(text: String) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_decides_the_text_and_no_line_is_used_twice() {
        let files = generate(500, 3);
        assert_eq!(files, generate(500, 3));
        assert_ne!(files, generate(500, 4));
        for variety in VARIETIES {
            let texts = files.iter().filter(|(name, _)| name.ends_with(variety));
            let lines: Vec<_> = texts.flat_map(|(_, text)| text.lines()).collect();
            assert_eq!(lines.len(), 500 + 500 + 16 + 41);
            assert_eq!(HashSet::<_>::from_iter(&lines).len(), lines.len());
        }
    }

    #[test]
    fn other_text_is_never_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), 50, 1).unwrap();
        write(folder.path(), 50, 1).unwrap();
        let before = fs::read(folder.path().join("mono.std")).unwrap();
        assert!(write(folder.path(), 50, 2).unwrap_err().to_string().contains("mono.std"));
        assert_eq!(fs::read(folder.path().join("mono.std")).unwrap(), before);
    }
}
