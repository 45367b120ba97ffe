//! Reads what a server answers to the four-letter commands.

use std::{collections::BTreeMap, str::FromStr};

use serde::Serialize;

use crate::arguments::hexadecimal;

/// The commands that zkctl sends. None of them walks the server's watches, as `wchc` and `wchp` do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// The only one that servers answer by default.
    Srvr,
    Cons,
    /// Lists the connections without their sessions.
    Stat,
    Dump,
}

impl Word {
    pub fn name(self) -> &'static str {
        match self {
            Self::Srvr => "srvr",
            Self::Cons => "cons",
            Self::Stat => "stat",
            Self::Dump => "dump",
        }
    }

    /// How many bytes of an answer are read. A connection takes about 200, and an ephemeral node its path.
    pub fn limit(self) -> u64 {
        match self {
            Self::Srvr => 64 << 10,
            Self::Cons | Self::Stat => 64 << 20,
            Self::Dump => 256 << 20,
        }
    }
}

/// Why a server gave no usable answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Unreachable(String),
    NotServing,
    Refused(Word),
    Garbled(Word),
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unreachable(cause) => f.write_str(cause),
            Self::NotServing => {
                f.write_str("the server is not serving requests: it has no quorum, or is starting")
            }
            Self::Refused(word) => {
                write!(f, "`{}` is refused; add it to 4lw.commands.whitelist in zoo.cfg", word.name())
            }
            Self::Garbled(word) => {
                write!(f, "the answer to `{}` is cut short, or is not ZooKeeper's", word.name())
            }
        }
    }
}

/// Applies `parse`, unless the server has declined to answer.
fn read<T>(word: Word, text: &str, parse: impl FnOnce() -> Option<T>) -> Result<T, Fault> {
    match text.lines().next().unwrap_or_default() {
        line if line.ends_with("not currently serving requests") => Err(Fault::NotServing),
        line if line.ends_with("not in the whitelist.") => Err(Fault::Refused(word)),
        _ => parse().ok_or(Fault::Garbled(word)),
    }
}

/// The answer to `srvr`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub version: String,
    pub role: String,
    pub zxid: i64,
    pub latency: Latency,
    /// Packets from clients, pings included.
    pub received: u64,
    pub outstanding: i64,
    pub connections: u64,
    pub nodes: u64,
}

/// Milliseconds for a request, since the server began to serve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Latency {
    pub min: f64,
    pub avg: f64,
    pub max: f64,
}

impl Summary {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        read(Word::Srvr, text, || {
            let mut latencies = field("Latency min/avg/max")?.split('/').map(|number| number.parse().ok());
            Some(Self {
                version: field("Zookeeper version")?.split(['-', ',']).next()?.to_owned(),
                role: field("Mode")?.to_owned(),
                zxid: hexadecimal(field("Zxid")?).ok()?,
                latency: Latency {
                    min: latencies.next()??,
                    avg: latencies.next()??,
                    max: latencies.next()??,
                },
                received: field("Received")?.parse().ok()?,
                outstanding: field("Outstanding")?.parse().ok()?,
                connections: field("Connections")?.parse().ok()?,
                nodes: field("Node count").filter(|_| text.ends_with('\n'))?.parse().ok()?,
            })
        })
    }

    /// The number of the leadership in which the server's last transaction was made.
    pub fn epoch(&self) -> u32 {
        (self.zxid >> 32) as u32
    }

    /// The number of that transaction within its epoch.
    pub fn counter(&self) -> u32 {
        self.zxid as u32
    }
}

/// A line of `cons` or `stat`: ` /10.0.0.9:50312[1](queued=0,recved=7,sent=7,sid=0x10000a3c5e0004,...)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Connection {
    pub address: String,
    pub queued: i64,
    pub received: u64,
    pub sent: u64,
    pub session: Option<i64>,
    pub timeout_ms: Option<u64>,
    pub last_operation: Option<String>,
}

impl Connection {
    pub fn parse_all(word: Word, text: &str) -> Result<Vec<Self>, Fault> {
        read(word, text, || {
            let mut lines = text.lines();
            if word == Word::Stat {
                lines.find(|line| *line == "Clients:")?;
            }
            let connections = lines.clone().take_while(|line| !line.is_empty()).map(Self::parse).collect();
            // A blank line ends the list.
            lines.find(|line| line.is_empty()).and(connections)
        })
    }

