//! From the two directions' posteriors to one set of links.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::Link;
use super::model::Posteriors;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Symmetrisation {
    /// The links whose two posteriors have a geometric mean above a half.
    #[default]
    Posterior,
    Intersection,
    Union,
    /// The intersection, grown by neighbours from the union that link a token without links.
    GrowDiag,
    /// Then any link of the union that has a token without links.
    GrowDiagFinal,
    /// Then only those whose tokens both have none.
    GrowDiagFinalAnd,
    /// At most one link for each target token.
    Forward,
    /// At most one link for each source token.
    Reverse,
}

impl Symmetrisation {
    pub const NAMES: [(&str, Self); 8] = [
        ("posterior", Self::Posterior),
        ("intersection", Self::Intersection),
        ("union", Self::Union),
        ("grow-diag", Self::GrowDiag),
        ("grow-diag-final", Self::GrowDiagFinal),
        ("grow-diag-final-and", Self::GrowDiagFinalAnd),
        ("forward", Self::Forward),
        ("reverse", Self::Reverse),
    ];

    pub(super) fn links(self, posteriors: &Posteriors) -> Vec<Link> {
        let Posteriors { targets, forward, reverse } = posteriors;
        let (cells, targets) = (forward.len(), *targets);
        let link = |cell: usize| ((cell / targets) as u16, (cell % targets) as u16);
        if self == Self::Posterior {
            return (0..cells).filter(|&cell| posteriors.mean(cell) > 0.5).map(link).collect();
        }
        let forward = (0..targets).filter_map(|target| likeliest(forward, (target..cells).step_by(targets)));
        let reverse = (0..cells).step_by(targets).filter_map(|start| likeliest(reverse, start..start + targets));
        Vec::from_iter(self.combine(forward.map(link).collect(), reverse.map(link).collect()))
    }

    fn combine(self, forward: BTreeSet<Link>, reverse: BTreeSet<Link>) -> BTreeSet<Link> {
        let free_ends_at_last = match self {
            Self::Forward => return forward,
            Self::Reverse => return reverse,
            Self::Union => return &forward | &reverse,
            Self::Intersection | Self::Posterior => return &forward & &reverse,
            Self::GrowDiag => None,
            Self::GrowDiagFinal => Some(1),
            Self::GrowDiagFinalAnd => Some(2),
        };
        let mut grown = Grown::default();
        forward.intersection(&reverse).for_each(|&link| grown.insert(link));
        grown.grow(&(&forward ^ &reverse));
        if let Some(free_ends) = free_ends_at_last {
            for &link in forward.iter().chain(&reverse) {
                if grown.free_ends(link) >= free_ends {
                    grown.insert(link);
                }
            }
        }
        grown.links
    }
}

impl FromStr for Symmetrisation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::NAMES.iter().find(|(known, _)| *known == name).map(|&(_, method)| method);
        known.ok_or_else(|| format!("choose one of {}", Self::NAMES.map(|(name, _)| name).join(", ")))
    }
}

/// The best of one token's cells, unless having no link is likelier.
fn likeliest(posteriors: &[f32], cells: impl Iterator<Item = usize> + Clone) -> Option<usize> {
    let alone = 1.0 - cells.clone().map(|cell| posteriors[cell]).sum::<f32>();
    cells.max_by(|&one, &other| posteriors[one].total_cmp(&posteriors[other])).filter(|&best| posteriors[best] > alone)
}

#[derive(Default)]
struct Grown {
    links: BTreeSet<Link>,
    sources: BTreeSet<u16>,
    targets: BTreeSet<u16>,
}

impl Grown {
    fn insert(&mut self, (source, target): Link) {
        self.links.insert((source, target));
        self.sources.insert(source);
        self.targets.insert(target);
    }

    fn free_ends(&self, (source, target): Link) -> u8 {
        u8::from(!self.sources.contains(&source)) + u8::from(!self.targets.contains(&target))
    }

    fn touches(&self, (source, target): Link) -> bool {
        let near = |row| self.links.range((row, target.saturating_sub(1))..=(row, target + 1)).next().is_some();
        (source.saturating_sub(1)..=source + 1).any(near)
    }

    fn grow(&mut self, candidates: &BTreeSet<Link>) {
        loop {
            let before = self.links.len();
            for &link in candidates {
                if self.free_ends(link) > 0 && self.touches(link) {
                    self.insert(link);
                }
            }
            if self.links.len() == before {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_heuristic_adds_the_links_that_its_rule_allows() {
        let forward = [(0, 0), (1, 1), (1, 2), (1, 3), (7, 7), (0, 9)];
        let reverse = [(0, 0), (1, 1), (2, 0), (5, 7)];
        let links = |name: &str| {
            Vec::from_iter(name.parse::<Symmetrisation>().unwrap().combine(forward.into(), reverse.into()))
        };
        assert_eq!(links("intersection"), [(0, 0), (1, 1)]);
        assert_eq!(links("grow-diag"), [(0, 0), (1, 1), (1, 2), (1, 3), (2, 0)]);
        assert_eq!(links("grow-diag-final-and"), [(0, 0), (1, 1), (1, 2), (1, 3), (2, 0), (7, 7)]);
        assert_eq!(links("grow-diag-final"), [(0, 0), (0, 9), (1, 1), (1, 2), (1, 3), (2, 0), (5, 7), (7, 7)]);
        assert_eq!(links("union"), links("grow-diag-final"));
    }

    #[test]
    fn growing_never_joins_two_tokens_that_both_have_links() {
        let grown = Symmetrisation::GrowDiagFinal.combine([(0, 0), (0, 1), (1, 1)].into(), [(0, 0), (1, 1)].into());
        assert_eq!(Vec::from_iter(grown), [(0, 0), (1, 1)]);
    }
}
