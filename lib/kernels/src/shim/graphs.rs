//! CUDA graphs: a GPU's work is recorded once, and from then on queued with one call.
//!
//! A replay repeats every size, scalar and address of the recording. So the work is a plain function, which can
//! capture nothing, of its key and of buffers that live as long as the graphs. On the CPU that function runs each time.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::ffi::{c_int, c_void};
use std::hash::Hash;

use anyhow::{Context, Result};
use tch::Device;

use super::ffi::{Failure, Handle};
use super::stream::SideStream;

unsafe extern "C" {
    safe fn patois_graph_pool(pool: &mut u64) -> Failure;
    safe fn patois_make_room(index: c_int) -> Failure;
    fn patois_graph_begin(pool: u64, graph: *mut *mut c_void) -> Failure;
    fn patois_graph_end(graph: *const c_void) -> Failure;
    fn patois_graph_replay(graph: *const c_void) -> Failure;
    fn patois_graph_free(graph: *mut c_void);
}

/// Called with a number of the work's choosing, at a place where the host may queue something else.
pub type Mark<'a> = &'a dyn Fn(usize);

/// Takes what is the same at every call, such as the weights; the buffers; the key; and the mark to call.
type Work<C, B, K> = fn(&C, &B, K, Mark);

/// The pieces between marks, each with the mark that follows it.
type Recording = Vec<(Handle, Option<usize>)>;

/// Graphs that run one at a time, so that their temporaries share memory. Results go into the buffers.
pub struct Graphs<K, B> {
    device: Device,
    most: usize,
    /// The memory for temporaries, which libtorch frees with its last graph.
    pool: u64,
    recordings: HashMap<K, Recording>,
    buffers: B,
}

thread_local!(static RECORDING: Cell<bool> = const { Cell::new(false) });

pub(super) fn is_recording() -> bool {
    RECORDING.get()
}

impl<K: Copy + Eq + Hash, B> Graphs<K, B> {
    /// One graph beyond the `most` drops all the others.
    pub fn new(device: Device, most: usize, buffers: B) -> Self {
        Self { device, most, pool: 0, recordings: HashMap::new(), buffers }
    }

    pub fn buffers(&self) -> &B {
        &self.buffers
    }

    pub fn keys(&self) -> impl Iterator<Item = K> {
        self.recordings.keys().copied()
    }

    /// Queues `work` once. `reached` is called at each of its marks, and may not run these graphs.
    /// Like tch's operations, it panics when the device fails.
    pub fn run<C>(&mut self, key: K, constants: &C, work: Work<C, B, K>, reached: Mark) {
        if self.recordings.len() == self.most && !self.recordings.contains_key(&key) {
            self.recordings.clear();
        }
        let Device::Cuda(index) = self.device else {
            self.recordings.entry(key).or_default();
            let _recorder = Recorder::start();
            return work(constants, &self.buffers, key, reached);
        };
        let ran = match self.recordings.get(&key) {
            Some(recording) => replay(recording, reached),
            None => self.run_and_record(index, key, |buffers, mark| work(constants, buffers, key, mark), reached),
        };
        ran.context("a CUDA graph failed (PATOIS_CUDA_GRAPHS=0 turns them off)")
            .unwrap_or_else(|error| panic!("{error:#}"));
    }

    /// Recording runs nothing, so the real run comes first. It also lets cuBLAS set itself up for the stream.
    fn run_and_record(&mut self, index: usize, key: K, work: impl Fn(&B, Mark), reached: Mark) -> Result<()> {
        if self.recordings.is_empty() {
            patois_graph_pool(&mut self.pool).result()?;
        }
        let recording = STREAMS.with_borrow_mut(|streams| {
            // The allocator reuses memory only on the stream that first had it, so all graphs share one.
            let stream = match streams.entry(index) {
                Entry::Occupied(stream) => stream.into_mut(),
                Entry::Vacant(none) => none.insert(SideStream::new(self.device, false)?),
            };
            let recording = stream.fork(|| {
                work(&self.buffers, reached);
                patois_make_room(index as c_int).result()?;
                record(self.pool, |mark| work(&self.buffers, mark))
            });
            stream.join().and(recording)
        })?;
        self.recordings.insert(key, recording);
        Ok(())
    }
}

thread_local!(static STREAMS: RefCell<HashMap<usize, SideStream>> = RefCell::default());

fn replay(recording: &Recording, reached: Mark) -> Result<()> {
    for (graph, mark) in recording {
        // SAFETY: the handle holds a graph, whose buffers and constants the caller keeps alive.
        unsafe { patois_graph_replay(graph.raw()) }.result()?;
        mark.iter().copied().for_each(reached);
    }
    Ok(())
}

fn record(pool: u64, work: impl Fn(Mark)) -> Result<Recording> {
    let recorder = RefCell::new(Recorder::start());
    recorder.borrow_mut().begin(pool)?;
    work(&|mark| {
        let mut recorder = recorder.borrow_mut();
        recorder.end(Some(mark)).and_then(|()| recorder.begin(pool)).unwrap_or_else(|error| panic!("{error:#}"));
    });
    let mut recorder = recorder.into_inner();
    recorder.end(None)?;
    Ok(std::mem::take(&mut recorder.pieces))
}

struct Recorder {
    pieces: Recording,
    open: Option<Handle>,
}

impl Recorder {
    fn start() -> Self {
        RECORDING.set(true);
        Self { pieces: Vec::new(), open: None }
    }

    fn begin(&mut self, pool: u64) -> Result<()> {
        // SAFETY: the call hands out a graph.
        self.open = Some(unsafe { Handle::new(patois_graph_free, |graph| patois_graph_begin(pool, graph).result()) }?);
        Ok(())
    }

    fn end(&mut self, mark: Option<usize>) -> Result<()> {
        let Some(graph) = self.open.take() else { return Ok(()) };
        // SAFETY: the handle holds a graph.
        if let Err(error) = unsafe { patois_graph_end(graph.raw()) }.result() {
            // The allocator may still point to it.
            std::mem::forget(graph);
            return Err(error);
        }
        self.pieces.push((graph, mark));
        Ok(())
    }
}

impl Drop for Recorder {
    /// A panic must not leave the stream capturing.
    fn drop(&mut self) {
        _ = self.end(None);
        RECORDING.set(false);
    }
}
