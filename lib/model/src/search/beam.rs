//! Beam search, which ranks finished translations by their log-probability for each token.

use patois_corpus::EOS;
use tch::Tensor;

use super::decoding::Decoder;
use super::{Request, Scored};

#[derive(Clone, Default)]
struct Hypothesis {
    ids: Vec<u32>,
    log_probability: f32,
}

struct Candidate {
    /// Within the beam.
    parent: usize,
    id: u32,
    log_probability: f32,
}

struct Beam {
    live: Vec<Hypothesis>,
    /// The best first.
    finished: Vec<Scored>,
}

impl Beam {
    /// Keeps the best `width` candidates, and gives the parent of each that lives on.
    fn advance(&mut self, mut candidates: Vec<Candidate>, width: usize, limit: usize) -> Vec<usize> {
        candidates.sort_by(|a, b| b.log_probability.total_cmp(&a.log_probability));
        let length = self.live[0].ids.len() + 1;
        let (mut live, mut parents) = (Vec::new(), Vec::new());
        for (rank, Candidate { parent, id, log_probability }) in candidates.into_iter().enumerate() {
            if live.len() == width || log_probability == f32::NEG_INFINITY {
                break;
            }
            let mut ids = self.live[parent].ids.clone();
            ids.extend((id != EOS).then_some(id));
            if id != EOS && length < limit {
                live.push(Hypothesis { ids, log_probability });
                parents.push(parent);
            } else if rank < width {
                let score = log_probability / length as f32;
                self.finished.insert(self.finished.partition_point(|it| it.score >= score), Scored { ids, score });
            }
        }
        // Short, poor translations can fill the count early, so the search also waits for the best live one.
        let leads = |best: f32| live.first().is_none_or(|first| best >= first.log_probability / length as f32);
        if self.finished.len() >= width && leads(self.finished[0].score) {
            live.clear();
            parents.clear();
        }
        self.live = live;
        parents
    }
}

/// Every translation that it finished for each request, the best first.
pub fn search(decoder: &mut dyn Decoder, requests: &[Request], width: usize, vocabulary: usize) -> Vec<Vec<Scored>> {
    let start = |_| Beam { live: vec![Hypothesis::default()], finished: Vec::new() };
    let mut beams: Vec<_> = requests.iter().map(start).collect();
    // One more than the width, since one of them may be the end mark.
    let choices = (width + 1).min(vocabulary);
    loop {
        let (scores, ids) = decoder.offer(choices as i64);
        let scores = Vec::<f32>::try_from(Tensor::flatten(&scores, 0, 1)).expect("scores are f32");
        let ids = Vec::<i64>::try_from(ids.flatten(0, 1)).expect("ids are integers");
        let (mut rows, mut next, mut first_row) = (Vec::new(), Vec::new(), 0);
        for (beam, request) in beams.iter_mut().zip(requests).filter(|(beam, _)| !beam.live.is_empty()) {
            let taken = beam.live.len();
            let candidate = |at: usize| Candidate {
                parent: at / choices - first_row,
                id: ids[at] as u32,
                log_probability: beam.live[at / choices - first_row].log_probability + scores[at],
            };
            let candidates = (first_row * choices..(first_row + taken) * choices).map(candidate).collect();
            rows.extend(
                beam.advance(candidates, width, request.limit).iter().map(|parent| (first_row + parent) as i64),
            );
            next.extend(beam.live.iter().flat_map(|hypothesis| hypothesis.ids.last()).map(|&id| i64::from(id)));
            first_row += taken;
        }
        if rows.is_empty() {
            return beams.into_iter().map(|beam| beam.finished).collect();
        }
        decoder.branch(&rows, &next);
    }
}
