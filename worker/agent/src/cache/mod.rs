//! How a worker serves a root in a bucket. Trainers know only folders, so each assignment gets a [`Desk`]: a folder
//! that stands for the root, with links to its inputs on the [`Shelf`]. What it writes there leaves by an [`Outbox`].

mod desk;
mod outbox;
mod shelf;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use patois_bucket::{Bucket, Object, Outage};
use patois_job::{Input, OPTIMISER_FILE, Reader};
use patois_proto::trainer::{Assignment, Fault, Member, Report, Role};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

pub use desk::Desk;
pub use outbox::Outbox;
use shelf::Shelf;

const FILES_AT_ONCE: usize = 4;
const LISTINGS_AT_ONCE: usize = 16;
/// A gang that regroups waits so long to hear whether its files have changed.
const RECALL_AFTER: Duration = Duration::from_secs(1);
const MOST_LISTINGS: usize = 4096;
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Settings {
    pub folder: PathBuf,
    /// For the copies of the bucket's files.
    pub bytes: u64,
}

/// Sends a report of one assignment to the coordinator.
pub type Tell = Arc<dyn Fn(Report) + Send + Sync>;

/// Shared by a node's slots. It touches no disk until an assignment's root is a bucket.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    settings: Settings,
    shelf: OnceCell<Arc<Shelf>>,
    buckets: Mutex<HashMap<PathBuf, Bucket>>,
    /// What gangs' inputs last consisted of, by root, so that a gang can regroup during an outage.
    listings: Mutex<HashMap<(PathBuf, Input), Vec<Object>>>,
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("no holder panics")
}

/// Whatever outlasts [`patiently`] lies with this worker: its credentials, its disk or its `--cache-size`.
pub fn unfit(error: anyhow::Error) -> Report {
    Report::Failed { cause: format!("{error:#}"), fault: Fault::Unfit }
}

/// For the job's log and the worker's.
fn note(tell: &Tell, line: String) {
    tracing::warn!("{line}");
    tell(Report::Log { line: format!("on {}: {line}", rustix::system::uname().nodename().to_string_lossy()) });
}

/// Tries again for as long as an outage lasts. Transfers that share `complained` tell of it once.
async fn patiently<T, F>(tell: &Tell, complained: &AtomicBool, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    loop {
        match attempt().await {
            Err(error) if error.is::<Outage>() => {
                if !complained.swap(true, Relaxed) {
                    note(tell, format!("{error:#}; trying again until it answers"));
                }
            }
            outcome => return outcome,
        }
        sleep(PAUSE).await;
    }
}

/// A loader is given only the first of its checkpoints.
pub fn reader(role: &Role) -> Reader<'_> {
    match role {
        Role::Task { index } => Reader::Task(*index),
        Role::Member(Member { only_saves: true, .. }) => Reader::Saver,
        Role::Member(Member { rank: 0, donated: None, resume, .. }) => {
            Reader::Loader(resume.first().map(|checkpoint| checkpoint.folder.as_path()))
        }
        Role::Member(_) => Reader::Member,
    }
}

/// What is missing is left for the trainer to find.
async fn objects_of(bucket: &Bucket, input: &Input) -> Result<Vec<Object>> {
    let files = match input {
        Input::File(path) => vec![path.strip_prefix(bucket.url()).unwrap_or(path).into()],
        Input::Text(cleaned, shards) => patois_corpus::text_shard_files(cleaned, shards.clone()),
        Input::Folder(folder) => return bucket.list(folder).await,
        Input::Model(folder) => {
            let objects = bucket.list(folder).await?.into_iter();
            return Ok(objects.filter(|object| !object.path.ends_with(OPTIMISER_FILE)).collect());
        }
    };
    let found = futures_util::future::try_join_all(files.iter().map(|file| bucket.find(file))).await?;
    Ok(found.into_iter().flatten().collect())
}

impl Cache {
    pub fn new(settings: Settings) -> Self {
        let (shelf, buckets, listings) = Default::default();
        Self(Arc::new(Shared { settings, shelf, buckets, listings }))
    }

    /// Waits out outages, and waits for room that other assignments hold.
    pub async fn fetch(self, assignment: Assignment, tell: Tell) -> Result<Desk> {
        let (bucket, shelf) = (self.bucket(&assignment.root).await?, self.shelf().await?);
        let reader = reader(&assignment.role);
        let inputs = assignment.stage.work.inputs(reader);
        let attempt = || async {
            let objects = self.list(&bucket, &inputs, reader).await?;
            Desk::lay(self.clone(), &shelf, &bucket, &assignment, objects, &tell).await
        };
        patiently(&tell, &AtomicBool::default(), attempt).await
    }

    async fn bucket(&self, root: &Path) -> Result<Bucket> {
        if let Some(bucket) = locked(&self.0.buckets).get(root) {
            return Ok(bucket.clone());
        }
        let bucket = Bucket::connect(root).await?;
        locked(&self.0.buckets).insert(root.into(), bucket.clone());
        Ok(bucket)
    }

    async fn shelf(&self) -> Result<Arc<Shelf>> {
        let settings = self.0.settings.clone();
        let open = || async { spawn_blocking(move || Shelf::open(&settings).map(Arc::new)).await? };
        self.0.shelf.get_or_try_init(open).await.cloned()
    }

    /// The bucket is asked every time, since a stage may have been made again.
    async fn list(&self, bucket: &Bucket, inputs: &[Input], reader: Reader<'_>) -> Result<Vec<Object>> {
        let keys = Vec::from_iter(inputs.iter().map(|input| (bucket.url().to_owned(), input.clone())));
        let asked = Vec::from_iter(inputs.iter().map(|input| objects_of(bucket, input)));
        let asked = stream::iter(asked).buffered(LISTINGS_AT_ONCE).try_collect::<Vec<_>>();
        let recalled: Option<Vec<_>> = keys.iter().map(|key| locked(&self.0.listings).get(key).cloned()).collect();
        let listed = match recalled.filter(|_| matches!(reader, Reader::Member | Reader::Saver)) {
            None => asked.await?,
            Some(recalled) => match timeout(RECALL_AFTER, asked).await {
                Ok(answer) if !answer.as_ref().is_err_and(|error| error.is::<Outage>()) => answer?,
                _ => recalled,
            },
        };
        if !matches!(reader, Reader::Task(_)) {
            let mut listings = locked(&self.0.listings);
            if listings.len() > MOST_LISTINGS {
                listings.clear();
            }
            listings.extend(keys.into_iter().zip(listed.iter().cloned()));
        }
        Ok(listed.concat())
    }
}

#[cfg(test)]
mod tests;
