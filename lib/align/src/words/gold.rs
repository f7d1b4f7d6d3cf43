//! Gold links, and the alignment error rate of Och and Ney.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use patois_corpus::Source;
use patois_corpus::is_blank;
use serde::Serialize;

use super::files::all_lines;
use super::{Link, ParallelText, tokens};

/// For each of the first pairs, its links from 0, and whether each is sure.
pub struct Gold(Vec<BTreeMap<[usize; 2], bool>>);

/// The rates are percentages.
#[derive(Debug, PartialEq, Serialize)]
pub struct Accuracy {
    pub aer: f64,
    /// Of the links found, those that are sure or possible.
    pub precision: f64,
    /// Of the sure links, those that were found.
    pub recall: f64,
    pub pairs: usize,
}

impl Gold {
    /// Line N has the links of pair N: `i-j` if sure, `ipj` or `i?j` if possible. Positions count from `base`. Without
    /// one, the links must fit the sentences in only one of the two numberings.
    pub fn read(path: &Source, text: &ParallelText, base: Option<usize>) -> Result<Self> {
        let (file, mut lines) = (path, all_lines(path)?);
        lines.truncate(lines.iter().rposition(|line| !is_blank(line)).map_or(0, |last| last + 1));
        ensure!(
            lines.len() <= text.sources.len(),
            "{file} has {} lines but the text has {}: line N must hold the links of pair N",
            lines.len(),
            text.sources.len()
        );
        let parse_line = |(line, number): (&String, usize)| {
            let unreadable = |link| {
                anyhow!(
                    "{file}, line {number}: {link:?} is not a link: write 3-4 for a sure one, 3p4 for a possible one"
                )
            };
            tokens(line).map(|link| parse(link).ok_or_else(|| unreadable(link))).collect()
        };
        let written: Vec<Vec<_>> = lines.iter().zip(1..).map(parse_line).collect::<Result<_>>()?;
        ensure!(
            written.iter().flatten().any(|&(_, sure)| sure),
            "{file} has no sure link, so recall has no meaning: write sure links as 3-4"
        );
        let counted_from = |base: usize| {
            let mut gold = vec![BTreeMap::new(); written.len()];
            for (pair, links) in written.iter().enumerate() {
                let [sources, targets] = [&text.sources, &text.targets].map(|lines| tokens(&lines[pair]).count());
                for &([source, target], sure) in links {
                    ensure!(
                        (base..base + sources).contains(&source) && (base..base + targets).contains(&target),
                        "{file}, line {}: counted from {base}, the link {source}-{target} lies outside a pair of \
                         {sources} and {targets} tokens",
                        pair + 1
                    );
                    *gold[pair].entry([source - base, target - base]).or_default() |= sure;
                }
            }
            Ok(Self(gold))
        };
        let cure = "the gold pairs must come first in the text, with the same tokens, and each link's source first";
        match base.map(counted_from) {
            Some(gold) => gold.map_err(|error| anyhow!("{error}: check --gold-base; {cure}")),
            None => match (counted_from(0), counted_from(1)) {
                (Ok(gold), Err(_)) | (Err(_), Ok(gold)) => Ok(gold),
                (Ok(_), Ok(_)) => bail!("the links of {file} may count from 0 or from 1: say which with --gold-base"),
                (Err(from_0), Err(from_1)) => bail!("{from_0}; and {from_1}: {cure}"),
            },
        }
    }

    pub fn score(&self, links: &[Vec<Link>]) -> Accuracy {
        let (mut found, mut sure, mut found_sure, mut found_possible) = (0, 0, 0, 0);
        for (gold, links) in self.0.iter().zip(links) {
            found += links.len();
            sure += gold.values().filter(|&&sure| sure).count();
            for &is_sure in links.iter().filter_map(|&(source, target)| gold.get(&[source.into(), target.into()])) {
                found_possible += 1;
                found_sure += usize::from(is_sure);
            }
        }
        let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole.max(1) as f64;
        Accuracy {
            aer: 100.0 - percent(found_sure + found_possible, found + sure),
            precision: percent(found_possible, found),
            recall: percent(found_sure, sure),
            pairs: self.0.len(),
        }
    }
}

fn parse(link: &str) -> Option<([usize; 2], bool)> {
    let (source, target) = link.split_once(['-', 'p', '?'])?;
    Some(([source.parse().ok()?, target.parse().ok()?], link.contains('-')))
}
