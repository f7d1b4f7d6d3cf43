use std::sync::LazyLock;

use patois_lexicon::Direction::{Backward, Forward};
use patois_lexicon::Lexicon;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const WORDS: usize = 300;

/// A made-up language: words of falling frequency, each with a few favourite successors.
struct Grammar {
    words: Vec<String>,
    successors: Vec<Vec<usize>>,
}

fn zipf(random: &mut ChaCha8Rng) -> usize {
    (WORDS as f64).powf(random.random()) as usize - 1
}

fn coin_word(random: &mut ChaCha8Rng) -> String {
    let syllable = |_| [&b"ptkgmnlrs"[..], b"aeiou"].map(|letters| *letters.choose(random).unwrap() as char);
    (0..3).flat_map(syllable).collect()
}

impl Grammar {
    fn new() -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let words = (0..WORDS).map(|_| coin_word(&mut random)).collect();
        let successors = (0..WORDS).map(|_| (0..6).map(|_| zipf(&mut random)).collect()).collect();
        Self { words, successors }
    }

    fn text(&self, lines: usize, seed: u64, spell: impl Fn(&str) -> String) -> Vec<String> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let line = |_| {
            let mut word = zipf(&mut random);
            let next = |_| {
                let favourite = *self.successors[word].choose(&mut random).unwrap();
                word = if random.random_bool(0.8) { favourite } else { zipf(&mut random) };
                spell(&self.words[word])
            };
            (0..9).map(next).collect::<Vec<_>>().join(" ") + "."
        };
        (0..lines).map(line).collect()
    }

    fn induce(&self, lines: usize, spell: impl Fn(&str) -> String) -> Lexicon {
        Lexicon::induce(&self.text(lines, 2, str::to_owned), &self.text(lines, 3, spell), 7).unwrap()
    }

    /// The share of words of fresh text that their line's translation has, in the worse direction.
    fn accuracy(&self, lexicon: &Lexicon, spell: impl Fn(&str) -> String) -> f64 {
        let (a, b) = (self.text(100, 4, str::to_owned), self.text(100, 4, spell));
        let right = [(Forward, &a, &b), (Backward, &b, &a)].map(|(direction, source, reference)| {
            let lines = lexicon.translate(direction, source);
            let words = lines
                .iter()
                .zip(reference)
                .flat_map(|(line, real)| real.split([' ', '.']).take(9).map(move |word| (line, word)));
            words.filter(|(line, word)| line.contains(word)).count()
        });
        right[0].min(right[1]) as f64 / 900.0
    }
}

/// Two sound changes, one of which depends on the next letter.
fn dialect(word: &str) -> String {
    word.replace('g', "h").replace("ti", "tši")
}

static GRAMMAR: LazyLock<Grammar> = LazyLock::new(Grammar::new);
static DIALECT: LazyLock<Lexicon> = LazyLock::new(|| GRAMMAR.induce(1500, dialect));

fn translate(lexicon: &Lexicon, line: &str) -> String {
    lexicon.translate(Forward, &[line.into()]).remove(0)
}

fn bytes(lexicon: &Lexicon) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    lexicon.save(file.path()).unwrap();
    std::fs::read(file.path()).unwrap()
}

#[test]
fn recovers_a_sound_change() {
    let accuracy = GRAMMAR.accuracy(&DIALECT, dialect);
    assert!(accuracy > 0.97, "{accuracy}");
    assert!(DIALECT.closeness() > 0.8);
    assert!(DIALECT.entries(Forward).take(50).all(|(word, translation)| dialect(word) == translation));
}

#[test]
fn rewrites_words_that_neither_sample_has() {
    assert_eq!(translate(&DIALECT, "gatigotamu"), "hatšihotamu");
}

#[test]
fn crosses_scripts() {
    let letter = |latin| "пткгмнлрсаеиоу".chars().nth("ptkgmnlrsaeiou".find(latin).unwrap()).unwrap();
    let cyrillic = |word: &str| word.chars().map(letter).collect();
    let lexicon = GRAMMAR.induce(500, cyrillic);
    assert!(GRAMMAR.accuracy(&lexicon, cyrillic) > 0.97);
    assert_eq!(translate(&lexicon, "Gatigotamu"), "Гатиготаму");
}

