//! The servers' summaries, compared with each other.

use std::fmt;

use serde_json::{Value, json};

use super::{
    answers::{Fault, Summary},
    servers::{Server, by_remark},
};
use crate::output::{Table, hex, or_dash};

pub struct Member {
    pub server: Server,
    pub summary: Result<Summary, Fault>,
}

/// How many of the leader's transactions a server has not applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Lag {
    transactions: u32,
    /// A zxid does not tell how many transactions an earlier epoch had.
    is_minimum: bool,
}

impl Lag {
    fn behind(leader: &Summary, member: &Summary) -> Option<Self> {
        if member.role == "standalone" || member.epoch() > leader.epoch() {
            return None;
        }
        let is_minimum = member.epoch() < leader.epoch();
        let applied = if is_minimum { 0 } else { member.counter() };
        // A member that answered after the leader can seem to be ahead of it.
        Some(Self { transactions: leader.counter().saturating_sub(applied), is_minimum })
    }
}

impl fmt::Display for Lag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_minimum { ">=" } else { "" }, self.transactions)
    }
}

pub struct Members(pub Vec<Member>);

impl Members {
    fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.0.iter().filter_map(|member| member.summary.as_ref().ok())
    }

    fn with_role(&self, role: &'static str) -> impl Iterator<Item = &Summary> {
        self.summaries().filter(move |summary| summary.role == role)
    }

    /// A leader that is cut off keeps its role for a while, so there can be several.
    fn leader(&self) -> Option<&Summary> {
        self.with_role("leader").max_by_key(|leader| leader.zxid)
    }

    fn lag(&self, member: &Summary) -> Option<Lag> {
        Lag::behind(self.leader()?, member)
    }

    /// What is wrong with a member, if anything is.
    fn problem(&self, member: &Member) -> Option<String> {
        let summary = match &member.summary {
            Ok(summary) => summary,
            Err(fault) => return Some(fault.to_string()),
        };
        let problem = match &*summary.role {
            "read-only" => "the server has no quorum, and serves only reads",
            "leader" if self.summaries().any(|other| other.epoch() > summary.epoch()) => {
                "another server is in a later epoch, so this leader is deposed or of another cluster"
            }
            "standalone" if self.summaries().any(|other| other.role != "standalone") => {
                "the server is standalone, and no member of the others' ensemble"
            }
            _ => return None,
        };
        Some(problem.to_owned())
    }

    pub fn unhealthy(&self) -> usize {
        self.0.iter().filter_map(|member| self.problem(member)).count()
    }

    /// What the table cannot show.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks =
            by_remark(self.0.iter().filter_map(|member| Some((&member.server, self.problem(member)?))));
        if self.leader().is_none() && self.with_role("follower").chain(self.with_role("observer")).count() > 0
        {
            remarks.push("no lag is shown, because the leader is not among the servers that answered".into());
        }
        remarks
    }

    pub fn objects(&self) -> impl Iterator<Item = Value> {
        self.0.iter().map(|member| {
            let summary = member.summary.as_ref().ok();
            let lag = summary.and_then(|summary| self.lag(summary));
            json!({
                "server": member.server.name(),
                "address": member.server.address(),
                "role": role(member),
                "problem": self.problem(member),
                "zxid": summary.map(|it| hex(it.zxid)),
                "epoch": summary.map(Summary::epoch),
                "lag": lag.map(|lag| lag.transactions),
                "lag_is_minimum": lag.map(|lag| lag.is_minimum),
                "latency_ms": summary.map(|it| it.latency),
                "outstanding": summary.map(|it| it.outstanding),
                "connections": summary.map(|it| it.connections),
                "nodes": summary.map(|it| it.nodes),
                "version": summary.map(|it| &it.version),
            })
        })
    }

    pub fn table(&self) -> Table {
        let rows = || self.0.iter().map(|member| member.summary.as_ref().ok());
        let column =
            |cell: &dyn Fn(&Summary) -> String| rows().map(|it| or_dash(it.map(cell))).collect::<Vec<_>>();
        Table::default()
            .left("SERVER", self.0.iter().map(|member| member.server.title()))
            .left("ROLE", self.0.iter().map(role))
            .left("VERSION", column(&|it| it.version.clone()))
            .right("ZXID", column(&|it| hex(it.zxid)))
            .right("LAG", column(&|it| or_dash(self.lag(it))))
            .right("AVG/MAX MS", column(&|it| format!("{:.1}/{}", it.latency.avg, it.latency.max)))
            .right("OUTSTANDING", column(&|it| it.outstanding.to_string()))
            .right("CONNECTIONS", column(&|it| it.connections.to_string()))
            .right("NODES", column(&|it| it.nodes.to_string()))
    }
}

fn role(member: &Member) -> &str {
    match &member.summary {
        Ok(summary) => &summary.role,
        Err(Fault::NotServing) => "not-serving",
        Err(Fault::Unreachable(_)) => "unreachable",
        Err(Fault::Refused(_) | Fault::Garbled(_)) => "unknown",
    }
}
