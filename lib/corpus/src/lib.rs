//! From raw text to token shards: reading, cleaning, subwords and storage.

mod atomic;
mod bpe;
mod clean;
pub mod demo;
mod duplicates;
mod inspect;
pub mod noise;
mod read;
pub mod sampler;
mod shards;
mod split;
mod text;
mod text_shards;
mod tokenizer;

pub use atomic::write_atomically;
pub use bpe::MIN_VOCABULARY;
pub use clean::{Cleaned, Rules, clean};
pub use inspect::{FileFacts, check_aligned, inspect};
pub use read::{MAX_LINE_BYTES, read_lines};
pub use shards::{Encoded, Shards, encode_shard, write_shard};
pub use text::is_blank;
pub use text_shards::{sample, text_shard};
pub use tokenizer::{EOS, FIRST_WORD, MASK, PAD, Tokenizer};
