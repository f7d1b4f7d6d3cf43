//! Applies a tokenizer's merges to many short words at once, with the result of the `tokenizers` library.
//!
//! Within a word each merge waits for the last, and no branch can be foreseen. So the words take turns, a merge each,
//! and a turn has no branch: the processor then works on several words at a time.

use std::cmp::Reverse;
use std::hint::select_unpredictable;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{FIRST_WORD, PAD};

/// The most symbols in a short word, with the space before it and an end mark after it.
const WIDTH: usize = 32;
const ID_BITS: u32 = 19;
/// Above every id.
const NO_MERGE: u32 = (1 << ID_BITS) - 1;

/// What each pair of ids merges into. It is a perfect hash table: a bucket's pilot sends its pairs to free entries.
struct Pairs {
    pilots: Vec<u32>,
    /// The pair, then the id.
    entries: Vec<u64>,
}

impl Pairs {
    fn new(merges: &[[u32; 3]]) -> Self {
        let size = (merges.len() * 5 / 4 + 8).next_power_of_two();
        let mut pairs = Self { pilots: vec![0; size / 4], entries: vec![u64::MAX; size] };
        let mut buckets = vec![Vec::new(); pairs.pilots.len()];
        for &[left, right, id] in merges {
            buckets[pairs.bucket(Self::key(left, right))].push((Self::key(left, right), id));
        }
        buckets.sort_by_key(|bucket| Reverse(bucket.len()));
        for bucket in buckets {
            let mut placed = 0;
            while let Some(&(key, id)) = bucket.get(placed) {
                let entry = pairs.entry(key);
                if pairs.entries[entry] == u64::MAX {
                    pairs.entries[entry] = key << ID_BITS | u64::from(id);
                    placed += 1;
                    continue;
                }
                for &(key, _) in &bucket[..std::mem::take(&mut placed)] {
                    let entry = pairs.entry(key);
                    pairs.entries[entry] = u64::MAX;
                }
                let pilot = pairs.bucket(key);
                pairs.pilots[pilot] = pairs.pilots[pilot].wrapping_add(0x9E37_79B9);
            }
        }
        pairs
    }

    fn key(left: u32, right: u32) -> u64 {
        u64::from(left) << ID_BITS | u64::from(right)
    }

    fn hash(key: u64) -> u64 {
        key.wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }

    fn bucket(&self, key: u64) -> usize {
        (Self::hash(key) >> 40) as usize & (self.pilots.len() - 1)
    }

    fn entry(&self, key: u64) -> usize {
        (Self::hash(Self::hash(key) ^ u64::from(self.pilots[self.bucket(key)])) >> 40) as usize
            & (self.entries.len() - 1)
    }

    /// Orders merges by their ids and then by their places. It is a float, since every processor has vector
    /// instructions for the least of those.
    #[inline(always)]
    fn offer(&self, left: u32, right: u32, place: usize) -> f32 {
        let key = Self::key(left, right);
        let entry = self.entries[self.entry(key)];
        let id = select_unpredictable(entry >> ID_BITS == key, entry as u32 & NO_MERGE, NO_MERGE);
        offer(id, place)
    }
}

fn offer(id: u32, place: usize) -> f32 {
    f32::from_bits(1 << 30 | (id * WIDTH as u32) | place as u32)
}

