use patois_job::Work;
use serde_json::json;

use super::*;

fn stage(mode: Mode) -> Stage {
    Stage { name: "s".into(), key: "k".into(), mode, work: Work::Tokenizer { samples: Vec::new(), vocabulary: 0 } }
}

fn save(storage: &Storage, stage: &Stage, step: u64, generation: u64, last: bool) -> Committed {
    let folder = stage.folder().join(format!("checkpoints/{step}-g{generation}"));
    let manifest =
        json!({"version": 1, "step": step, "generation": generation, "last": last, "stage": "s", "seconds": 0});
    versioned::write_durably(&storage.root.join(&folder).join(MANIFEST), manifest.to_string().as_bytes()).unwrap();
    Committed { checkpoint: Checkpoint { folder, step, generation, last }, seconds: 0.0 }
}

#[test]
fn manifests_stand_in_only_for_a_store_that_has_lost_them() {
    let root = tempfile::tempdir().unwrap();
    let (storage, stage) = (Storage::cluster(root.path()).unwrap(), stage(Mode::Gang { steps: 20 }));
    let checkpoints = vec![save(&storage, &stage, 5, 1, false), save(&storage, &stage, 10, 2, false)];
    fs::create_dir(storage.root.join(stage.folder()).join("checkpoints/15-g2")).unwrap();
    storage.claim(&stage, 3).unwrap();
    let stored = |generation| StageRecord { generation, oldest: 1, checkpoints: checkpoints[..1].to_vec() };
    assert_eq!(storage.survey(&stage, Some(stored(3))).unwrap().record, stored(3));
    let rebuilt = StageRecord { generation: 3, oldest: 3, checkpoints: checkpoints.clone() };
    assert_eq!(storage.survey(&stage, None).unwrap().record, rebuilt);
    assert_eq!(storage.survey(&stage, Some(stored(1))).unwrap().record, rebuilt);
}

#[test]
fn only_the_stored_generation_adds_checkpoints_that_no_leader_heard_of() {
    let root = tempfile::tempdir().unwrap();
    let (storage, stage) = (Storage::cluster(root.path()).unwrap(), stage(Mode::Gang { steps: 40 }));
    let [committed, _stale, unheard] =
        [(5, 1), (30, 1), (10, 2)].map(|(step, generation)| save(&storage, &stage, step, generation, false));
    let stored = StageRecord { generation: 2, oldest: 1, checkpoints: vec![committed.clone()] };
    assert_eq!(storage.survey(&stage, Some(stored)).unwrap().record.checkpoints, [committed, unheard]);
}

#[test]
fn a_sweep_spares_what_is_recorded_last_or_still_being_written() {
    let root = tempfile::tempdir().unwrap();
    let (storage, stage) = (Storage::cluster(root.path()).unwrap(), stage(Mode::Gang { steps: 40 }));
    let saved = [(5, 1, true), (30, 1, false), (10, 2, false), (15, 2, false), (20, 2, false), (25, 2, false)]
        .map(|(step, generation, last)| save(&storage, &stage, step, generation, last));
    storage.sweep(&stage, &StageRecord { generation: 2, oldest: 2, checkpoints: saved[3..5].to_vec() }).unwrap();
    let left = names_in(&storage.root.join(stage.folder()).join("checkpoints")).unwrap();
    assert_eq!(left, ["15-g2", "20-g2", "25-g2", "5-g1"]);
}

#[test]
fn results_belong_to_their_mode_and_an_unknown_version_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let (storage, map) = (Storage::cluster(root.path()).unwrap(), stage(Mode::Map { tasks: 2 }));
    let task = KeptTask { output: json!(7), seconds: 0.5 };
    storage.keep_task(&map, 1, &task).unwrap();
    assert_eq!(storage.survey(&map, None).unwrap().tasks, [(1, task)].into());
    let finished = Finished { stage: map.clone(), outputs: vec![json!(6), json!(7)], seconds: 0.1 };
    storage.finish(&finished).unwrap();
    assert_eq!(storage.survey(&map, None).unwrap().finished, Some(finished));
    assert_eq!(storage.survey(&stage(Mode::Map { tasks: 3 }), None).unwrap().finished, None);

    fs::write(storage.of_mode(&map, "finished", ".json"), r#"{"version": 9}"#).unwrap();
    let error = storage.survey(&map, None).unwrap_err().to_string();
    assert!(error.contains("finished-map-2.json has version 9"), "{error}");
}

#[test]
fn a_long_log_is_paged_in_whole_lines() {
    let root = tempfile::tempdir().unwrap();
    let storage = Storage::cluster(root.path()).unwrap();
    let line = "ž".repeat(5000);
    storage.append_log(Some("a"), std::time::UNIX_EPOCH, &format!("{line}\n").repeat(200)).unwrap();
    let (first, next) = storage.read_log(Some("a"), 0).unwrap();
    let (second, end) = storage.read_log(Some("a"), next).unwrap();
    assert!(!second.is_empty() && first.iter().chain(&second).all(|read| read.ends_with(&line)));
    assert_eq!((first.len() + second.len(), end), (200, storage.log_length(Some("a"))));
}
