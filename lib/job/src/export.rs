//! What keeps a model from being exported.

use serde::{Deserialize, Serialize};

use crate::recipe::back_translates;
use crate::{Job, Objective, Recipe, Shape, StartModel};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    Hf,
    Ctranslate2,
}

impl ExportFormat {
    /// Why this format cannot hold such a model.
    pub fn obstacle(self, shape: Shape, vocabulary: usize) -> Option<String> {
        let Shape { width, norm_epsilon, .. } = shape;
        match self {
            Self::Hf => (norm_epsilon > Shape::NORM_EPSILON).then(|| {
                format!(
                    "the model cannot be exported as hf, since its norms' epsilon is {norm_epsilon}, and that of BART \
                     is at most {}; export it as ctranslate2",
                    Shape::NORM_EPSILON
                )
            }),
            Self::Ctranslate2 => u32::try_from(vocabulary * width * size_of::<f32>()).is_err().then(|| {
                format!(
                    "the model cannot be exported as ctranslate2, whose tables must be under 4 GiB, since it has \
                     {vocabulary} subwords of width {width}; export it as hf, or lower `tokenizer.vocabulary`"
                )
            }),
        }
    }
}

/// Why the job's model could not be exported, in one format or at all.
pub fn export_obstacle(job: &Job) -> Option<String> {
    if job.recipe == Recipe::Statistical {
        return Some("a statistical model has no hf or ctranslate2 form; a plain one can be written for Moses".into());
    }
    let start = StartModel::of(job).ok().flatten();
    let inherits = start.as_ref().is_some_and(|model| model.directions.iter().any(|(from, to)| from != to));
    if !inherits && !learns_to_translate(job) {
        let reason = "the model cannot be exported, since `train.weights` leaves no objective that translates; give \
                      `translate` or `back_translate` a weight";
        return Some(reason.to_owned());
    }
    // The sizes that a recipe chooses suit every format.
    let own = || Some((Shape::new(job.model.width?, 1, 1), job.tokenizer.vocabulary?));
    let (shape, vocabulary) = start.map(|model| (model.shape, model.vocabulary)).or_else(own)?;
    let obstacles = [ExportFormat::Hf, ExportFormat::Ctranslate2].map(|format| format.obstacle(shape, vocabulary));
    obstacles.into_iter().flatten().reduce(|one, other| format!("{one}; and {other}"))
}

fn learns_to_translate(job: &Job) -> bool {
    let has_weight = |objective: &Objective| {
        job.train.weights.get(objective).is_none_or(|weight| weight.0.iter().any(|point| point.1 > 0.0))
    };
    let unsupervised: &[_] = match job.recipe {
        Recipe::Auto => &[Objective::Lexicon, Objective::BackTranslate],
        Recipe::Xlm => &[Objective::BackTranslate],
        Recipe::Statistical => &[],
    };
    (back_translates(job) && unsupervised.iter().any(has_weight))
        || (!job.data.parallel.is_empty() && has_weight(&Objective::Translate))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn obstacle(settings: &[(&str, &str)]) -> Option<String> {
        let mut job = Job::default();
        job.data.mono.extend(["a", "b"].map(|language| (language.to_owned(), vec![language.into()])));
        settings.iter().for_each(|(key, value)| job.set(key, value).unwrap());
        export_obstacle(&job)
    }

    #[test]
    fn a_job_that_only_denoises_or_has_a_vast_table_cannot_be_exported() {
        let no_back_translation = ("train.weights.back_translate", "0");
        assert_eq!(obstacle(&[]), None);
        assert_eq!(obstacle(&[no_back_translation]), None);
        assert!(obstacle(&[no_back_translation, ("recipe", "xlm")]).unwrap().contains("no objective"));
        assert_eq!(obstacle(&[("model.width", "4096"), ("tokenizer.vocabulary", "262143")]), None);
        assert!(obstacle(&[("model.width", "4096"), ("tokenizer.vocabulary", "262144")]).unwrap().contains("4 GiB"));
    }
}
