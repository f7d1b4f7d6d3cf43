use patois_corpus::{Encoded, Rows, Shards, Tokenizer, encode_shard, write_shard};
use tempfile::tempdir;

use crate::{assert_refused, sentences};

#[test]
fn rows_come_back_across_shards_with_empty_ones_between() {
    let folder = tempdir().unwrap();
    let rows: Vec<Vec<Vec<u32>>> = (0..9).map(|row| vec![(0..row).collect(), vec![70_000 + row]]).collect();
    let files = [0..0, 0..1, 1..1, 1..5, 5..9].map(|range| {
        let path = folder.path().join(format!("{range:?}"));
        write_shard(rows[range].iter().cloned().map(Ok), &path).unwrap();
        path
    });
    let shards = Shards::open(&files).unwrap();
    assert_eq!((shards.len(), shards.tokens(0), shards.tokens(1)), (9, 36, 9));
    for (index, row) in (0..).zip(&rows) {
        assert_eq!([0, 1].map(|side| shards.sentence(index, side).unwrap()), row[..]);
    }
    assert_refused(shards.sentence(9, 0), &["no row 9"]);
    assert_refused(shards.sentence(0, 2), &["no side 2"]);
    assert_eq!(Shards::open(&files[..1]).unwrap().tokens(1), 0);
}

#[test]
fn a_row_is_dropped_whole_when_a_side_has_too_many_tokens() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("shard");
    let tokenizer = Tokenizer::train(&sentences(200), 500).unwrap();
    let rows = [Ok(Rows::new([["ka", "ka ka ka ka"], ["ka ka ka", "ka"]]))];
    let encoded = encode_shard(rows.into_iter(), &tokenizer, 3, &path).unwrap();
    assert_eq!(encoded, Encoded { sentences: 1, tokens: vec![3, 1], too_many_tokens: 1, longest: 3 });
    assert_eq!(tokenizer.decode(Shards::open(&[path]).unwrap().sentence(0, 0).unwrap()).unwrap(), "ka ka ka");
}
