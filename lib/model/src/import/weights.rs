//! From each family's weights to Patois's.

use anyhow::{Context, Result, ensure};
use patois_job::POSITIONS;
use tch::{Device, Kind, Tensor};

use super::config::{Config, Family};
use super::stored::{ANY, Stored};
use crate::Architecture;

/// A layer's modules: ours, BERT's and XLM's, with `#` for the layer's number. Two with one name of ours are joined.
const LAYER: [[&str; 3]; 8] = [
    ["own.query", "attention.self.query", "attentions.#.q_lin"],
    ["own.key_value", "attention.self.key", "attentions.#.k_lin"],
    ["own.key_value", "attention.self.value", "attentions.#.v_lin"],
    ["own.out", "attention.output.dense", "attentions.#.out_lin"],
    ["own.norm", "attention.output.LayerNorm", "layer_norm1.#"],
    ["feed_forward.up", "intermediate.dense", "ffns.#.lin1"],
    ["feed_forward.down", "output.dense", "ffns.#.lin2"],
    ["feed_forward.norm", "output.LayerNorm", "layer_norm2.#"],
];
/// A tied table is stored under just one of its names.
const WORDS: [&str; 5] = [
    "embeddings.word_embeddings.weight",
    "embeddings.weight",
    "cls.predictions.decoder.weight",
    "lm_head.decoder.weight",
    "pred_layer.proj.weight",
];
const OUTPUT_BIAS: [&str; 3] = ["cls.predictions.bias", "lm_head.bias", "pred_layer.proj.bias"];

pub fn convert(config: &Config, stored: &Stored) -> Result<(Architecture, Vec<(String, Tensor)>)> {
    let (shape, is_xlm) = (config.shape, config.family == Family::Xlm);
    let (width, inner) = (shape.width as i64, config.feed_forward as i64);
    let words = stored.get(&WORDS, &[ANY, width])?;
    let vocabulary = words.size()[0];
    let bias = stored.find(&OUTPUT_BIAS, &[vocabulary])?.unwrap_or_else(|| zeros(&[vocabulary]));
    let mut weights = vec![
        ("embedding.words".to_owned(), words),
        ("embedding.positions".to_owned(), positions(config, stored)?),
        ("embedding.languages".to_owned(), languages(config, stored)?),
        ("output.bias".to_owned(), bias),
    ];
    for kind in ["weight", "bias"] {
        let names = [format!("embeddings.LayerNorm.{kind}"), format!("layer_norm_emb.{kind}")];
        weights.push((format!("embedding.norm.{kind}"), stored.get(&[&names[usize::from(is_xlm)]], &[width])?));
    }

    let spare = shape.feed_forward as i64 - inner;
    for layer in 0..shape.layers {
        for joined in LAYER.chunk_by(|one, other| one[0] == other[0]) {
            let ours = joined[0][0];
            // The weight's size, and the rows and columns of zeros that it gains.
            let (size, padding): (&[i64], _) = match ours {
                "feed_forward.up" => (&[inner, width], [spare, 0]),
                "feed_forward.down" => (&[width, inner], [0, spare]),
                _ if ours.ends_with(".norm") => (&[width], [0, 0]),
                _ => (&[width, width], [0, 0]),
            };
            for (kind, size) in [("weight", size), ("bias", &size[..1])] {
                let part = |[_, bert, xlm]: &[&str; 3]| {
                    let module = if is_xlm { (*xlm).to_owned() } else { format!("encoder.layer.#.{bert}") };
                    stored.get(&[&format!("{}.{kind}", module.replace('#', &layer.to_string()))], size)
                };
                let weight = Tensor::cat(&joined.iter().map(part).collect::<Result<Vec<_>>>()?, 0);
                let padding: Vec<_> = padding[..size.len()].iter().rev().flat_map(|&after| [0, after]).collect();
                weights.push((format!("encoder.{layer}.{ours}.{kind}"), weight.constant_pad_nd(padding)));
            }
        }
    }
    let languages = config.languages.len() + 1;
    Ok((Architecture { shape, vocabulary: vocabulary as usize, languages, decoder: false }, weights))
}

fn zeros(size: &[i64]) -> Tensor {
    Tensor::zeros(size, (Kind::Float, Device::Cpu))
}

/// With the vector of the first token type. A table that is too short repeats its last row.
fn positions(config: &Config, stored: &Stored) -> Result<Tensor> {
    let size = [ANY, config.shape.width as i64];
    let table = stored.get(&["embeddings.position_embeddings.weight", "position_embeddings.weight"], &size)?;
    let (first, rows) = (config.first_position, table.size()[0]);
    ensure!((0..rows).contains(&first), "its position table has only {rows} rows; use the files of one model");
    let wanted = Tensor::arange_start(first, first + POSITIONS as i64, (Kind::Int64, Device::Cpu));
    let positions = table.index_select(0, &wanted.clamp_max(rows - 1));
    Ok(match config.family {
        Family::Xlm => positions,
        _ => positions + stored.get(&["embeddings.token_type_embeddings.weight"], &size)?.get(0),
    })
}

/// Those that are named, and then their mean, or zeros if there is none.
fn languages(config: &Config, stored: &Stored) -> Result<Tensor> {
    let width = config.shape.width as i64;
    if config.languages.is_empty() {
        return Ok(zeros(&[1, width]));
    }
    let rows = Tensor::from_slice(&Vec::from_iter(config.languages.iter().map(|&(_, row)| row)));
    let named = stored.get(&["lang_embeddings.weight"], &[ANY, width])?.f_index_select(0, &rows).ok();
    let named = named.context("its lang2id names a language that its weights lack; use the files of one model")?;
    Ok(Tensor::cat(&[&named, &named.mean_dim(0, true, None)], 0))
}
