//! A word's lemma, given its label: the one seen in training, or else by the rule that words like it follow.

use patois_formats::conllu::NONE;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::labels::{Labels, Views};
use crate::lexicon::Entry;
use crate::{hash, mix, prefix, suffix};

const LONGEST_SUFFIX: usize = 6;
const LONGEST_PREFIX: usize = 4;
/// How much likelier a rule is if it leads to a lemma that training saw in this category.
const KNOWN_LEMMA: f32 = 30.0;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Rule {
    cut_start: String,
    cut_end: String,
    add_end: String,
}

#[derive(Default)]
pub(crate) struct Lemmatizer {
    /// The commonest entry by form and [`contexts`].
    seen: FxHashMap<u64, usize>,
    /// By category.
    lemmas: FxHashSet<u64>,
    rules: Vec<Rule>,
    /// By context and suffix, how many forms follow each rule.
    followers: FxHashMap<u64, Vec<(usize, f32)>>,
    /// By context, how many more capitalised forms keep their capital than lose it.
    capitals: FxHashMap<u64, i32>,
}

/// From the narrowest to the widest. For a word without tags, all three are the widest.
fn contexts(views: &Views) -> [u64; 3] {
    [views.whole, views.category, 0]
}

impl Lemmatizer {
    pub(crate) fn new(entries: &[Entry], labels: &Labels) -> Self {
        let (mut this, mut numbers) = (Self::default(), FxHashMap::default());
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.lemma != NONE) {
            let views = entry.label.map_or(Views::default(), |label| *labels.views(label));
            let (form, lemma) = (entry.form.to_lowercase(), entry.lemma.to_lowercase());
            this.lemmas.insert(mix(views.category, hash(&lemma)));
            let rule = *numbers.entry(Rule::between(&form, &lemma)).or_insert_with_key(|rule| {
                this.rules.push(rule.clone());
                this.rules.len() - 1
            });
            for context in contexts(&views) {
                let best = this.seen.entry(mix(context, hash(&entry.form))).or_insert(at);
                if entry.count > entries[*best].count {
                    *best = at;
                }
                if entry.form != form {
                    *this.capitals.entry(context).or_default() += if entry.lemma == lemma { -1 } else { 1 };
                }
            }
            // A rule tells nothing of words that merely share fewer letters than it cuts.
            let shortest = this.rules[rule].cut_end.chars().count();
            for context in &contexts(&views)[..2] {
                for letters in shortest..=shortest.max(LONGEST_SUFFIX).min(form.chars().count()) {
                    let followers = this.followers.entry(mix(*context, hash(suffix(&form, letters)))).or_default();
                    match followers.iter_mut().find(|(known, _)| *known == rule) {
                        Some((_, forms)) => *forms += 1.0,
                        None => followers.push((rule, 1.0)),
                    }
                }
            }
        }
        this
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub(crate) fn lemma(&self, form: &str, views: &Views, entries: &[Entry]) -> String {
        let seen = |context: u64, form: &str| self.seen.get(&mix(context, hash(form))).map(|&at| &entries[at].lemma);
        if let Some(lemma) = seen(views.whole, form) {
            return lemma.clone();
        }
        let (lower, contexts) = (form.to_lowercase(), contexts(views));
        let as_lower = || seen(views.whole, &lower).or(seen(views.category, form)).or(seen(views.category, &lower));
        if let Some(lemma) = as_lower() {
            return lemma.clone();
        }
        let mut chances: Vec<(usize, f32)> = Vec::new();
        for letters in 0..=lower.chars().count().min(LONGEST_SUFFIX) {
            let ending = hash(suffix(&lower, letters));
            for (context, trust) in [(views.category, 0.02), (views.whole, 1.0)] {
                let Some(followers) = self.followers.get(&mix(context, ending)) else { continue };
                let all: f32 = followers.iter().map(|(_, forms)| forms).sum();
                let weight = trust * 3f32.powi(letters as i32) / (all + 1.0);
                for &(rule, forms) in followers {
                    match chances.iter_mut().find(|(known, _)| *known == rule) {
                        Some((_, chance)) => *chance += weight * forms,
                        None => chances.push((rule, weight * forms)),
                    }
                }
            }
        }
        if let Some(lemma) = seen(0, form).filter(|_| chances.is_empty()) {
            return lemma.clone();
        }
        let judged = chances.into_iter().filter_map(|(rule, chance)| {
            let lemma = self.rules[rule].apply(&lower, &lower)?;
            let is_known = self.lemmas.contains(&mix(views.category, hash(&lemma)));
            Some((rule, if is_known { KNOWN_LEMMA * chance } else { chance }))
        });
        let best = judged.max_by(|one, other| one.1.total_cmp(&other.1));
        let keeps_capital =
            contexts.iter().find_map(|context| self.capitals.get(context)).is_some_and(|more| *more > 0);
        let cased = if keeps_capital { form } else { &lower };
        best.and_then(|(rule, _)| self.rules[rule].apply(&lower, cased)).unwrap_or_else(|| cased.into())
    }
}

impl Rule {
    fn between(form: &str, lemma: &str) -> Self {
        let shared = |rest: &str| rest.chars().zip(lemma.chars()).take_while(|(one, other)| one == other).count();
        let starts = (1..=LONGEST_PREFIX).map(|letters| prefix(form, letters));
        let mut starts = starts.filter(|start| shared(&form[start.len()..]) >= shared(form) + 3);
        let (cut_start, rest) = form.split_at(starts.next().map_or(0, str::len));
        let stem = prefix(rest, shared(rest)).len();
        Self { cut_start: cut_start.into(), cut_end: rest[stem..].into(), add_end: lemma[stem..].into() }
    }

    /// The stem is taken from `cased`.
    fn apply(&self, lower: &str, cased: &str) -> Option<String> {
        let stem = lower.strip_prefix(&self.cut_start)?.strip_suffix(&self.cut_end).filter(|stem| !stem.is_empty())?;
        let cased_stem = cased.get(self.cut_start.len()..cased.len().saturating_sub(self.cut_end.len()));
        Some(cased_stem.filter(|cased| cased.to_lowercase() == stem).unwrap_or(stem).to_string() + &self.add_end)
    }
}
