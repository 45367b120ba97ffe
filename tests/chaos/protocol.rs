//! What the two processes tell each other, as lines of JSON.

use std::{
    collections::BTreeMap,
    fmt,
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::history::Record;

/// The clients that last for the whole run. Every other one uses TLS.
pub const MEMBERS: usize = 12;

pub const LEDGER: &str = "/ledger";
pub const REGISTER: &str = "/register";
pub const LOCKS: &str = "/locks";
pub const TREE: &str = "/tree";
pub const QUEUE: &str = "/queue";
pub const SETTINGS: &str = "/settings";
pub const SERVICES: &str = "/services";
pub const SERVICE: &str = "api";

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    Open(Plan),
    /// Finish the steps under way, and begin no more.
    Pause,
    Resume,
    Show,
    Measure,
    Close,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub seed: u64,
    pub plain_servers: String,
    pub tls_servers: String,
    pub ca_file: PathBuf,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Record(Record),
    Paused,
    Views(Vec<View>),
    Usage(Usage),
}

/// Each path with its data and the zxid that wrote it.
pub type Nodes = BTreeMap<String, (Vec<u8>, i64)>;
/// Each instance's id with its port.
pub type Instances = BTreeMap<String, Option<u16>>;

/// What one member believes.
#[derive(Serialize, Deserialize)]
pub struct View {
    pub name: String,
    pub session: Option<i64>,
    pub status: String,
    pub is_current: bool,
    pub tree: Nodes,
    pub instances: Instances,
    pub settings: BTreeMap<String, u32>,
    /// The port of its own instance, while it has one.
    pub registered: Option<u16>,
    pub watches: usize,
    pub open_calls: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Usage {
    pub descriptors: usize,
    pub threads: usize,
    pub resident_kib: usize,
    /// What is allocated and not freed.
    pub heap_kib: usize,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { descriptors, threads, resident_kib, heap_kib } = self;
        write!(
            f,
            "{descriptors} descriptors, {threads} threads, {resident_kib} KiB resident, {heap_kib} KiB of heap"
        )
    }
}

/// A peer that is gone is noticed by whoever receives from it.
pub fn send(mut peer: &UnixStream, message: &impl Serialize) {
    let _ = peer.write_all((serde_json::to_string(message).unwrap() + "\n").as_bytes());
}

pub fn receive<T: DeserializeOwned>(peer: UnixStream) -> impl Iterator<Item = T> {
    BufReader::new(peer).lines().map_while(Result::ok).map(|line| serde_json::from_str(&line).unwrap())
}
