//! Words and their numbers.

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

pub const UNKNOWN: u32 = 0;
pub(crate) const START: u32 = 1;
pub const END: u32 = 2;
/// How ARPA files spell those three.
pub(crate) const MARKERS: [&str; 3] = ["<unk>", "<s>", "</s>"];
/// An ARPA file's sort keys need a spare bit.
const MAX_WORDS: usize = 1 << 31;

/// A word's 64-bit hash and its number, little-endian; or zeros.
pub(crate) type Slot = [u8; 12];

/// Gives each word of a sentence. Its line bounds it, so `<s>` and `</s>` in the text count as space.
#[inline]
pub(crate) fn for_each_word(line: &str, mut take: impl FnMut(&str)) {
    let mut take = |word: &str| {
        if !matches!(word, "" | "<s>" | "</s>") {
            take(word);
        }
    };
    // Every other space is a control character, or starts with one of these four bytes.
    if line.bytes().fold(false, |odd, byte| odd | (byte < b' ') | (byte == 0xC2) | (byte.wrapping_sub(0xE1) < 3)) {
        // KenLM would split a word of an ARPA file at a NUL.
        return line.split(|letter: char| letter.is_whitespace() || letter == '\0').for_each(take);
    }
    let mut start = 0;
    for end in memchr::memchr_iter(b' ', line.as_bytes()).chain([line.len()]) {
        take(&line[start..end]);
        start = end + 1;
    }
}

pub(crate) fn marker(word: &str) -> Option<u32> {
    match word {
        "<unk>" | "<UNK>" => Some(UNKNOWN),
        "<s>" => Some(START),
        "</s>" => Some(END),
        _ => None,
    }
}

fn hash(word: &str) -> u64 {
    xxh3_64(word.as_bytes()).max(1)
}

fn unpack(slot: &Slot) -> (u64, u32) {
    let [hash @ .., a, b, c, d] = *slot;
    (u64::from_le_bytes(hash), u32::from_le_bytes([a, b, c, d]))
}

/// The slot that holds the hash, or else the empty one where it belongs.
fn place(slots: &[Slot], hash: u64) -> usize {
    let mut at = ((u128::from(hash) * slots.len() as u128) >> 64) as usize;
    loop {
        let (held, _) = unpack(&slots[at]);
        if held == hash || held == 0 {
            return at;
        }
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
}

/// The markers are in no slot, so text cannot pass for one.
pub(crate) fn find(slots: &[Slot], word: &str) -> u32 {
    unpack(&slots[place(slots, hash(word))]).1
}

/// Numbers words as they first appear. Its slots are stored as they are.
pub(crate) struct Vocabulary {
    pub(crate) slots: Vec<Slot>,
    len: usize,
    /// The words end to end, and the bounds between them. Only an ARPA file needs these.
    spellings: Option<(String, Vec<usize>)>,
}

impl Vocabulary {
    pub(crate) fn new(spelled: bool) -> Self {
        let spellings = spelled.then(|| (String::new(), vec![0]));
        let mut vocabulary = Self { slots: vec![Slot::default(); 64], len: 0, spellings };
        MARKERS.into_iter().for_each(|marker| vocabulary.append(marker));
        vocabulary
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// What the words take of training's memory: here, in the slots' next size, and in counts and weights later.
    pub(crate) fn training_bytes(&self) -> usize {
        56 * self.len + self.spellings.as_ref().map_or(0, |(text, bounds)| text.len() + size_of_val(&bounds[..]))
    }

    pub(crate) fn add(&mut self, word: &str) -> u32 {
        let hash = hash(word);
        let at = place(&self.slots, hash);
        if let (1.., id) = unpack(&self.slots[at]) {
            return id;
        }
        if let Some(id) = marker(word) {
            return id;
        }
        let id = self.len as u32;
        self.slots[at][..8].copy_from_slice(&hash.to_le_bytes());
        self.slots[at][8..].copy_from_slice(&id.to_le_bytes());
        self.append(word);
        if self.len * 4 > self.slots.len() * 3 {
            self.rebuild(self.len * 2, |_| true);
        }
        id
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        ensure!(self.len <= MAX_WORDS, "a model holds at most {MAX_WORDS} different words");
        Ok(())
    }

    fn append(&mut self, word: &str) {
        self.len += 1;
        if let Some((text, bounds)) = &mut self.spellings {
            text.push_str(word);
            bounds.push(text.len());
        }
    }

    /// Moves the words that are kept into so many slots. The others become unknown.
    pub(crate) fn rebuild(&mut self, slots: usize, keep: impl Fn(u32) -> bool) {
        for slot in std::mem::replace(&mut self.slots, vec![Slot::default(); slots]) {
            let (hash, id) = unpack(&slot);
            if hash != 0 && keep(id) {
                let at = place(&self.slots, hash);
                self.slots[at] = slot;
            }
        }
    }

    pub(crate) fn spelling(&self, id: u32) -> &str {
        let (text, bounds) = self.spellings.as_ref().expect("the vocabulary was made with spellings");
        &text[bounds[id as usize]..bounds[id as usize + 1]]
    }
}
