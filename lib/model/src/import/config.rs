//! What a config.json says of an encoder, and whether Patois's layers can hold it.

use anyhow::{Context, Result, bail, ensure};
use patois_job::Shape;
use serde_json::Value;

const CURE: &str = "choose a model like FacebookAI/xlm-roberta-base or google-bert/bert-base-multilingual-cased";
/// A head and a feed-forward layer must be a multiple of this wide.
const LANES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Bert,
    XlmRoberta,
    Xlm,
}

pub struct Config {
    pub family: Family,
    /// Its feed-forward layers may be wider than the original's, with units that are always zero.
    pub shape: Shape,
    pub feed_forward: usize,
    /// The row of the position table that a text's first token takes.
    pub first_position: i64,
    /// Each with its row of the language table.
    pub languages: Vec<(String, i64)>,
}

impl Config {
    pub fn new(config: &Value) -> Result<Self> {
        let family = match config["model_type"].as_str() {
            Some("bert") => Family::Bert,
            Some("xlm-roberta") => Family::XlmRoberta,
            Some("xlm") => Family::Xlm,
            _ => bail!(
                "its model_type is {}, and Patois imports bert, xlm-roberta and xlm; {CURE}",
                config["model_type"]
            ),
        };
        let needs: &[(&str, Value)] = match family {
            Family::Xlm => &[("gelu_activation", true.into()), ("causal", false.into()), ("asm", false.into())],
            _ => &[
                ("hidden_act", "gelu".into()),
                ("position_embedding_type", "absolute".into()),
                ("is_decoder", false.into()),
            ],
        };
        for (key, needed) in needs {
            let found = &config[key];
            ensure!(found.is_null() || found == needed, "its {key} is {found}, where Patois needs {needed}; {CURE}");
        }

        let size = |key: &str| {
            let size = config[key].as_u64().filter(|size| (1..=1 << 16).contains(size));
            size.map(|size| size as usize).with_context(|| format!("its config.json has no usable {key}"))
        };
        let [width, layers, heads, feed_forward] = match family {
            Family::Xlm => [size("emb_dim")?, size("n_layers")?, size("n_heads")?, 4 * size("emb_dim")?],
            _ => [
                size("hidden_size")?,
                size("num_hidden_layers")?,
                size("num_attention_heads")?,
                size("intermediate_size")?,
            ],
        };
        ensure!(
            width.is_multiple_of(LANES * heads),
            "its width, {width}, is no multiple of {LANES} × {heads} heads; {CURE}"
        );
        let norm_epsilon = config["layer_norm_eps"].as_f64().unwrap_or(1e-12);
        let shape = Shape { width, layers, heads, feed_forward: feed_forward.next_multiple_of(LANES), norm_epsilon };

        let padding = config["pad_token_id"].as_u64().unwrap_or(1) as i64;
        let first_position = if family == Family::XlmRoberta { padding + 1 } else { 0 };
        let has_vectors = config["use_lang_emb"] != false && config["n_langs"].as_u64() > Some(1);
        let named = config["lang2id"].as_object().filter(|_| has_vectors).into_iter().flatten();
        let languages = named.filter_map(|(name, row)| Some((name.clone(), row.as_i64()?))).collect();
        Ok(Self { family, shape, feed_forward, first_position, languages })
    }
}
