//! From raw text to token shards: reading, cleaning, subwords and storage.

mod atomic;
mod blocks;
mod bpe;
mod clean;
mod damaged;
pub mod demo;
mod duplicates;
mod inspect;
mod known_files;
mod mapped;
mod merges;
pub mod noise;
mod read;
pub mod sampler;
mod shards;
mod short_words;
mod side;
mod split;
mod text;
mod text_shards;
mod tokenizer;
mod word_cache;

pub use atomic::write_atomically;
pub use bpe::MIN_VOCABULARY;
pub use clean::{Cleaned, Rules, clean};
pub use damaged::Damaged;
pub use inspect::{FileFacts, check_aligned, inspect};
pub use known_files::inspect_once;
pub use mapped::{Mmap, map_file};
pub use read::{MAX_LINE_BYTES, open_bytes, read_lines};
pub use shards::{Encoded, Shards, encode_shard, write_shard};
pub use text::{characters, is_blank};
pub use text_shards::{Rows, sample, text_shard, text_shard_files};
pub use tokenizer::{EOS, FIRST_WORD, MASK, PAD, Tokenizer};
