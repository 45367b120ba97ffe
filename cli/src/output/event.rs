//! One line for something that happened to a node, a watch or the session.

use std::fmt;

use actix_zookeeper::{Bytes, EventKind, SessionEvent, Stat, WatchEvent, watch::GapCause};
use serde_json::{Value, json};

use super::{Data, hex, now, one_line, stat_json};

pub struct Event {
    time: String,
    name: &'static str,
    /// The keys of the JSON object, whose values make the rest of the line.
    details: Vec<(&'static str, String)>,
    zxid: Option<i64>,
    value: Option<(Option<Bytes>, Stat)>,
}

impl Event {
    fn new(name: &'static str, details: Vec<(&'static str, String)>) -> Self {
        Self { time: now(), name, details, zxid: None, value: None }
    }

    pub fn of_node(name: &'static str, path: &str) -> Self {
        Self::new(name, vec![("path", path.into())])
    }

    pub fn with_value(self, data: Option<Bytes>, stat: Stat) -> Self {
        Self { value: Some((data, stat)), ..self }
    }

    pub fn because(mut self, cause: impl fmt::Display) -> Self {
        self.details.push(("cause", cause.to_string()));
        self
    }

    /// Events at or below `path` may have been missed.
    pub fn gap(path: &str, cause: &str) -> Self {
        Self::of_node("gap", path).because(cause)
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
                Self { zxid: node.zxid, ..Self::of_node(name, &node.path) }
            }
            WatchEvent::Gap(GapCause::Reconnected) => Self::gap(watched, "the link was down"),
            WatchEvent::Gap(GapCause::Overflow) => Self::gap(watched, "the output fell behind"),
            WatchEvent::Gap(_) => Self::gap(watched, "the client restarted"),
            WatchEvent::Ended(reason) => Self::of_node("ended", watched).because(reason),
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
        let mut object = json!({});
        if let Some((data, stat)) = &self.value {
            object = json!(Data::new(data.as_deref()));
            object["stat"] = stat_json(stat);
        }
        object["time"] = self.time.as_str().into();
        object["event"] = self.name.into();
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
        })?;
        match &self.value {
            Some((data, _)) => write!(f, " = {}", one_line(data.as_deref().unwrap_or_default())),
            None => Ok(()),
        }
    }
}
