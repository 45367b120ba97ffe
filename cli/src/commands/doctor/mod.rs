//! Finds out, server by server, why a connection fails.

mod clusters;
mod examination;

use futures_util::future::join_all;
use serde_json::json;

use self::examination::{Report, examine};
use crate::{
    context::{self, Context},
    failure::{Exit, Result},
};

/// Check each server: name, TCP, TLS, handshake, authentication, and that all are one cluster
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zkctl --config zookeeper.toml doctor")]
pub struct Doctor;

impl Doctor {
    pub async fn run(self, cx: &mut Context) -> Result {
        let config = cx.settings.load()?;
        let transport = config.transport()?;
        let examinations = config.servers.hosts.iter().map(|host| examine(&config, &*transport, host));
        let mut reports = join_all(examinations).await.concat();
        clusters::compare(&mut reports).await;
        let sessions = reports.iter().filter_map(|report| report.session.as_ref());
        join_all(sessions.filter(|zk| zk.status().state.is_connected()).map(context::close)).await;
        for report in &reports {
            cx.out.show(|| json!(report), lines(report))?;
        }
        let (servers, failed) =
            (reports.len(), reports.iter().filter(|report| report.failed.is_some()).count());
        match failed {
            0 => Ok(()),
            _ => Err(Exit::Unreachable.because(format!("{failed} of {servers} servers failed a check"))),
        }
    }
}

fn lines(report: &Report) -> Vec<String> {
    let steps = report.steps.iter().map(|step| {
        let verdict = if step.ok { "ok" } else { "FAILED" };
        format!("  {:<11}{verdict:<8}{}", step.step, step.detail).trim_end().to_owned()
    });
    let facts = [
        ("round trip", report.round_trip_ms.map(|time| format!("{time:.2} ms"))),
        ("role", report.role.clone()),
        ("version", report.version.clone()),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some(format!("  {name:<11}{}", value?)));
    [report.title()].into_iter().chain(steps).chain(facts).collect()
}
