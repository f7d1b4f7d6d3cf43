//! Storage in an S3 bucket. S3 cannot append, so a log is a folder of segments, each named by the offset at which
//! it starts. The last is written again with each batch of lines, until it is full.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use anyhow::{Context, Result};
use patois_bucket::{Bucket, Object, Upload};
use tokio::runtime::{Builder, Runtime};

use super::medium::{Draft, Medium};

const SEGMENT_BYTES: u64 = 128 << 10;
const PROBE: &str = ".probe";

/// Its own, since callers block, and may have none.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("threads can start"));

#[derive(Debug)]
pub struct Remote {
    bucket: Bucket,
    /// Lines by log. Nobody holds this lock for longer than an instant.
    waiting: Mutex<BTreeMap<PathBuf, Vec<u8>>>,
    /// A write that failed may have happened, so it is settled before its log gets more.
    unsettled: Mutex<BTreeMap<PathBuf, Segment>>,
}

#[derive(Debug)]
struct Segment {
    path: PathBuf,
    content: Vec<u8>,
}

impl Remote {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket, waiting: Mutex::default(), unsettled: Mutex::default() }
    }

    /// Finds out at once whether it may write there.
    pub fn connect(url: &Path) -> Result<Bucket> {
        let connect = async {
            let bucket = Bucket::connect(url).await?;
            bucket.write(PROBE.as_ref(), b"").await?;
            bucket.remove(&[PROBE.into()]).await.map(|()| bucket)
        };
        // The caller's thread may be running another runtime.
        std::thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(connect)).join().expect("it does not panic"))
    }

    /// Each with its place in the log.
    fn segments(&self, log: &Path) -> Result<Vec<(PathBuf, Range<u64>)>> {
        let placed = |(path, bytes): (PathBuf, u64)| {
            let start: u64 = path.file_name()?.to_str()?.parse().ok()?;
            Some((path, start..start + bytes))
        };
        Ok(self.files(log)?.into_iter().filter_map(placed).collect())
    }

    /// The segment that the log's next lines go into.
    fn open_segment(&self, log: &Path) -> Result<Segment> {
        Ok(match self.segments(log)?.pop() {
            Some((path, place)) if place.end - place.start < SEGMENT_BYTES => {
                Segment { content: self.read(&path)?.unwrap_or_default(), path }
            }
            full => {
                let start = full.map_or(0, |(_, place)| place.end);
                Segment { path: log.join(format!("{start:016}")), content: Vec::new() }
            }
        })
    }

    fn flush_logs(&self, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let mut unsettled = self.unsettled.lock().expect("no holder panics");
        let waiting = || self.waiting.lock().expect("no holder panics");
        let mut logs = Vec::from_iter(unsettled.keys().cloned());
        logs.extend(waiting().keys().cloned());
        for log in logs.into_iter().filter(|log| is_wanted(log)) {
            if !unsettled.contains_key(&log) {
                let mut segment = self.open_segment(&log)?;
                segment.content.extend(waiting().remove(&log).unwrap_or_default());
                unsettled.insert(log.clone(), segment);
            }
            RUNTIME.block_on(self.bucket.write(&unsettled[&log].path, &unsettled[&log].content))?;
            unsettled.remove(&log);
        }
        Ok(())
    }
}

impl Medium for Remote {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        Ok(RUNTIME.block_on(self.bucket.read(path))?.map(Vec::from))
    }

    fn read_part(&self, path: &Path, range: Range<u64>) -> Result<Vec<u8>> {
        let part = RUNTIME.block_on(self.bucket.read_part(path, range))?;
        part.map(Vec::from).with_context(|| format!("{} has been removed", self.bucket.url().join(path).display()))
    }

    fn draft(&self, path: &Path) -> Result<Box<dyn Draft>> {
        Ok(Box::new(self.bucket.upload(path)))
    }

    fn size(&self, path: &Path) -> Result<Option<u64>> {
        Ok(RUNTIME.block_on(self.bucket.find(path))?.map(|object| object.bytes))
    }

    fn files(&self, folder: &Path) -> Result<Vec<(PathBuf, u64)>> {
        let objects = RUNTIME.block_on(self.bucket.list(folder))?;
        Ok(objects.into_iter().map(|Object { path, bytes, .. }| (path, bytes)).collect())
    }

    fn remove(&self, path: &Path) -> Result<()> {
        RUNTIME.block_on(self.bucket.remove(&[path.into()]))
    }

    fn remove_folder(&self, folder: &Path) -> Result<()> {
        let paths = Vec::from_iter(self.files(folder)?.into_iter().map(|(path, _)| path));
        RUNTIME.block_on(self.bucket.remove(&paths))
    }

    fn leads_out(&self, _: &Path) -> bool {
        false
    }

    fn append(&self, log: &Path, lines: &[u8]) -> Result<()> {
        self.waiting.lock().expect("no holder panics").entry(log.into()).or_default().extend(lines);
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.flush_logs(|_| true)
    }

    fn log_length(&self, log: &Path) -> Result<u64> {
        self.flush_logs(|other| other == log)?;
        Ok(self.segments(log)?.pop().map_or(0, |(_, place)| place.end))
    }

    fn read_log(&self, log: &Path, range: Range<u64>) -> Result<Vec<u8>> {
        self.flush_logs(|other| other == log)?;
        let mut bytes = Vec::new();
        for (path, place) in self.segments(log)? {
            let (start, end) = (range.start.max(place.start), range.end.min(place.end));
            if start < end {
                bytes.extend(self.read_part(&path, start - place.start..end - place.start)?);
            }
        }
        Ok(bytes)
    }
}

impl Draft for Upload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        RUNTIME.block_on(Upload::write(self, bytes))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        RUNTIME.block_on(Upload::finish(*self))
    }
}
