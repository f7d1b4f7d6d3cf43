//! TensorBoard's file format: framed `Event` messages, of which only the fields that we write are declared.

use prost::Message;

#[derive(Message)]
struct Event {
    #[prost(double, tag = 1)]
    wall_time: f64,
    #[prost(uint64, tag = 2)]
    step: u64,
    #[prost(string, optional, tag = 3)]
    file_version: Option<String>,
    #[prost(message, optional, tag = 5)]
    summary: Option<Summary>,
    #[prost(message, optional, tag = 7)]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = 1)]
    status: i32,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = 1)]
    values: Vec<Value>,
}

#[derive(Message)]
pub struct Value {
    #[prost(string, tag = 1)]
    tag: String,
    #[prost(float, optional, tag = 2)]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = 8)]
    tensor: Option<Strings>,
    #[prost(message, optional, tag = 9)]
    metadata: Option<Metadata>,
}

/// A tensor; without a shape, it is one string.
#[derive(Message)]
struct Strings {
    #[prost(int32, tag = 1)]
    dtype: i32,
    #[prost(string, repeated, tag = 8)]
    strings: Vec<String>,
}

#[derive(Message)]
struct Metadata {
    #[prost(message, optional, tag = 1)]
    plugin: Option<Plugin>,
}

#[derive(Message)]
struct Plugin {
    #[prost(string, tag = 1)]
    name: String,
}

const SESSION_START: i32 = 1;
const STRING_TYPE: i32 = 7;

impl Value {
    pub fn scalar(tag: String, value: f64) -> Self {
        Self { tag, simple_value: Some(value as f32), ..Self::default() }
    }

    /// TensorBoard shows text as Markdown, so the lines go into a block of code, in which nothing is markup.
    pub fn text(tag: String, lines: impl IntoIterator<Item = String>) -> Self {
        let indented = |line: String| format!("    {}\n", line.replace(char::is_control, " "));
        let tensor = Strings { dtype: STRING_TYPE, strings: vec![lines.into_iter().map(indented).collect()] };
        let metadata = Metadata { plugin: Some(Plugin { name: "text".into() }) };
        Self { tag, simple_value: None, tensor: Some(tensor), metadata: Some(metadata) }
    }
}

/// What a file opens with. The session's start tells a TensorBoard that is watching to forget what it read before.
pub fn opening(wall_time: f64) -> Vec<u8> {
    let version = Event { wall_time, file_version: Some("brain.Event:2".into()), ..Event::default() };
    let start = Event { wall_time, session_log: Some(SessionLog { status: SESSION_START }), ..Event::default() };
    [record(&version), record(&start)].concat()
}

pub fn summary(wall_time: f64, step: u64, values: Vec<Value>) -> Vec<u8> {
    record(&Event { wall_time, step, summary: Some(Summary { values }), ..Event::default() })
}

/// The length and the message, each followed by its masked CRC-32C.
fn record(event: &Event) -> Vec<u8> {
    let checksum = |bytes: &[u8]| crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let message = event.encode_to_vec();
    let length = (message.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &message, &checksum(&message)].concat()
}
