//! Reads sentences from CoNLL-U, from a word and its tag on each line, or from text.

use anyhow::{Context, Result, bail, ensure};
use patois_corpus::{Source, is_blank, read_lines};

use crate::sentence::is_universal;
pub use crate::sentence::{NONE, Sentence, Word};
use crate::{extension, name};

/// More is a file without its sentence breaks.
pub const MAX_WORDS: usize = 10_000;
/// The layout is told from so many lines that are neither blank nor comments.
const TELLING_LINES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Conllu,
    /// A word, its tag and perhaps its lemma on each line, and a blank line after each sentence.
    Columns,
    /// A sentence a line.
    Text,
    /// A sentence a line, with spaces between all its words and signs.
    Tokens,
}

/// Every sentence of a file of CoNLL-U or of columns.
pub fn read(source: impl Into<Source>) -> Result<Vec<Sentence>> {
    let reader = Reader::open(&source.into(), None)?;
    ensure!(
        reader.layout != Layout::Text || reader.is_empty,
        "{}, line {}: there are no tabs between columns: give CoNLL-U, or a word, a tab and its tag on each line",
        reader.name,
        reader.first_content
    );
    reader.collect()
}

pub struct Reader {
    name: String,
    lines: Box<dyn Iterator<Item = Result<String>> + Send>,
    /// Of the line last read.
    number: usize,
    first_content: usize,
    is_empty: bool,
    layout: Layout,
    /// Whether the tags of [`Layout::Columns`] are UPOS, as the first sentences tell.
    universal: bool,
}

impl Reader {
    /// Without a layout, the file's name and first lines decide it.
    pub fn open(source: &Source, layout: Option<Layout>) -> Result<Self> {
        let (path, mut rest) = (&source.path, read_lines(source.clone().whole_lines())?);
        let start: Vec<String> = rest.by_ref().take(1000).collect::<Result<_>>()?;
        let is_content = |line: &String| !is_blank(line) && !is_comment(line);
        let content = || start.iter().filter(|line| is_content(line));
        let layout = layout.unwrap_or_else(|| {
            let first = || content().take(TELLING_LINES);
            let has_id = start.iter().any(|line| line.starts_with("# sent_id") || line.starts_with("# text ="));
            if extension(path) == "conllu" || has_id || first().any(|line| looks_like_conllu(line)) {
                Layout::Conllu
            } else if 2 * first().filter(|line| line.trim().contains('\t')).count() > first().count() {
                Layout::Columns
            } else {
                Layout::Text
            }
        });
        let holds_upos = |column: usize| {
            let is_upos = |line: &&String| line.split('\t').nth(column).is_some_and(|tag| is_universal(tag.trim()));
            10 * content().filter(is_upos).count() > 7 * content().count()
        };
        let is_swapped = layout == Layout::Columns && holds_upos(0);
        ensure!(!is_swapped, "{} has tags in its first column: put the word first, and then its tag", name(path));
        Ok(Self {
            name: name(path),
            number: 0,
            first_content: start.iter().position(is_content).unwrap_or(0) + 1,
            is_empty: start.iter().all(|line| is_blank(line)),
            layout,
            universal: holds_upos(1),
            lines: Box::new(start.into_iter().map(Ok).chain(rest)),
        })
    }

    pub(crate) fn holds_tags(&self) -> bool {
        self.layout == Layout::Conllu || (self.layout == Layout::Columns && self.universal)
    }

    /// Instead of sentences.
    pub(crate) fn into_lines(self) -> impl Iterator<Item = Result<String>> {
        self.lines
    }

    fn sentence(&mut self) -> Result<Option<Sentence>> {
        let mut sentence = Sentence::default();
        while let Some(line) = self.lines.next().transpose()? {
            self.number += 1;
            let ended =
                self.add(&line, &mut sentence).with_context(|| format!("{}, line {}", self.name, self.number))?;
            if ended && !sentence.words.is_empty() {
                break;
            }
        }
        Ok((sentence != Sentence::default()).then_some(sentence))
    }

