use std::time::UNIX_EPOCH;

use patois_job::{Finished, MANIFEST_FILE, Mode, Stage, Work};
use patois_proto::trainer::Checkpoint;
use serde_json::json;

use super::*;
use crate::core::{Committed, KeptTask, StageRecord};

pub fn in_memory() -> Storage {
    Storage::in_bucket(Bucket::in_memory("s3://bucket/prefix".as_ref()).unwrap())
}

pub fn on_both(test: impl Fn(Storage)) {
    let root = tempfile::tempdir().unwrap();
    test(Storage::cluster(root.path()).unwrap());
    test(in_memory());
}

pub fn put(storage: &Storage, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let mut draft = storage.medium.draft(path.as_ref()).unwrap();
    draft.write(content.as_ref()).unwrap();
    draft.finish().unwrap();
}

fn stage(mode: Mode) -> Stage {
    Stage { name: "s".into(), key: "k".into(), mode, work: Work::Tokenizer { samples: Vec::new(), vocabulary: 0 } }
}

fn save(storage: &Storage, stage: &Stage, step: u64, generation: u64, last: bool) -> Committed {
    let folder = stage.folder().join(format!("checkpoints/{step}-g{generation}"));
    let manifest =
        json!({"version": 1, "step": step, "generation": generation, "last": last, "stage": "s", "seconds": 0});
    put(storage, folder.join(MANIFEST_FILE), manifest.to_string());
    Committed { checkpoint: Checkpoint { folder, step, generation, last }, seconds: 0.0 }
}

#[test]
fn manifests_stand_in_only_for_a_store_that_has_lost_them() {
    on_both(|storage| {
        let stage = stage(Mode::Gang { steps: 20 });
        let checkpoints = vec![save(&storage, &stage, 5, 1, false), save(&storage, &stage, 10, 2, false)];
        put(&storage, stage.folder().join("checkpoints/15-g2/weights"), "half");
        storage.claim(&stage, 3).unwrap();
        let stored = |generation| StageRecord { generation, oldest: 1, checkpoints: checkpoints[..1].to_vec() };
        assert_eq!(storage.survey(&stage, Some(stored(3))).unwrap().record, stored(3));
        let rebuilt = StageRecord { generation: 3, oldest: 3, checkpoints: checkpoints.clone() };
        assert_eq!(storage.survey(&stage, None).unwrap().record, rebuilt);
        assert_eq!(storage.survey(&stage, Some(stored(1))).unwrap().record, rebuilt);
    });
}

#[test]
fn only_the_stored_generation_adds_checkpoints_that_no_leader_heard_of() {
    on_both(|storage| {
        let stage = stage(Mode::Gang { steps: 40 });
        let [committed, _stale, unheard] =
            [(5, 1), (30, 1), (10, 2)].map(|(step, generation)| save(&storage, &stage, step, generation, false));
        let stored = StageRecord { generation: 2, oldest: 1, checkpoints: vec![committed.clone()] };
        assert_eq!(storage.survey(&stage, Some(stored)).unwrap().record.checkpoints, [committed, unheard]);
    });
}

#[test]
fn a_sweep_spares_what_is_recorded_last_or_still_being_written() {
    on_both(|storage| {
        let stage = stage(Mode::Gang { steps: 40 });
        let saved = [(5, 1, true), (30, 1, false), (10, 2, false), (15, 2, false), (20, 2, false), (25, 2, false)]
            .map(|(step, generation, last)| save(&storage, &stage, step, generation, last));
        let checkpoints = stage.folder().join("checkpoints");
        put(&storage, checkpoints.join("12-g2/weights"), "half");
        storage.sweep(&stage, &StageRecord { generation: 2, oldest: 2, checkpoints: saved[3..5].to_vec() }).unwrap();
        let left = Vec::from_iter(storage.medium.files(&checkpoints).unwrap().into_iter().map(|(path, _)| path));
        assert_eq!(left, ["15-g2", "20-g2", "25-g2", "5-g1"].map(|name| checkpoints.join(name).join(MANIFEST_FILE)));
    });
}

#[test]
fn results_belong_to_their_mode_and_an_unknown_version_is_refused() {
    on_both(|storage| {
        let map = stage(Mode::Map { tasks: 2 });
        let task = KeptTask { output: json!(7), seconds: 0.5 };
        storage.keep_task(&map, 1, &task).unwrap();
        assert_eq!(storage.survey(&map, None).unwrap().tasks, [(1, task)].into());
        let finished = Finished { stage: map.clone(), outputs: vec![json!(6), json!(7)], seconds: 0.1 };
        storage.finish(&finished).unwrap();
        assert_eq!(storage.survey(&map, None).unwrap().finished, Some(finished));
        assert_eq!(storage.survey(&stage(Mode::Map { tasks: 3 }), None).unwrap().finished, None);
        storage.discard(&map).unwrap();
        assert_eq!(storage.medium.files(&map.folder()).unwrap(), []);

        put(&storage, map.folder().join("finished-map-2.json"), r#"{"version": 9}"#);
        let error = storage.survey(&map, None).unwrap_err().to_string();
        assert!(error.contains("finished-map-2.json has version 9"), "{error}");
    });
}

#[test]
fn a_long_log_is_paged_in_whole_lines() {
    on_both(|storage| {
        let line = |number| format!("{number} {}", "ž".repeat(5000));
        for number in 0..200 {
            for log in [Some("a"), None] {
                storage.append_log(log, UNIX_EPOCH, &line(number)).unwrap();
            }
            if number % 7 == 0 {
                storage.flush().unwrap();
            }
        }
        let all = Vec::from_iter((0..200).map(|number| format!("1970-01-01T00:00:00Z {}", line(number))));
        let (first, next) = storage.read_log(Some("a"), 0).unwrap();
        let (second, end) = storage.read_log(Some("a"), next).unwrap();
        assert!(!second.is_empty() && [first, second].concat() == all);
        assert_eq!(end, storage.log_length(Some("a")));
        let (events, _) = storage.read_log(None, 0).unwrap();
        assert!((100..200).contains(&events.len()) && all.ends_with(&events));
    });
}

#[test]
fn leaders_take_turns_at_a_log_in_a_bucket() {
    let bucket = Bucket::in_memory("s3://bucket".as_ref()).unwrap();
    let leaders = [(); 2].map(|()| Storage::in_bucket(bucket.clone()));
    for (leader, line) in [(0, "a"), (1, "b"), (0, "c")] {
        leaders[leader].append_log(None, UNIX_EPOCH, line).unwrap();
        leaders[leader].flush().unwrap();
    }
    let (lines, _) = leaders[1].read_log(None, 0).unwrap();
    assert_eq!(String::from_iter(lines.iter().filter_map(|line| line.chars().last())), "abc");
}