#[test]
fn deciphers_a_language_that_shares_a_quarter_of_its_words() {
    let disguise = |word: &str| match word.bytes().map(u64::from).fold(0, |seed, byte| seed * 31 + byte) {
        seed if seed % 4 == 0 => word.to_owned(),
        seed => coin_word(&mut ChaCha8Rng::seed_from_u64(seed)),
    };
    let lexicon = GRAMMAR.induce(3000, disguise);
    let accuracy = GRAMMAR.accuracy(&lexicon, disguise);
    // Many words occur only a few times, in no telling company.
    assert!(accuracy > 0.7, "{accuracy}");
    assert!(lexicon.closeness() < 0.6);
}

#[test]
fn case_punctuation_spacing_and_numbers_survive() {
    let word = GRAMMAR.words.iter().find(|word| word.starts_with('g')).unwrap();
    let line = |word: &str| {
        let (upper, title) = (word.to_uppercase(), word[..1].to_uppercase() + &word[1..]);
        format!("  „{title},  {word}\t({upper}) 3,5 g7 %g {title}!“ Zyx me@gogo.org 😀 ")
    };
    assert_eq!(translate(&DIALECT, &line(word)), line(&dialect(word)));
    assert_eq!(DIALECT.translate(Backward, &["".into(), " ".into()]), ["", " "]);
}

#[test]
fn the_thread_count_changes_no_bit() {
    let induce = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| bytes(&GRAMMAR.induce(300, |word| word.chars().rev().collect())))
    };
    assert!(induce(1) == induce(3));
}

#[test]
fn a_saved_lexicon_translates_alike() {
    let file = tempfile::NamedTempFile::new().unwrap();
    DIALECT.save(file.path()).unwrap();
    let loaded = Lexicon::load(file.path()).unwrap();
    let text = GRAMMAR.text(50, 5, |word| format!("{word} {word}gi"));
    assert_eq!(loaded.translate(Forward, &text), DIALECT.translate(Forward, &text));
    assert!(loaded.entries(Backward).eq(DIALECT.entries(Backward)));
}

#[test]
fn other_files_are_refused_by_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut flipped = bytes(&DIALECT);
    flipped[100] ^= 1;
    patois_corpus::SealedFormat { name: "lexicon", version: 99 }.save(file.path(), &()).unwrap();
    let later = std::fs::read(file.path()).unwrap();
    for (content, reason) in [(&b"hello"[..], "not a Patois lexicon"), (&later, "version 99"), (&flipped, "damaged")] {
        std::fs::write(file.path(), content).unwrap();
        let error = Lexicon::load(file.path()).err().unwrap().to_string();
        assert!(error.contains(reason) && error.contains(file.path().to_str().unwrap()), "{error}");
    }
}

#[test]
fn tiny_and_odd_samples_give_a_line_for_a_line() {
    let long = "x".repeat(500);
    let odd = ["a", "a a a a", "... 12 !", "İß ǅ l'ŉ 'x' a-b- \0 \u{301}e", "你好 世界。你好", long.as_str()];
    let lines = odd.map(String::from);
    for (a, b) in (0..odd.len()).flat_map(|a| (a..odd.len()).map(move |b| (a, b))) {
        let lexicon = Lexicon::induce(&lines[a..=a], &lines[b..=b], 0).unwrap();
        assert!((0.0..=1.0).contains(&lexicon.closeness()));
        for direction in [Forward, Backward] {
            let translations = lexicon.translate(direction, &lines);
            assert_eq!(translations.iter().filter(|line| !line.is_empty()).count(), lines.len());
            assert_eq!(translations[2], lines[2]);
        }
    }
}

#[test]
fn a_sample_without_text_is_refused() {
    let error = Lexicon::induce(&["a".into()], &[" ".into()], 0).err().unwrap();
    assert!(error.to_string().contains("second language has no text"));
}
