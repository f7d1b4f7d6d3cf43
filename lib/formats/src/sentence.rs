//! A sentence of analysed words. It prints as CoNLL-U.

use std::fmt;

use unicode_segmentation::UnicodeSegmentation;

/// What a column holds when it has no value.
pub const NONE: &str = "_";
pub(crate) const NO_SPACE: &str = "SpaceAfter=No";
const UNIVERSAL_TAGS: [&str; 17] = [
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ",
    "SYM", "VERB", "X",
];

pub(crate) fn is_universal(tag: &str) -> bool {
    UNIVERSAL_TAGS.contains(&tag)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    pub form: String,
    pub lemma: String,
    pub upos: String,
    pub xpos: String,
    pub feats: String,
    /// HEAD, DEPREL and DEPS, with the tabs between them.
    pub syntax: String,
    pub misc: String,
}

impl Word {
    pub fn new(form: &str) -> Self {
        let none = || NONE.to_string();
        let syntax = "_\t_\t_".into();
        Self { form: form.into(), lemma: none(), upos: none(), xpos: none(), feats: none(), syntax, misc: none() }
    }

    pub(crate) fn remark(&mut self, remark: &str) {
        self.misc = if self.misc == NONE { remark.into() } else { format!("{}|{remark}", self.misc) };
    }

    pub(crate) fn space_after(&self) -> bool {
        !self.misc.split('|').any(|remark| remark == NO_SPACE)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sentence {
    /// Whole lines, each with its `#`.
    pub comments: Vec<String>,
    pub words: Vec<Word>,
    /// The lines of multiword tokens and empty nodes, each with the number of words before it.
    pub other_lines: Vec<(usize, String)>,
}

impl Sentence {
    pub fn from_forms<'a>(forms: impl IntoIterator<Item = &'a str>) -> Self {
        Self { words: forms.into_iter().map(Word::new).collect(), ..Self::default() }
    }

    /// Splits at Unicode's word boundaries, but not at a hyphen within a word or within a run of one sign.
    pub fn tokenize(text: &str) -> Self {
        let mut words: Vec<Word> = Vec::new();
        for run in text.split_whitespace() {
            let pieces = Vec::from_iter(run.split_word_bounds());
            let is_word = |at: usize| pieces.get(at).is_some_and(|piece| piece.contains(char::is_alphanumeric));
            let joins = |at: usize| at > 0 && pieces[at] == "-" && is_word(at - 1) && is_word(at + 1);
            for (at, piece) in pieces.iter().enumerate() {
                match words.last_mut().filter(|_| at > 0) {
                    Some(word) if joins(at) || joins(at - 1) || pieces[at - 1] == *piece => word.form += piece,
                    Some(word) => {
                        word.remark(NO_SPACE);
                        words.push(Word::new(piece));
                    }
                    None => words.push(Word::new(piece)),
                }
            }
        }
        Self { words, ..Self::default() }
    }

    pub fn forms(&self) -> Vec<&str> {
        self.words.iter().map(|word| word.form.as_str()).collect()
    }

    /// The value in the comment `# key = value`.
    pub fn comment(&self, key: &str) -> Option<&str> {
        let mut pairs = self.comments.iter().filter_map(|comment| comment.trim_start_matches('#').split_once('='));
        pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    }

    /// As its comment has it, or else its words with the spaces between them.
    pub fn text(&self) -> String {
        if let Some(text) = self.comment("text") {
            return text.into();
        }
        let pieces = self.words.iter().flat_map(|word| [word.form.as_str(), if word.space_after() { " " } else { "" }]);
        String::from_iter(pieces).trim_end().into()
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.comments.iter().try_for_each(|comment| writeln!(out, "{comment}"))?;
        let mut others = self.other_lines.iter().peekable();
        for (at, Word { form, lemma, upos, xpos, feats, syntax, misc }) in self.words.iter().enumerate() {
            while let Some((_, line)) = others.next_if(|(before, _)| *before <= at) {
                writeln!(out, "{line}")?;
            }
            writeln!(out, "{}\t{form}\t{lemma}\t{upos}\t{xpos}\t{feats}\t{syntax}\t{misc}", at + 1)?;
        }
        others.try_for_each(|(_, line)| writeln!(out, "{line}"))?;
        writeln!(out)
    }
}
