//! The best translations of a line, from those of its sentences.

struct Partial {
    sum: f32,
    /// Its place among the best for the sentences before.
    parent: usize,
    pick: usize,
}

/// The `count` ways to pick one score from each list that have the highest sums, as a place in each list. Every list
/// is in falling order, and so is the result.
pub fn best(lists: &[Vec<f32>], count: usize) -> Vec<Vec<usize>> {
    let mut layers = vec![vec![Partial { sum: 0.0, parent: 0, pick: 0 }]];
    for scores in lists {
        let mut layer = Vec::new();
        for (parent, before) in layers[layers.len() - 1].iter().enumerate() {
            // The others have at least `count` better ones.
            let picks = scores.iter().enumerate().take(count / (parent + 1));
            layer.extend(picks.map(|(pick, score)| Partial { sum: before.sum + score, parent, pick }));
        }
        layer.sort_by(|a, b| b.sum.total_cmp(&a.sum));
        layer.truncate(count);
        layers.push(layer);
    }
    let trace = |mut place: usize| {
        let mut picks = vec![0; lists.len()];
        for (pick, layer) in picks.iter_mut().zip(&layers[1..]).rev() {
            (*pick, place) = (layer[place].pick, layer[place].parent);
        }
        picks
    };
    (0..layers[lists.len()].len()).map(trace).collect()
}

#[cfg(test)]
mod tests {
    use super::best;

    #[test]
    fn they_are_the_first_of_all_combinations() {
        let lists = [vec![0.0, -1.0, -16.5], vec![-3.0], vec![-1.0, -3.0, -9.0], vec![0.0, -4.25]];
        let mut all = Vec::from_iter((0..18).map(|number| vec![number % 3, 0, number / 3 % 3, number / 9]));
        let sum = |picks: &[usize]| picks.iter().zip(&lists).map(|(&pick, scores)| scores[pick]).sum::<f32>();
        all.sort_by(|a, b| sum(b).total_cmp(&sum(a)));
        for count in 1..20 {
            assert_eq!(best(&lists, count), all[..count.min(18)]);
        }
        assert_eq!(best(&[], 3), [[0; 0]]);
    }
}
