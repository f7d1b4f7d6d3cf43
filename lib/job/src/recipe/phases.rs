//! The training stages of each recipe: their objectives, weights and learning rates.

use super::encode::Corpus;
use super::prepare::Corpora;
use super::sizes;
use crate::Objective::*;
use crate::{Decay, Job, Objective, Recipe, Schedule, Side, Stream};

#[derive(Clone, Copy)]
pub struct Names {
    pub train: &'static str,
    pub validate: Option<&'static str>,
}

pub const PRETRAIN: Names = Names { train: "pretrain", validate: None };
pub const WARM_START: Names = Names { train: "warm-start", validate: Some("validate-start") };
pub const BACK_TRANSLATE: Names = Names { train: "back-translate", validate: Some("validate") };
pub const TRAIN: Names = Names { train: "train", validate: Some("validate") };

pub struct Phase {
    pub names: Names,
    /// Of the training time.
    pub share: f64,
    pub streams: Vec<Stream>,
    /// A factor of the job's learning rate.
    pub rate: f64,
    pub warm_up: f64,
    pub decay: Decay,
}

fn points(points: &[(f64, f64)]) -> Schedule {
    Schedule(points.to_vec())
}

pub fn phases(job: &Job, corpora: &Corpora) -> Vec<Phase> {
    let mix = |weights: &[(Objective, Schedule)]| -> Vec<Stream> {
        let weight = |objective, default| job.train.weights.get(objective).unwrap_or(default);
        weights
            .iter()
            .flat_map(|(objective, default)| streams(job, corpora, *objective, weight(objective, default)))
            .collect()
    };
    let full = || Schedule::constant(1.0);
    let held_then_down = |until, to| Decay::Schedule(points(&[(until, 1.0), (1.0, to)]));
    let supervised = corpora.back_translated.is_empty();
    // Between close languages, back-translation alone drifts towards spelling each word across.
    let anchor = points(if corpora.close { &[(0.0, 0.7), (1.0, 0.4)] } else { &[(0.0, 0.7), (0.4, 0.0)] });
    let mut warm_start = mix(&[(Lexicon, full()), (Translate, full())]);
    if !corpora.glossed.is_empty() {
        // While new directions start from their glosses, those that the model came with must not be forgotten.
        let is_known = |stream: &Stream| corpora.known.contains(&(stream.target.language, stream.source.language));
        warm_start.extend(mix(&[(BackTranslate, full())]).into_iter().filter(is_known));
    }
    // Pretraining has no decoder, so it would drop the model's.
    let pretrains = !corpora.start.as_ref().is_some_and(|start| start.model.has_decoder);
    match job.recipe {
        Recipe::Auto if supervised => {
            let (streams, decay) = (mix(&[(Translate, full())]), held_then_down(0.4, 0.0));
            vec![Phase { names: TRAIN, share: 1.0, streams, rate: 1.0, warm_up: 0.06, decay }]
        }
        Recipe::Auto => vec![
            Phase {
                names: WARM_START,
                share: 0.4,
                streams: warm_start,
                rate: 1.0,
                warm_up: 0.1,
                decay: held_then_down(0.7, 0.2),
            },
            Phase {
                names: BACK_TRANSLATE,
                share: 0.6,
                streams: mix(&[
                    (Lexicon, anchor),
                    (Denoise, Schedule::constant(0.0)),
                    (BackTranslate, full()),
                    (Translate, full()),
                ]),
                rate: 0.7,
                warm_up: 0.03,
                decay: held_then_down(0.3, 0.0),
            },
        ],
        Recipe::Statistical => unreachable!("it trains no network"),
        Recipe::Xlm => {
            let published = |names, share, streams| Phase {
                names,
                share,
                streams,
                rate: 1.0,
                warm_up: 0.1,
                decay: Decay::InverseSquareRoot,
            };
            let denoising = (Denoise, points(&[(0.0, 1.0), (1.0 / 3.0, 0.1), (1.0, 0.0)]));
            vec![
                published(PRETRAIN, 0.35, if pretrains { mix(&[(Mlm, full()), (Tlm, full())]) } else { Vec::new() }),
                if supervised {
                    published(TRAIN, 0.65, mix(&[(Translate, full())]))
                } else {
                    published(BACK_TRANSLATE, 0.65, mix(&[denoising, (BackTranslate, full()), (Translate, full())]))
                },
            ]
        }
    }
}

/// One objective's streams, which divide its `weight` by the size of their text.
fn streams(job: &Job, corpora: &Corpora, objective: Objective, weight: &Schedule) -> Vec<Stream> {
    let stream = |corpus: &Corpus, source, target, noised| {
        let (folder, weight) = (corpus.folder.clone(), weight.clone());
        (Stream { objective, folder, shards: corpus.shards, source, target, weight, noised }, corpus.sentences)
    };
    let between = |corpus: &Corpus, sides: [usize; 2], noised| {
        let [source, target] = sides.map(|index| Side { index, language: corpus.languages[index] });
        stream(corpus, source, target, noised)
    };
    // Noise keeps the network from trusting a made-up source's word order, which only close languages share.
    let noised = |share| if job.recipe == Recipe::Auto && !corpora.close { share } else { 0.0 };
    let into_own_text = |from, to: usize| {
        let (corpus, index) = corpora.own_text[to];
        let [source, target] = [from, to].map(|language| Side { index, language });
        stream(&corpora.real[corpus], source, target, if objective == Denoise { 1.0 } else { noised(0.3) })
    };
    let parallel = corpora.real.iter().filter(|corpus| corpus.languages.len() == 2);
    let sized: Vec<_> = match objective {
        Mlm | Denoise => (0..corpora.own_text.len()).map(|language| into_own_text(language, language)).collect(),
        BackTranslate => corpora.back_translated.iter().map(|&(from, to)| into_own_text(from, to)).collect(),
        Tlm | Translate => {
            parallel.flat_map(|corpus| [[0, 1], [1, 0]].map(|sides| between(corpus, sides, 0.0))).collect()
        }
        Lexicon => corpora.glossed.iter().map(|corpus| between(corpus, [0, 1], noised(0.5))).collect(),
    };
    // Back-translation needs both directions to be good. Without it, the one that the user wrote comes first.
    let reverse = job.train.reverse.unwrap_or(if corpora.back_translated.is_empty() { 0.25 } else { 1.0 });
    let shares = sizes::language_shares(job, sized.iter().map(|(_, sentences)| *sentences));
    let weighted = sized.into_iter().zip(shares).map(|((mut stream, _), share)| {
        let share = if objective == Translate && stream.target.index == 0 { share * reverse } else { share };
        stream.weight.0.iter_mut().for_each(|point| point.1 *= share);
        stream
    });
    weighted.filter(|stream| stream.weight.0.iter().any(|point| point.1 > 0.0)).collect()
}
