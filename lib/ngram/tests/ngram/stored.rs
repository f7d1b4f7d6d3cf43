use patois_ngram::{Model, Settings, train_into};

use crate::{assert_refused, lines, scores, text, train};

#[test]
fn every_way_of_storing_gives_the_same_model() {
    let (folder, training) = (tempfile::tempdir().unwrap(), text(300, 100, 1));
    let (model, saved, trained) = (train(&training, 5, &[]), folder.path().join("a"), folder.path().join("new/b"));
    model.save(&saved).unwrap();
    train_into(lines(&training), &Settings::default(), &trained).unwrap();
    let embedded = serde_json::from_str(&serde_json::to_string(&model).unwrap()).map_err(Into::into);
    for copy in [Model::open(&saved), Model::open(&trained), Model::from_bytes(model.bytes().into()), embedded] {
        let copy = copy.unwrap();
        assert!(copy.bytes() == model.bytes());
        assert_eq!(scores(&copy, &training[0]), scores(&model, &training[0]));
    }
}

#[test]
fn any_damage_is_refused() {
    let whole = train(&["a b c", "b c"], 3, &[]).bytes().to_vec();
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 4;
        let cause = match at {
            0..8 => "not a language model",
            8..16 => "version",
            16..128 => "header is damaged",
            _ => "checksum",
        };
        assert_refused(Model::from_bytes(changed), &[cause]);
        assert_refused(Model::from_bytes(whole[..at].into()), &[if at < 8 { cause } else { "header" }]);
    }
}
