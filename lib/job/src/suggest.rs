//! Serde's complaints in a user's words, with a guess at what was meant.

use strsim::damerau_levenshtein;

use crate::schema::dotted_keys;

/// What fairseq, XLM and transformers call our keys.
const OTHER_NAMES: &[(&str, &[&str])] = &[
    ("steps", &["max_update", "max_steps", "updates"]),
    ("workers", &["world_size", "distributed_world_size", "gpus"]),
    ("data.valid", &["dev", "eval"]),
    ("tokenizer.vocabulary", &["vocab", "vocab_size"]),
    ("model.width", &["d_model", "dim", "emb_dim", "encoder_embed_dim", "hidden_size"]),
    ("model.layers", &["n_layers", "num_layers", "num_hidden_layers", "encoder_layers", "decoder_layers"]),
    ("model.heads", &["n_heads", "num_heads", "num_attention_heads", "encoder_attention_heads"]),
    ("train.tokens", &["max_tokens", "tokens_per_batch", "batch_size"]),
    ("train.learning_rate", &["lr"]),
    ("train.checkpoint_steps", &["save_steps", "save_interval_updates"]),
];
/// Their keys that have no counterpart here.
const ADVICE: &[(&[&str], &str)] = &[
    (&["epochs", "max_epoch", "num_train_epochs"], "give the length as `steps` or `time`, at the top level"),
    (&["warmup", "warmup_steps", "warmup_updates"], "remove it, as the recipe chooses the warm-up"),
];
const TYPES: &[(&[&str], &str)] = &[
    (&["u32", "u64", "usize"], "a whole number from 0, without quotes"),
    (&["i32", "i64"], "a whole number, without quotes"),
    (&["f32", "f64"], "a number, without quotes"),
    (&["a sequence"], "a list, or a block in double brackets such as [[data.valid]]"),
];

/// Serde speaks of fields, variants and Rust's types, where a user wrote keys and values.
pub(crate) fn in_plain_words(message: &str) -> String {
    let message = message.trim();
    let unknown = |kind: &str| {
        let (written, expected) = message.strip_prefix(kind)?.rsplit_once("`, expected ")?;
        Some((written, expected, Vec::from_iter(expected.split('`').skip(1).step_by(2))))
    };
    let (kind, written, expected, guess) = if let Some((written, expected, keys)) = unknown("unknown field `") {
        ("key", written, expected, meant_key(written, &keys))
    } else if let Some((written, expected, names)) = unknown("unknown variant `") {
        ("name", written, expected, nearest(written, names.into_iter()).map(|name| format!("`{name}`")))
    } else {
        let (found, expected) = message.rsplit_once(", expected ").unwrap_or_default();
        let plain = TYPES.iter().find(|(types, _)| types.contains(&expected));
        return plain.map_or(message.into(), |(_, words)| format!("{found}, expected {words}"));
    };
    if let Some((_, advice)) = ADVICE.iter().find(|(names, _)| names.contains(&plain(written).as_str())) {
        return format!("unknown {kind} `{written}`; {advice}");
    }
    match guess {
        Some(guess) => format!("unknown {kind} `{written}`; did you mean {guess}? Expected {expected}"),
        None => format!("unknown {kind} `{written}`, expected {expected}"),
    }
}

/// `here` are the keys of the section in which it was written.
fn meant_key(written: &str, here: &[&str]) -> Option<String> {
    let (all, plain) = (dotted_keys(), plain(written));
    let known = OTHER_NAMES.iter().find(|(_, names)| names.contains(&plain.as_str())).map(|(key, _)| *key);
    let name = known.map(last_part).or_else(|| all.iter().map(|key| last_part(key)).find(|name| *name == plain));
    let name = name.or_else(|| nearest(written, here.iter().copied()));
    let name = name.or_else(|| nearest(written, all.iter().map(|key| last_part(key))))?;
    if here.contains(&name) {
        return Some(format!("`{name}`"));
    }
    let key = all.iter().find(|key| last_part(key) == name)?;
    Some(match key.rsplit_once('.') {
        Some((section, _)) => format!("`{key}` (`{name}` under [{section}])"),
        None => format!("`{name}` at the top level (above every [section])"),
    })
}

fn last_part(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

fn plain(written: &str) -> String {
    written.trim().to_lowercase().replace(['-', ' '], "_")
}

/// A choice that is a slip or two away, or that one of the two is the start of.
fn nearest<'a>(written: &str, choices: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let written = String::from_iter(plain(written).chars().take(100));
    let is_close = |(distance, choice): &(usize, &str)| {
        let abridged = written.len() >= 3 && (choice.starts_with(&written) || written.starts_with(choice));
        abridged || *distance <= choice.len().div_ceil(4)
    };
    let distances = choices.map(|choice| (damerau_levenshtein(&written, choice), choice));
    distances.filter(is_close).min().map(|(_, choice)| choice)
}
