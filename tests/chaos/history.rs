//! What the clients did and were told, and what the servers turned out to hold.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use actix_zookeeper::{Outcome, messages::SavedSession};
use serde::{Deserialize, Serialize};

/// The server appends this many digits to the name of a sequential node.
const SEQUENCE_DIGITS: usize = 10;

#[derive(Serialize, Deserialize)]
pub enum Record {
    Write(Write),
    Job(JobStep),
    Sightings(Sightings),
    /// A client has a link, in a new session or the same one.
    Connected {
        client: String,
        session: SavedSession,
    },
    Tenure(Tenure),
    /// A fault has tried to close this session from outside.
    ForcedExpiry {
        session: i64,
    },
    /// Anything else worth counting.
    Tally(String),
    /// Something that no fault excuses.
    Alarm(String),
}

/// The create of one sequential node in the ledger. Applied twice, it would leave two.
#[derive(Debug, Serialize, Deserialize)]
pub struct Write {
    pub client: String,
    /// The start of the node's name, which no other write has.
    pub id: String,
    pub fence: Option<Fence>,
    pub answer: Answer,
}

/// Something that happened to the job with this data, which no other job has.
#[derive(Debug, Serialize, Deserialize)]
pub enum JobStep {
    /// With the id that the put returned.
    Put(String, String),
    /// The put failed, and said that it had changed nothing.
    NotPut(String),
    /// A worker is about to acknowledge it.
    Done(String),
}

/// A time through which a holder took itself to hold a lock, by the machine's clock.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tenure {
    pub client: String,
    pub session: i64,
    pub lock: String,
    pub token: i64,
    pub from: Duration,
    pub until: Duration,
}

/// The hold that a write was conditional on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fence {
    pub lock: String,
    pub node: String,
    pub token: i64,
}

/// The name of the new node, or the text of the error.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Acknowledged(String),
    NotSent(String),
    Refused(String),
    Unknown(String),
}

impl From<actix_zookeeper::Result<String>> for Answer {
    fn from(result: actix_zookeeper::Result<String>) -> Self {
        match result {
            Ok(path) => Self::Acknowledged(actix_zookeeper::path::name(&path).to_owned()),
            Err(error) => match error.outcome() {
                Outcome::NotSent => Self::NotSent(error.to_string()),
                Outcome::Refused => Self::Refused(error.to_string()),
                Outcome::Unknown => Self::Unknown(error.to_string()),
            },
        }
    }
}

/// The register's last zxid in each reply to one pipeline of reads and writes, in call order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sightings {
    pub client: String,
    pub zxids: Vec<i64>,
}

#[derive(Default, Serialize)]
pub struct History {
    pub records: Vec<Record>,
    /// The sequence numbers that the ledger has had for each write's id. They give the servers' order.
    ledger: HashMap<String, BTreeSet<String>>,
    /// The ids of acknowledged writes that are in a transaction log and not in the ledger.
    pub lost_by_servers: BTreeSet<String>,
}

impl History {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn found_in_ledger(&mut self, name: &str) {
        let (id, number) = name.split_at(name.len() - SEQUENCE_DIGITS);
        self.ledger.entry(id.to_owned()).or_default().insert(number.to_owned());
    }

    /// The sequence number of each time that `write` was applied.
    pub fn applications(&self, write: &Write) -> impl Iterator<Item = &str> {
        self.ledger.get(&write.id).into_iter().flatten().map(String::as_str)
    }

    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.records
            .iter()
            .filter_map(|record| if let Record::Write(write) = record { Some(write) } else { None })
    }
}