    fn parse(line: &str) -> Option<Self> {
        let (peer, fields) = line.strip_suffix(')')?.rsplit_once("](")?;
        let field = |name: &str| fields.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        fn number<T: FromStr>(text: Option<&str>) -> Option<T> {
            text?.parse().ok()
        }
        Some(Self {
            // Java puts a slash before the address, and before that a host name if it knows one.
            address: peer.rsplit_once('[')?.0.rsplit('/').next()?.trim().to_owned(),
            queued: number(field("queued"))?,
            received: number(field("recved"))?,
            sent: number(field("sent"))?,
            session: field("sid").and_then(|id| hexadecimal(id).ok()),
            timeout_ms: number(field("to")),
            last_operation: field("lop").map(str::to_owned),
        })
    }

    /// False for a four-letter command, such as the one that listed it.
    pub fn is_client(&self) -> bool {
        self.session.is_some() || self.received > 1 || self.sent == 1
    }
}

/// The paths of each session's ephemeral nodes, from the answer to `dump` of a server of this `version`.
pub fn ephemerals(text: &str, version: &str) -> Result<BTreeMap<i64, Vec<String>>, Fault> {
    read(Word::Dump, text, || {
        let mut lines = text.lines();
        lines.find(|line| line.starts_with("Sessions with Ephemerals"))?;
        let (mut owners, mut is_whole) = (Vec::<(i64, Vec<String>)>::new(), version.starts_with("3.4."));
        for line in lines {
            if let Some(path) = line.strip_prefix('\t') {
                owners.last_mut()?.1.push(path.to_owned());
            } else if line == "Connections dump:" {
                is_whole = true;
                break;
            } else {
                owners.push((hexadecimal(line.strip_suffix(':')?).ok()?, Vec::new()));
            }
        }
        owners.retain(|(_, paths)| !paths.is_empty());
        owners.iter_mut().for_each(|(_, paths)| paths.sort_unstable());
        is_whole.then(|| owners.into_iter().collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SRVR: &str = "Zookeeper version: 3.9.3-abc, built on 2024\nLatency min/avg/max: 0/1.5E-4/12\n\
                        Received: 9\nSent: 8\nConnections: 2\nOutstanding: 1\nZxid: 0x300000007\nMode: leader\n\
                        Node count: 15\n";
    const CONS: &str = " /[0:0:0:0:0:0:0:1]:4[1](queued=2,recved=7,sent=5,sid=0xff00000000000001,lop=GETD,to=400)\n \
                        app/10.0.0.9:5[0](queued=0,recved=1,sent=0)\n\n";
    const DUMP: &str = "SessionTracker dump:\n\t0x7\nephemeral nodes dump:\nSessions with Ephemerals (2):\n\
                        0x1:\n\t/b: c\n\t/a\n0x2:\nConnections dump:\n";

    #[test]
    fn answers_are_read() {
        let summary = Summary::parse(SRVR).unwrap();
        assert_eq!((summary.epoch(), summary.counter(), &*summary.version), (3, 7, "3.9.3"));
        let [client, probe] = &Connection::parse_all(Word::Cons, CONS).unwrap()[..] else { panic!() };
        assert_eq!((&*client.address, client.session), ("[0:0:0:0:0:0:0:1]:4", Some(-0xff_ffff_ffff_ffff)));
        assert_eq!((&*probe.address, probe.is_client()), ("10.0.0.9:5", false));
        assert_eq!(ephemerals(DUMP, "3.9.3").unwrap(), [(1, vec!["/a".into(), "/b: c".into()])].into());
    }

    #[test]
    fn an_answer_that_is_cut_short_is_never_taken_for_the_whole() {
        assert!((0..SRVR.len()).all(|end| Summary::parse(&SRVR[..end]).is_err()));
        assert!((0..CONS.len()).all(|end| Connection::parse_all(Word::Cons, &CONS[..end]).is_err()));
        assert!((0..DUMP.len() - 1).all(|end| ephemerals(&DUMP[..end], "3.9.3").is_err()));
    }
}
