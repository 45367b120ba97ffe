//! One line for something that happened to a node, a watch or the session.

use std::{fmt, time::SystemTime};

use actix_zookeeper::{EventKind, SessionEvent, WatchEvent, watch::GapCause};
use serde_json::{Value, json};

use super::hex;

pub struct Event {
    time: String,
    name: &'static str,
    /// The keys of the JSON object, whose values make the rest of the line.
    details: Vec<(&'static str, String)>,
    zxid: Option<i64>,
}

impl Event {
    fn new(name: &'static str, details: Vec<(&'static str, String)>) -> Self {
        Self {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            name,
            details,
            zxid: None,
        }
    }

    /// Events at or below `path` may have been missed.
    pub fn gap(path: &str, cause: &str) -> Self {
        Self::new("gap", vec![("path", path.into()), ("cause", cause.into())])
    }

    pub fn of_watch(watched: &str, event: WatchEvent) -> Self {
        match event {
            WatchEvent::Node(node) => {
                let name = match node.kind {
                    EventKind::Created => "created",
                    EventKind::Deleted => "deleted",
                    EventKind::DataChanged => "changed",
                    EventKind::ChildrenChanged => "children",
                };
                Self { zxid: node.zxid, ..Self::new(name, vec![("path", node.path)]) }
            }
            WatchEvent::Gap(GapCause::Reconnected) => Self::gap(watched, "the link was down"),
            WatchEvent::Gap(GapCause::Overflow) => Self::gap(watched, "the output fell behind"),
            WatchEvent::Gap(_) => Self::gap(watched, "the client restarted"),
            WatchEvent::Ended(reason) => {
                Self::new("ended", vec![("path", watched.into()), ("cause", reason.to_string())])
            }
        }
    }

    pub fn of_session(event: &SessionEvent) -> Option<Self> {
        let details = match event {
            SessionEvent::State(status) => {
                let server = status.server.as_ref().filter(|_| status.state.is_connected());
                let details = [
                    ("state", Some(status.state.to_string())),
                    ("session", status.session_id.map(hex)),
                    ("server", server.map(ToString::to_string)),
                    ("cause", status.cause.as_ref().map(ToString::to_string)),
                ];
                details.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
            }
            SessionEvent::DataReset => {
                vec![("state", "reset".into()), ("cause", "the ensemble's data was wiped or restored".into())]
            }
            _ => return None,
        };
        Some(Self::new("session", details))
    }

    /// Whether it says that a watch will see nothing more.
    pub fn is_end(&self) -> bool {
        self.name == "ended"
    }

    pub fn json(&self) -> Value {
        let mut object = json!({ "time": self.time, "event": self.name });
        for (key, value) in &self.details {
            object[key] = value.as_str().into();
        }
        if let Some(zxid) = self.zxid {
            object["zxid"] = zxid.into();
        }
        object
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.time, self.name)?;
        self.details.iter().try_for_each(|(key, value)| match *key {
            "cause" => write!(f, " ({value})"),
            _ => write!(f, " {value}"),
        })
    }
}
