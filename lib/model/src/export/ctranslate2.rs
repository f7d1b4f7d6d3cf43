//! CTranslate2's model.bin: its header, named variables, and names that stand for others. All is little-endian.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use patois_corpus::{EOS, PAD, write_atomically};
use patois_job::TOKENIZER_FILE;
use serde_json::json;
use tch::{Kind, Tensor};

use super::{Export, STACKS, bytes, write_json};

const BINARY_VERSION: usize = 6;
const SPECIFICATION: &str = "TransformerSpec";
const REVISION: usize = 7;
const EXACT_GELU: i8 = 3;
const WORDS: &str = "decoder/embeddings/weight";
const TIED_TO_WORDS: [&str; 2] = ["encoder/embeddings_0/weight", "decoder/projection/weight"];

pub fn write(model: &Export, folder: &Path) -> Result<()> {
    let variables = variables(model)?;
    write_atomically(&folder.join("model.bin"), |file| serialise(&variables, file))?;
    let tokens = model.tokenizer.tokens();
    let end = &tokens[EOS as usize];
    let config = json!({
        "unk_token": tokens[PAD as usize],
        "bos_token": end,
        "eos_token": end,
        "decoder_start_token": end,
        "add_source_bos": false,
        "add_source_eos": true,
        "layer_norm_epsilon": model.shape.norm_epsilon,
    });
    write_json(&folder.join("config.json"), &config)?;
    write_json(&folder.join("shared_vocabulary.json"), &tokens.into())?;
    write_json(&folder.join(TOKENIZER_FILE), &model.tokenizer.standalone(false)?)
}

fn variables(model: &Export) -> Result<Vec<(String, Tensor)>> {
    let mut variables = vec![
        (WORDS.to_owned(), model.weight("embedding.words")?),
        ("decoder/projection/bias".to_owned(), model.output_bias()?),
    ];
    for (stack, language) in STACKS.into_iter().zip(model.languages) {
        let settings = [
            ("num_heads", Tensor::from(model.shape.heads as i16)),
            ("activation", Tensor::from(EXACT_GELU)),
            ("pre_norm", Tensor::from(0i8)),
            ("scale_embeddings", Tensor::from(0i8)),
            ("position_encodings/encodings", model.positions(language)?),
        ];
        variables.extend(settings.map(|(name, value)| (format!("{stack}/{name}"), value)));
        // Their module, and those of ours that it joins.
        let mut modules = vec![("layernorm_embedding".to_owned(), vec!["embedding.norm".to_owned()])];
        for layer in 0..model.shape.layers {
            let mut add = |theirs: &str, ours: &[&str]| {
                let ours = ours.iter().map(|name| format!("{stack}.{layer}.{name}")).collect();
                modules.push((format!("layer_{layer}/{theirs}"), ours));
            };
            add("self_attention/linear_0", &["own.query", "own.key_value"]);
            add("self_attention/linear_1", &["own.out"]);
            add("self_attention/layer_norm", &["own.norm"]);
            if stack == "decoder" {
                add("attention/linear_0", &["cross.query"]);
                add("attention/linear_1", &["cross.key_value"]);
                add("attention/linear_2", &["cross.out"]);
                add("attention/layer_norm", &["cross.norm"]);
            }
            add("ffn/linear_0", &["feed_forward.up"]);
            add("ffn/linear_1", &["feed_forward.down"]);
            add("ffn/layer_norm", &["feed_forward.norm"]);
        }
        for (theirs, ours) in modules {
            let names = if ours[0].ends_with(".norm") { ["gamma", "beta"] } else { ["weight", "bias"] };
            for (name, kind) in names.into_iter().zip(["weight", "bias"]) {
                let parts = ours.iter().map(|part| model.weight(&format!("{part}.{kind}")));
                let joined = Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0);
                variables.push((format!("{stack}/{theirs}/{name}"), joined));
            }
        }
    }
    Ok(variables)
}

fn serialise(variables: &[(String, Tensor)], file: &mut dyn Write) -> Result<()> {
    number(file, BINARY_VERSION)?;
    text(file, SPECIFICATION)?;
    number(file, REVISION)?;
    number(file, variables.len())?;
    for (name, value) in variables {
        text(file, name)?;
        file.write_all(&[value.dim() as u8])?;
        value.size().into_iter().try_for_each(|length| number(file, length as usize))?;
        let kind = [Kind::Float, Kind::Int8, Kind::Int16].iter().position(|&kind| kind == value.kind());
        file.write_all(&[kind.expect("no other kind is made") as u8])?;
        let bytes = bytes(value);
        number(file, bytes.len())?;
        file.write_all(&bytes)?;
    }
    number(file, TIED_TO_WORDS.len())?;
    TIED_TO_WORDS.into_iter().flat_map(|alias| [alias, WORDS]).try_for_each(|name| text(file, name))
}

fn number(file: &mut dyn Write, number: usize) -> Result<()> {
    Ok(file.write_all(&u32::try_from(number)?.to_le_bytes())?)
}

fn text(file: &mut dyn Write, text: &str) -> Result<()> {
    file.write_all(&u16::try_from(text.len() + 1)?.to_le_bytes())?;
    Ok(write!(file, "{text}\0")?)
}
