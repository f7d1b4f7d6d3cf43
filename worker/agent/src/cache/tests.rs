use std::fs;

use patois_job::{Mode, RawCorpus, Stage, Work};
use patois_proto::trainer::Checkpoint;
use tempfile::TempDir;

use super::*;

const ROOTS: [&str; 2] = ["s3://bucket/one", "s3://bucket/two"];

struct World {
    folder: TempDir,
    buckets: [Bucket; 2],
    told: Arc<Mutex<Vec<Report>>>,
}

impl World {
    /// The first root has the files `a` to `d`, each of ten bytes.
    async fn new() -> Self {
        let buckets = ROOTS.map(|root| Bucket::in_memory(root.as_ref()).unwrap());
        for name in ["a", "b", "c", "d"] {
            buckets[0].write(name.as_ref(), name.repeat(10).as_bytes()).await.unwrap();
        }
        Self { folder: tempfile::tempdir().unwrap(), buckets, told: Arc::default() }
    }

    /// Of a worker that has just started.
    fn cache(&self, bytes: u64) -> Cache {
        let cache = Cache::new(Settings { folder: self.folder.path().into(), bytes });
        locked(&cache.0.buckets).extend(self.buckets.iter().map(|bucket| (bucket.url().into(), bucket.clone())));
        cache
    }

    fn tell(&self) -> Tell {
        let told = self.told.clone();
        Arc::new(move |report| locked(&told).push(report))
    }

    /// With the folder that the trainer takes for the root. Each letter of `files` is an input.
    async fn fetch(&self, cache: &Cache, root: usize, files: &str) -> Result<(Desk, PathBuf)> {
        let root = PathBuf::from(ROOTS[root]);
        let sides = vec![files.chars().map(|name| root.join(name.to_string())).collect()];
        let work = Work::Clean {
            corpora: vec![RawCorpus { name: "x".into(), sides }],
            max_words: 1,
            shard_lines: 1,
            held_out: Vec::new(),
        };
        let stage = Stage { name: "s".into(), key: "k".into(), mode: Mode::Map { tasks: 1 }, work };
        let (run, role) = (root.join("runs/j"), Role::Task { index: 0 });
        let assignment = Assignment { root, run, stage, role, checkpoint_steps: None };
        let desk = cache.clone().fetch(assignment.clone(), self.tell()).await?;
        let root = desk.localise(assignment).root;
        Ok((desk, root))
    }

    async fn read(&self, cache: &Cache, root: usize, name: &str) -> Option<String> {
        let (_desk, root) = self.fetch(cache, root, name).await.unwrap();
        fs::read_to_string(root.join(name)).ok()
    }

    /// The first letter of each copy.
    fn copies(&self, shelf: &str) -> String {
        let files = fs::read_dir(self.folder.path().join(shelf).join("copies")).unwrap();
        let mut letters = Vec::from_iter(files.map(|file| fs::read(file.unwrap().path()).unwrap()[0]));
        letters.sort_unstable();
        String::from_utf8(letters).unwrap()
    }
}

#[tokio::test]
async fn the_least_recently_used_copy_that_nobody_needs_goes_first() {
    let world = World::new().await;
    let cache = world.cache(30);
    let held = world.fetch(&cache, 0, "a").await.unwrap();
    for name in ["b", "c", "b", "d"] {
        world.read(&cache, 0, name).await.unwrap();
    }
    assert_eq!(world.copies("v1-0"), "abd");
    let error = world.fetch(&cache, 0, "abcd").await.err().unwrap().to_string();
    assert!(error.contains("take 40 B") && error.contains("--cache-size is 30 B"), "{error}");

    let release = async {
        while locked(&world.told).is_empty() {
            sleep(Duration::from_millis(5)).await;
        }
        assert_eq!(world.copies("v1-0"), "abd");
        drop(held);
    };
    let (fetched, ()) = tokio::join!(world.fetch(&cache, 0, "bcd"), release);
    assert!(fetched.is_ok() && world.copies("v1-0") == "bcd");
}

