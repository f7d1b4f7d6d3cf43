//! The decoder as graphs: one for each bucket of rows and span of attention, over buffers that outlast a batch.

use patois_corpus::EOS;
use patois_job::POSITIONS;
use patois_kernels::ops::Lookup;
use patois_kernels::shim::{Graphs, Mark};
use tch::{Kind, Tensor};

use super::Request;
use super::decoding::{Cache, Decoder, Sources, ban};
use crate::pass::Pass;
use crate::transformer::Transformer;

const MOST_GRAPHS: usize = 128;

/// What the buffers have room for.
#[derive(Clone, Copy, Default, PartialEq)]
struct Room {
    rows: i64,
    source_slots: i64,
    /// After these come the slots that all spare rows write to.
    written_slots: i64,
    offers: i64,
}

struct Buffers {
    room: Room,
    caches: Vec<Cache>,
    /// `[rows]`: what each row reads next.
    tokens: Tensor,
    /// `[5, rows]`: each row's position, language, first source slot, source length and home.
    fields: Tensor,
    /// `[rows, positions]`, for beams: the slots of each row's ancestors.
    lineage: Tensor,
    /// What beams are offered: scores and ids.
    offers: [Tensor; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Choice {
    Greedy { may_end: bool },
    Offer(i64),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    rows: i64,
    span: i64,
    choice: Choice,
}

/// A lane's graphs, kept from batch to batch.
#[derive(Default)]
pub struct Workspace(Option<Graphs<Key, Buffers>>);

/// Below a hundred rows, a step's time is that of reading the weights.
fn bucket(rows: usize) -> i64 {
    let step = (rows.next_power_of_two() / 4).max(128);
    [8, 32].into_iter().find(|&bucket| rows <= bucket).unwrap_or(rows.next_multiple_of(step)) as i64
}

impl Workspace {
    /// Larger buffers need new graphs, so they grow in large steps.
    fn with_room(&mut self, need: Room, memories: &[Tensor]) -> &mut Graphs<Key, Buffers> {
        let had = self.0.as_ref().map_or_else(Room::default, |graphs| graphs.buffers().room);
        let grown =
            |field: fn(&Room) -> i64| field(&had).max((field(&need).max(4096) as u64).next_power_of_two() as i64);
        let room = Room {
            rows: grown(|room| room.rows),
            source_slots: grown(|room| room.source_slots),
            written_slots: grown(|room| room.written_slots),
            offers: grown(|room| room.offers),
        };
        self.0.take_if(|_| room != had);
        self.0.get_or_insert_with(|| {
            let (kind, device, width) = (memories[0].kind(), memories[0].device(), memories[0].size()[1]);
            let zeros = |shape: &[i64], kind| Tensor::zeros(shape, (kind, device));
            let cache = |_| Cache {
                source: zeros(&[room.source_slots, width], kind),
                written: zeros(&[room.written_slots + POSITIONS as i64, width], kind),
            };
            let buffers = Buffers {
                room,
                caches: memories.iter().map(cache).collect(),
                tokens: zeros(&[room.rows], Kind::Int64),
                fields: zeros(&[5, room.rows], Kind::Int64),
                lineage: zeros(&[room.rows, POSITIONS as i64], Kind::Int64),
                offers: [Kind::Float, Kind::Int64].map(|kind| zeros(&[room.offers], kind)),
            };
            Graphs::new(device, MOST_GRAPHS, buffers)
        })
    }
}

/// The work of one graph. A row writes to the slot that lies its position past its home.
fn step(&(model, pass): &(&Transformer, &Pass), buffers: &Buffers, Key { rows, span, choice }: Key, _: Mark) {
    let mut tokens = buffers.tokens.narrow(0, 0, rows);
    let [mut positions, languages, starts, lengths, homes] =
        [0, 1, 2, 3, 4].map(|field| buffers.fields.get(field).narrow(0, 0, rows));
    let (slots, seen) = (&homes + &positions, &positions + 1_i64);
    let written = match choice {
        Choice::Greedy { .. } => Lookup::runs(&homes, seen, span),
        Choice::Offer(_) => {
            let lineage = buffers.lineage.narrow(0, 0, rows).scatter_(1, &positions.unsqueeze(1), &slots.unsqueeze(1));
            Lookup::new(lineage.narrow(1, 0, span), Some(seen))
        }
    };
    let (source, read) = (Lookup::runs(&starts, lengths, span), [&tokens, &positions, &languages]);
    let store = |cache: &Tensor, new: &Tensor| _ = cache.shallow_clone().index_copy_(0, &slots, new);
    let logits = model.decode(pass, read, &buffers.caches, [&source, &written], store);
    let logits = ban(logits, choice != Choice::Greedy { may_end: false });
    let _ = logits.select(1, EOS.into()).masked_fill_(&positions.eq(0), f64::NEG_INFINITY);
    match choice {
        Choice::Greedy { .. } => tokens.copy_(&pass.ops.argmax(&logits)),
        Choice::Offer(count) => {
            for (into, found) in buffers.offers.iter().zip(<[_; 2]>::from(pass.ops.likeliest(&logits, count))) {
                into.narrow(0, 0, rows * count).view([rows, count]).copy_(&found);
            }
        }
    }
    positions += 1_i64;
}

#[derive(Clone, Copy)]
struct Row {
    language: i64,
    source_start: i64,
    source_length: i64,
    home: i64,
}

pub struct Replayed<'a> {
    constants: (&'a Transformer, &'a Pass<'a>),
    graphs: &'a mut Graphs<Key, Buffers>,
    /// The bucket's other rows repeat the first, away from its home.
    live: Vec<Row>,
    longest_source: i64,
    steps: i64,
    position: i64,
}

impl<'a> Replayed<'a> {
    /// Has room for `steps` steps, of `width` rows for each request.
    pub fn new(
        (model, pass): (&'a Transformer, &'a Pass<'a>),
        workspace: &'a mut Workspace,
        requests: &[Request],
        width: usize,
        steps: usize,
    ) -> Self {
        let Sources { memories, starts, lengths, longest } = model.read(pass, requests);
        let (rows, source_slots) = (bucket(requests.len() * width), memories[0].size()[0]);
        let written_slots = (requests.len() * width * steps) as i64;
        let need = Room { rows, source_slots, written_slots, offers: rows * (width as i64 + 1) };
        let (graphs, steps) = (workspace.with_room(need, &memories), steps as i64);
        for (cache, memory) in graphs.buffers().caches.iter().zip(&memories) {
            cache.source.narrow(0, 0, source_slots).copy_(memory);
        }
        let row = |(at, request): (usize, &Request)| Row {
            language: request.to as i64,
            source_start: starts[at],
            source_length: lengths[at],
            home: at as i64 * steps,
        };
        let live = requests.iter().enumerate().map(row).collect();
        let decoder = Self { constants: (model, pass), graphs, live, longest_source: longest, steps, position: 0 };
        decoder.send_fields();
        let (Buffers { tokens, fields, lineage, .. }, rows) = (decoder.graphs.buffers(), bucket(requests.len()));
        let _ = tokens.shallow_clone().fill_(i64::from(EOS));
        // The first step writes these, so that even the entries that do not count name slots of this batch.
        lineage.narrow(0, 0, rows).copy_(&fields.get(4).narrow(0, 0, rows).unsqueeze(1));
        decoder
    }

    fn send_fields(&self) {
        let (buffers, rows) = (self.graphs.buffers(), bucket(self.live.len()));
        let spare = Row { home: buffers.room.written_slots, ..self.live[0] };
        let all = self.live.iter().chain(std::iter::repeat(&spare)).take(rows as usize);
        let fields = all.flat_map(|row| [self.position, row.language, row.source_start, row.source_length, row.home]);
        let fields = self.constants.1.upload(&fields.collect::<Vec<_>>());
        buffers.fields.narrow(1, 0, rows).copy_(&fields.view([rows, 5]).tr());
    }

    /// With the first again for each spare row.
    fn upload_for_bucket(&self, values: &[i64]) -> Tensor {
        let mut values = values.to_vec();
        values.resize(bucket(values.len()) as usize, values[0]);
        self.constants.1.upload(&values)
    }

    /// Moves the `parents` to the front, on the host and in `buffer`.
    fn select(&mut self, parents: &[i64], buffer: fn(&Buffers) -> &Tensor) {
        self.live = parents.iter().map(|&parent| self.live[parent as usize]).collect();
        let buffer = buffer(self.graphs.buffers());
        buffer.narrow(0, 0, bucket(parents.len())).copy_(&buffer.index_select(0, &self.upload_for_bucket(parents)));
    }

    /// Gives the number of live rows.
    fn run(&mut self, choice: Choice) -> i64 {
        assert!(self.position < self.steps, "a row would write into the next one's slots");
        self.position += 1;
        let span = (self.longest_source.max(self.position).max(32) as u64).next_power_of_two() as i64;
        self.graphs.run(Key { rows: bucket(self.live.len()), span, choice }, &self.constants, step, &|_| ());
        self.live.len() as i64
    }
}

impl Decoder for Replayed<'_> {
    fn choose(&mut self, may_end: bool) -> Tensor {
        let rows = self.run(Choice::Greedy { may_end });
        self.graphs.buffers().tokens.narrow(0, 0, rows).copy()
    }

    fn keep(&mut self, rows: &[i64]) {
        self.select(rows, |buffers| &buffers.tokens);
        self.send_fields();
    }

    fn offer(&mut self, count: i64) -> (Tensor, Tensor) {
        let rows = self.run(Choice::Offer(count));
        self.graphs.buffers().offers.each_ref().map(|all| all.narrow(0, 0, rows * count).view([rows, count])).into()
    }

    fn branch(&mut self, parents: &[i64], tokens: &[i64]) {
        self.select(parents, |buffers| &buffers.lineage);
        // Siblings need slots of their own. No row has written at this position yet, so any home will do.
        (0..).zip(&mut self.live).for_each(|(at, row)| row.home = at * self.steps);
        self.send_fields();
        self.graphs.buffers().tokens.narrow(0, 0, bucket(tokens.len())).copy_(&self.upload_for_bucket(tokens));
    }
}