    /// Gives whether the line ends the sentence.
    fn add(&self, line: &str, sentence: &mut Sentence) -> Result<bool> {
        if is_blank(line) {
            return Ok(true);
        }
        match self.layout {
            Layout::Conllu => add_conllu(line, sentence)?,
            Layout::Columns if is_comment(line) && sentence.words.is_empty() => sentence.comments.push(line.into()),
            Layout::Columns => sentence.words.push(word_of_columns(line, self.universal)?),
            Layout::Text => *sentence = Sentence::tokenize(line),
            Layout::Tokens => *sentence = Sentence::from_forms(line.split_whitespace()),
        }
        ensure!(
            sentence.words.len() <= MAX_WORDS,
            "the sentence has more than {MAX_WORDS} words: mark where each sentence ends"
        );
        let is_whole = matches!(self.layout, Layout::Text | Layout::Tokens);
        if is_whole {
            sentence.comments = vec![format!("# sent_id = {}", self.number), format!("# text = {}", sentence.text())];
        }
        Ok(is_whole)
    }
}

impl Iterator for Reader {
    type Item = Result<Sentence>;

    fn next(&mut self) -> Option<Self::Item> {
        self.sentence().transpose()
    }
}

/// Among columns, a word may begin with `#` too.
fn is_comment(line: &str) -> bool {
    line.starts_with('#') && !line.trim_end().contains('\t')
}

fn looks_like_conllu(line: &str) -> bool {
    let spaced = line.split_whitespace().count() == 10 && line.split_whitespace().any(|field| field == NONE);
    line.starts_with('1') && (spaced || line.trim_end().split('\t').count() > 3)
}

fn add_conllu(line: &str, sentence: &mut Sentence) -> Result<()> {
    let before = sentence.words.len();
    if line.starts_with('#') {
        ensure!(before == 0, "a comment stands among the words of a sentence: put a blank line before it");
        sentence.comments.push(line.into());
        return Ok(());
    }
    let mut fields = Vec::from_iter(line.split('\t').map(|field| field.trim_matches(' ')));
    while fields.len() > 10 && fields.last() == Some(&"") {
        fields.pop();
    }
    ensure!(
        fields.len() == 10,
        "CoNLL-U has 10 columns with tabs between them, and this line has {}: write _ for a missing value",
        fields.len()
    );
    let number = |digits: &str| digits.parse::<usize>().ok();
    let id = fields[0];
    let (first, last) = id.split_once(['-', '.']).unwrap_or((id, id));
    let (Some(first), Some(_)) = (number(first), number(last)) else {
        bail!("{id:?} is not an ID: the first column holds a number such as 3, 3-4 or 3.1");
    };
    ensure!(
        first == if id.contains('.') { before } else { before + 1 },
        "the ID {id} follows word {before}: number the words from 1, and put a blank line between sentences"
    );
    if id.contains(['-', '.']) {
        sentence.other_lines.push((before, fields.join("\t")));
        return Ok(());
    }
    ensure!(!fields[1].is_empty(), "the second column is empty: it holds the word");
    let value = |column: usize| if fields[column].is_empty() { NONE } else { fields[column] };
    sentence.words.push(Word {
        form: value(1).into(),
        lemma: value(2).into(),
        upos: value(3).into(),
        xpos: value(4).into(),
        feats: value(5).into(),
        syntax: [value(6), value(7), value(8)].join("\t"),
        misc: value(9).into(),
    });
    Ok(())
}

fn word_of_columns(line: &str, universal: bool) -> Result<Word> {
    let fields = Vec::from_iter(line.trim_end().split('\t').map(str::trim));
    ensure!(fields.len() <= 3, "there are {} columns: give a word, its tag and perhaps its lemma", fields.len());
    ensure!(!fields[0].is_empty(), "the first column is empty: it holds the word");
    ensure!(fields.len() > 1 || !line.trim().contains(' '), "there is no tab between the word and its tag");
    let value = |column: usize| *fields.get(column).filter(|field| !field.is_empty()).unwrap_or(&NONE);
    ensure!(!value(1).contains(' '), "the tag {:?} holds a space: give a word and its tag on each line", value(1));
    ensure!(!is_universal(value(1).trim_matches('"')) || is_universal(value(1)), "the tag is quoted: save it unquoted");
    let mut word = Word::new(fields[0]);
    *(if universal { &mut word.upos } else { &mut word.xpos }) = value(1).into();
    word.lemma = value(2).into();
    Ok(word)
}