#[tokio::test]
async fn no_copy_stands_for_a_changed_or_removed_file_or_for_another_roots() {
    let world = World::new().await;
    let cache = world.cache(100);
    assert_eq!(world.read(&cache, 0, "a").await.unwrap(), "aaaaaaaaaa");
    world.buckets[1].write("a".as_ref(), b"other root").await.unwrap();
    assert_eq!(world.read(&cache, 1, "a").await.unwrap(), "other root");
    world.buckets[0].write("a".as_ref(), b"made again").await.unwrap();
    assert_eq!(world.read(&cache, 0, "a").await.unwrap(), "made again");
    world.buckets[0].remove(&["a".into()]).await.unwrap();
    assert_eq!(world.read(&cache, 0, "a").await, None);
}

#[tokio::test]
async fn each_running_worker_has_its_own_folder_and_checks_what_it_inherits() {
    let world = World::new().await;
    let (first, second) = (world.cache(100), world.cache(100));
    let (desk, root) = world.fetch(&first, 0, "abc").await.unwrap();
    world.read(&second, 0, "d").await.unwrap();
    assert_eq!([world.copies("v1-0"), world.copies("v1-1")], ["abc", "d"]);
    fs::write(root.join("a"), "xxxxxxxxxx").unwrap();
    fs::write(root.join("b"), "y").unwrap();
    drop((desk, first));
    let _desk = world.fetch(&world.cache(100), 0, "ab").await.unwrap();
    assert_eq!(world.copies("v1-0"), "abc");
}

#[tokio::test]
async fn damage_is_laid_to_the_bucket_only_if_the_copy_is_true() {
    let world = World::new().await;
    let cache = world.cache(100);
    for (spoils, blamed) in [(true, Fault::Storage), (false, Fault::Damaged("s3://bucket/one/a".into()))] {
        let (desk, root) = world.fetch(&cache, 0, "a").await.unwrap();
        assert_eq!(fs::read(root.join("a")).unwrap(), b"aaaaaaaaaa");
        if spoils {
            fs::write(root.join("a"), "aaaaxaaaaa").unwrap();
        }
        let mut outbox = Outbox::new(desk, &Role::Task { index: 0 }, world.tell());
        let cause = format!("{} is damaged", root.join("a").display());
        let failure = outbox.screen(Report::Failed { cause, fault: Fault::Damaged(root.join("a")) }).unwrap();
        let Report::Failed { cause, fault } = outbox.close(failure).await else { panic!("it failed") };
        assert!(fault == blamed && cause.ends_with("s3://bucket/one/a is damaged"), "{fault:?}: {cause}");
    }
}

#[tokio::test]
async fn a_superseded_checkpoint_is_skipped_and_the_last_is_there_before_the_closing_report() {
    let world = World::new().await;
    let (desk, root) = world.fetch(&world.cache(100), 0, "a").await.unwrap();
    let mut outbox = Outbox::new(desk, &Role::Member(Member { generation: 2, ..Member::default() }), world.tell());
    let saved = [(1, 2), (2, 2), (3, 2), (9, 1)].map(|(step, generation)| {
        let folder = PathBuf::from(format!("checkpoints/{step}"));
        fs::create_dir_all(root.join(&folder)).unwrap();
        for name in ["manifest.json", "metrics.jsonl"] {
            fs::write(root.join(&folder).join(name), step.to_string()).unwrap();
        }
        let report = Report::Saved(Checkpoint { folder, step, generation, last: false });
        assert_eq!(outbox.screen(report.clone()), None);
        report
    });
    assert_eq!(outbox.close(Report::Stopped).await, Report::Stopped);
    assert_eq!(*locked(&world.told), saved[2..3]);
    let stored = world.buckets[0].list("checkpoints".as_ref()).await.unwrap();
    let stored = Vec::from_iter(stored.iter().map(|object| object.path.to_str().unwrap()));
    assert_eq!(stored, ["checkpoints/3/manifest.json", "checkpoints/3/metrics.jsonl"]);
    assert_eq!(world.buckets[0].read("runs/j/metrics.jsonl".as_ref()).await.unwrap().unwrap(), "3");
}
