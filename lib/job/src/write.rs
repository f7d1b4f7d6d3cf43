//! Writing a job as a commented file, with every unset key shown as a comment.

use anyhow::Result;
use toml::{Table, Value};

use crate::Job;

/// A key, an example for when it is unset, and its comment.
type Key = (&'static str, &'static str, &'static str);

const TOP: &[Key] = &[
    ("version", "1", ""),
    ("recipe", "\"auto\"", "\"auto\", \"xlm\" for the published recipe, or \"statistical\"."),
    ("seed", "1", ""),
    ("time", "\"15m\"", "A bound on the whole job."),
    ("steps", "10000", "The length of each training stage, in place of `time`."),
    ("workers", "2", "The most trainers that work together; by default, all."),
    ("min_workers", "2", "With fewer trainers the job waits; by default, 1."),
    ("priority", "0", "On a cluster, a job of higher priority gets trainers first."),
    ("init_from", "\"run\"", "A model whose weights, sizes and subwords the job starts from."),
];
const DATA: &[Key] = &[
    ("max_words", "150", "Longer lines are dropped."),
    ("encoding", "\"windows-1250\"", "Of legacy text. For one file, write \"old.txt#encoding=windows-1250\"."),
];
const TOKENIZER: &[Key] = &[("vocabulary", "8000", "Subwords, shared by all languages.")];
const MODEL: &[Key] = &[
    ("width", "256", "A multiple of 8 × heads."),
    ("layers", "3", "In the encoder, and again in the decoder."),
    ("heads", "4", ""),
    ("dropout", "0.1", ""),
];
const TRAIN: &[Key] = &[
    ("tokens", "4000", "Tokens in an update, over all trainers and objectives."),
    ("optimiser", "\"muon\"", "\"adam\", or \"muon\" for the layers' matrices."),
    ("learning_rate", "0.001", ""),
    ("label_smoothing", "0.1", ""),
    ("pool", "16", "Steps whose back-translations are generated together; 1 is XLM's."),
    ("language_sampling", "0.7", "Languages are sampled by their share of the text to this power."),
    ("reverse", "1.0", "The weight of parallel text read backwards, beside 1 as written."),
    ("precision", "\"auto\"", "\"bf16\", \"integer\", \"f32\", or \"auto\" for the device's fastest."),
    ("checkpoint_steps", "1000", "Steps between checkpoints; by default they are spaced by time."),
];
const VALIDATION: &[Key] = &[
    ("enabled", "true", "Validates during training, which picks each stage's best weights."),
    ("criterion", "\"round-trip\"", "Or \"chrf\", or \"bleu\", the default with `data.valid`."),
    ("every", "500", "Steps between validations; by default they take 3% of the time at most."),
    ("lines", "500", "Translated in each direction."),
    ("patience", "5", "Validations without a new best after which a stage stops; 0 is never."),
    ("average", "3", "The best checkpoints whose average is tried too; 0 takes the last weights."),
];
const STATISTICAL: &[Key] = &[("order", "5", "Of the statistical recipe's language model.")];

impl Job {
    /// A job file that loads as this job. Absolute paths stay so, and the file then works from any folder.
    pub fn to_toml(&self) -> Result<String> {
        let job = Table::try_from(self)?;
        let mut file = String::from(
            "# A Patois job: `patois train JOB.toml --out RUN` or `patois submit JOB.toml` runs it.\n\
             # The recipe chooses what is commented out, from the data and the hardware; those values are examples.\n\
             # For help in an editor, run `patois schema > job.schema.json` and put `#:schema job.schema.json` first.\n\n",
        );
        keys(&mut file, &Value::Table(job.clone()), TOP);
        let data = &job["data"];
        file +=
            "\n# A sentence a line. A file may be a folder, a pattern, or a column of TSV, CSV or JSON Lines, as in\n";
        file += "# \"pairs.tsv#en\". A relative path starts at this file's folder.\n[data]\n";
        keys(&mut file, data, DATA);
        file += "\n# One file or a list of them for each language.\n[data.mono]\n";
        entries(&mut file, &data["mono"], "en = \"mono.en\"");
        file += "\n# Files that translate each other line by line. Repeat the block for more.\n";
        pairs(&mut file, "parallel", data);
        file += "\n# The same, but scored during training and never trained on.\n";
        pairs(&mut file, "valid", data);
        file +=
            "\n# The same, but only `patois evaluate` scores it. Training drops lines that are here or in `valid`.\n";
        pairs(&mut file, "test", data);
        for (name, section) in
            [("tokenizer", TOKENIZER), ("model", MODEL), ("validation", VALIDATION), ("train", TRAIN)]
        {
            file += &format!("\n[{name}]\n");
            keys(&mut file, &job[name], section);
        }
        file += "\n# An objective's weight: a number, or [fraction of the stage, weight] points joined by lines.\n";
        file += "[train.weights]\n";
        entries(&mut file, &job["train"]["weights"], "denoise = [[0, 1], [0.3, 0.1], [1, 0]]");
        file += "\n[statistical]\n";
        keys(&mut file, &job["statistical"], STATISTICAL);
        file += "\n# A CoNLL-U file for each language to tag, which makes the model factored.\n[statistical.tagged]\n";
        entries(&mut file, &job["statistical"]["tagged"], "de = \"train.de.conllu\"");
        Ok(file)
    }
}

fn keys(file: &mut String, table: &Value, keys: &[Key]) {
    for (key, example, comment) in keys {
        let setting = table.get(key).map_or_else(|| format!("# {key} = {example}"), |value| format!("{key} = {value}"));
        *file += &if comment.is_empty() { format!("{setting}\n") } else { format!("{setting:<27} # {comment}\n") };
    }
    // A setting is never lost for want of a comment. Tables and lists are written as sections of their own.
    for (name, value) in table.as_table().into_iter().flatten() {
        if !value.is_table() && !value.is_array() && keys.iter().all(|(key, ..)| key != name) {
            *file += &format!("{name} = {value}\n");
        }
    }
}

/// Validation leaves only keys that need no quotes.
fn entries(file: &mut String, table: &Value, example: &str) {
    match table.as_table().filter(|table| !table.is_empty()) {
        Some(table) => file.extend(table.iter().map(|(key, value)| format!("{key} = {value}\n"))),
        None => *file += &format!("# {example}\n"),
    }
}

fn pairs(file: &mut String, key: &str, data: &Value) {
    let pairs = data[key].as_array().map_or(&[][..], Vec::as_slice);
    if pairs.is_empty() {
        *file += &format!("# [[data.{key}]]\n# en = \"{key}.en\"\n# de = \"{key}.de\"\n");
    }
    for pair in pairs {
        *file += &format!("[[data.{key}]]\n");
        entries(file, pair, "");
    }
}