fn least(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

/// Inlined, this is not made into whole vector instructions.
#[inline(never)]
fn least_lanes(offers: &[f32; WIDTH]) -> [f32; 4] {
    let (rows, _) = offers.as_chunks::<4>();
    rows[1..].iter().fold(rows[0], |a, b| std::array::from_fn(|lane| least(a[lane], b[lane])))
}

/// A symbol stays at the place of its first character.
pub(crate) struct ShortWord {
    symbols: [u32; WIDTH],
    /// For each symbol, the merge with the next.
    offers: [f32; WIDTH],
    /// A bit for each place that has a symbol. The last holds `PAD`, which merges with nothing.
    places: u32,
}

impl ShortWord {
    /// The id and place of the next merge.
    #[inline(always)]
    fn best(&self) -> (u32, usize) {
        let best = least_lanes(&self.offers).into_iter().fold(f32::MAX, least).to_bits();
        ((best / WIDTH as u32) & NO_MERGE, best as usize % WIDTH)
    }

    #[inline(always)]
    fn merge(&mut self, id: u32, place: usize, pairs: &Pairs) {
        let next = |places: u32| (places & (!1 << place)).trailing_zeros() as usize % WIDTH;
        let gone = next(self.places);
        self.places &= !(1 << gone);
        // The end mark also stands before the first symbol.
        let earlier = self.places & !(!0 << place);
        let before = (select_unpredictable(earlier == 0, self.places, earlier) | 1).ilog2() as usize;
        self.symbols[place] = id;
        self.offers[gone] = offer(NO_MERGE, 0);
        self.offers[before] = pairs.offer(self.symbols[before], id, before);
        self.offers[place] = pairs.offer(id, self.symbols[next(self.places)], place);
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = u32> {
        let mut places = self.places;
        (1..places.count_ones()).map(move |_| {
            let place = places.trailing_zeros() as usize % WIDTH;
            places &= places - 1;
            self.symbols[place]
        })
    }
}

pub(crate) struct ShortWords {
    /// The id of each character that has one, or `PAD`.
    characters: Vec<u32>,
    pairs: Pairs,
}

impl ShortWords {
    /// Takes the `model` of a tokenizer.json.
    pub(crate) fn new(model: &Value) -> Result<Self> {
        let foreign = "the tokenizer was not made by Patois: prepare the corpus again";
        let vocabulary = model["vocab"].as_object().filter(|all| all.len() < NO_MERGE as usize).context(foreign)?;
        let id = |token: &str| Some(vocabulary.get(token)?.as_u64()? as u32);
        let mut characters = Vec::new();
        for token in vocabulary.keys() {
            if let Ok(character) = token.parse::<char>() {
                characters.resize(characters.len().max(character as usize + 1), PAD);
                characters[character as usize] = id(token).context(foreign)?;
            }
        }
        let merge = |parts: &Value| {
            let (left, right) = (parts[0].as_str()?, parts[1].as_str()?);
            Some([id(left)?, id(right)?, id(&[left, right].concat())?])
        };
        let merges: Vec<_> =
            model["merges"].as_array().and_then(|all| all.iter().map(merge).collect()).context(foreign)?;
        ensure!(merges.is_sorted_by(|earlier, later| earlier[2] < later[2]), foreign);
        Ok(Self { characters, pairs: Pairs::new(&merges) })
    }

    /// Adds the word as its characters, with a space before them, unless it is too long.
    pub(crate) fn push(&self, text: &str, words: &mut Vec<ShortWord>) -> bool {
        let word = words.push_mut(ShortWord { symbols: [PAD; WIDTH], offers: [offer(NO_MERGE, 0); WIDTH], places: 0 });
        let mut length = 0;
        let mut push = |id| {
            word.symbols[length % WIDTH] = id;
            length += 1;
        };
        let mut spell = |character: char| match self.characters.get(character as usize) {
            Some(&id) if id != PAD => push(id),
            _ => character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| push(FIRST_WORD + u32::from(byte))),
        };
        spell(' ');
        text.chars().take(WIDTH).for_each(spell);
        if length >= WIDTH {
            words.pop();
            return false;
        }
        word.places = !(!1 << length);
        for place in 1..length {
            word.offers[place - 1] = self.pairs.offer(word.symbols[place - 1], word.symbols[place], place - 1);
        }
        true
    }

    pub(crate) fn merge(&self, words: &mut [ShortWord]) {
        let mut turns = Vec::from_iter((0..words.len()).map(|word| (word, (0, 0))));
        while !turns.is_empty() {
            let mut kept = 0;
            for at in 0..turns.len() {
                let word = turns[at].0;
                let best = words[word].best();
                turns[kept] = (word, best);
                kept += usize::from(best.0 != NO_MERGE);
            }
            turns.truncate(kept);
            turns.iter().for_each(|&(word, (id, place))| words[word].merge(id, place, &self.pairs));
        }
    }
}
