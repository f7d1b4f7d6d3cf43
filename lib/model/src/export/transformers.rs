//! A BART for Hugging Face's transformers.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use patois_corpus::{EOS, PAD, write_atomically};
use patois_job::{POSITIONS, Shape, TOKENIZER_FILE};
use safetensors::{Dtype, View};
use serde_json::json;
use tch::Tensor;

use super::{Export, STACKS, byte_count, bytes, write_json};

/// BART's position tables begin with rows that it never reads.
const POSITION_OFFSET: i64 = 2;
/// As in `patois translate`.
const BEAM: usize = 4;

pub fn write(model: &Export, folder: &Path) -> Result<()> {
    let (shape, tokens) = (model.shape, model.tokenizer.tokens());
    // BART's epsilon is fixed. It only matters in the embedding's norm, whose input is small; and to scale that input
    // by √width is to divide its epsilon by the width.
    let scaled = shape.norm_epsilon < Shape::NORM_EPSILON / 2.0;
    let weights = weights(model, if scaled { (shape.width as f64).sqrt() } else { 1.0 })?;
    let stored = weights.into_iter().map(|(name, tensor)| (name, Stored::new(tensor)));
    let bytes = safetensors::serialize(stored, Some(HashMap::from([("format".into(), "pt".into())])))?;
    write_atomically(&folder.join("model.safetensors"), |file| Ok(file.write_all(&bytes)?))?;

    let mut config = json!({
        "model_type": "bart",
        "architectures": ["BartForConditionalGeneration"],
        "is_encoder_decoder": true,
        "dtype": "float32",
        "vocab_size": tokens.len(),
        "d_model": shape.width,
        "max_position_embeddings": POSITIONS,
        "activation_function": "gelu",
        "scale_embedding": scaled,
        "normalize_before": false,
        "tie_word_embeddings": true,
    });
    for stack in STACKS {
        config[format!("{stack}_layers")] = shape.layers.into();
        config[format!("{stack}_attention_heads")] = shape.heads.into();
        config[format!("{stack}_ffn_dim")] = shape.feed_forward.into();
    }
    let mut generation = json!({"max_length": POSITIONS, "num_beams": BEAM, "begin_suppress_tokens": [EOS]});
    for settings in [&mut config, &mut generation] {
        for (name, id) in [("pad", PAD), ("bos", EOS), ("eos", EOS), ("decoder_start", EOS)] {
            settings[format!("{name}_token_id")] = id.into();
        }
        settings["forced_eos_token_id"] = json!(null);
    }
    write_json(&folder.join("config.json"), &config)?;
    write_json(&folder.join("generation_config.json"), &generation)?;

    write_json(&folder.join(TOKENIZER_FILE), &model.tokenizer.standalone(true)?)?;
    let settings = json!({
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": tokens[PAD as usize],
        "eos_token": tokens[EOS as usize],
        "split_special_tokens": true,
        "clean_up_tokenization_spaces": false,
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": POSITIONS,
    });
    write_json(&folder.join("tokenizer_config.json"), &settings)
}

fn weights(model: &Export, embedding_scale: f64) -> Result<Vec<(String, Tensor)>> {
    let mut weights = vec![
        ("model.shared.weight".to_owned(), model.weight("embedding.words")?),
        ("final_logits_bias".to_owned(), model.output_bias()?.unsqueeze(0)),
    ];
    for (stack, language) in STACKS.into_iter().zip(model.languages) {
        let positions = (model.positions(language)? * embedding_scale).constant_pad_nd([0, 0, POSITION_OFFSET, 0]);
        weights.push((format!("model.{stack}.embed_positions.weight"), positions));
        // Their modules, then ours.
        let mut modules = vec![(vec!["layernorm_embedding".to_owned()], "embedding.norm".to_owned())];
        for layer in 0..model.shape.layers {
            let mut add = |theirs: &[&str], ours: &str| {
                let theirs = theirs.iter().map(|name| format!("layers.{layer}.{name}")).collect();
                modules.push((theirs, format!("{stack}.{layer}.{ours}")));
            };
            let cross = (stack == "decoder").then_some(("encoder_attn", "cross"));
            for (theirs, ours) in [("self_attn", "own")].into_iter().chain(cross) {
                add(&[&format!("{theirs}.q_proj")], &format!("{ours}.query"));
                add(&[&format!("{theirs}.k_proj"), &format!("{theirs}.v_proj")], &format!("{ours}.key_value"));
                add(&[&format!("{theirs}.out_proj")], &format!("{ours}.out"));
                add(&[&format!("{theirs}_layer_norm")], &format!("{ours}.norm"));
            }
            add(&["fc1"], "feed_forward.up");
            add(&["fc2"], "feed_forward.down");
            add(&["final_layer_norm"], "feed_forward.norm");
        }
        for (theirs, ours) in modules {
            for kind in ["weight", "bias"] {
                let parts = model.weight(&format!("{ours}.{kind}"))?.chunk(theirs.len() as i64, 0);
                weights.extend(theirs.iter().map(|name| format!("model.{stack}.{name}.{kind}")).zip(parts));
            }
        }
    }
    Ok(weights)
}

struct Stored {
    shape: Vec<usize>,
    tensor: Tensor,
}

impl Stored {
    fn new(tensor: Tensor) -> Self {
        Self { shape: tensor.size().into_iter().map(|length| length as usize).collect(), tensor }
    }
}

impl View for Stored {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        bytes(&self.tensor).into()
    }

    fn data_len(&self) -> usize {
        byte_count(&self.tensor)
    }
}
