//! Times the preparation of a generated corpus and prints the peak memory: `measure LINES`.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result};
use patois_corpus::{Rules, Tokenizer, clean, encode_shard, inspect, sample, text_shard, write_atomically};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SYLLABLES: [&str; 16] =
    ["a", "ka", "ło", "mě", "tu", "ši", "re", "no", "pra", "vo", "di", "sen", "ju", "bo", "li", "ch"];

fn main() -> Result<()> {
    let lines: u64 = std::env::args().nth(1).context("usage: measure LINES")?.parse()?;
    let folder = tempfile::tempdir()?;
    let (text, out) = (folder.path().join("text"), folder.path().join("out"));
    let mut random = ChaCha8Rng::seed_from_u64(1);
    write_atomically(&text, |file| (0..lines).try_for_each(|_| Ok(file.write_all(sentence(&mut random).as_bytes())?)))?;
    let megabytes = fs::metadata(&text)?.len() as f64 / 1e6;
    println!("{lines} lines, {megabytes:.0} MB");

    let mut start = Instant::now();
    let mut report = |phase: &str| -> Result<()> {
        let seconds = start.elapsed().as_secs_f64();
        let status = fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak memory")?.trim();
        println!("{phase:8} {seconds:6.2} s {:5.0} MB/s, peak so far {peak}", megabytes / seconds);
        start = Instant::now();
        Ok(())
    };
    inspect(&text)?;
    report("inspect")?;
    let cleaned = clean(&[vec![text]], &Rules { max_words: 150, shard_lines: 100_000 }, &out)?;
    report("clean")?;
    let tokenizer = Tokenizer::train(&sample(&out, 0, 100_000)?, 8000)?;
    report("train")?;
    for shard in 0..cleaned.shards {
        encode_shard(text_shard(&out, shard)?, &tokenizer, 256, &out.join(format!("{shard}.bin")))?;
    }
    report("encode")
}

/// 5 to 25 words out of a million, whose frequencies follow Zipf's law.
fn sentence(random: &mut impl Rng) -> String {
    let mut line = String::new();
    for _ in 0..random.random_range(5..=25) {
        let mut rank = 1e6f32.powf(random.random()) as usize;
        while rank > 0 {
            line += SYLLABLES[rank % SYLLABLES.len()];
            rank /= SYLLABLES.len();
        }
        line.push(' ');
    }
    line.pop();
    line + ".\n"
}
