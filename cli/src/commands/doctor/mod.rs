//! Finds out, server by server, why a connection fails.

mod examination;

use futures_util::{StreamExt, stream::FuturesOrdered};
use serde_json::json;

use self::examination::{Report, examine};
use crate::{
    context::Context,
    failure::{Exit, Result},
};

/// Check each server: name, TCP, TLS, handshake and authentication
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zkctl --config zookeeper.toml doctor")]
pub struct Doctor;

impl Doctor {
    pub async fn run(self, cx: &mut Context) -> Result {
        let config = cx.settings.load()?;
        let transport = config.transport()?;
        let hosts = config.servers.hosts.iter();
        let mut hosts: FuturesOrdered<_> = hosts.map(|host| examine(&config, &*transport, host)).collect();
        let (mut servers, mut failed) = (0, 0);
        while let Some(reports) = hosts.next().await {
            for report in reports {
                cx.out.show(|| json!(report), lines(&report))?;
                servers += 1;
                failed += usize::from(report.failed.is_some());
            }
        }
        match failed {
            0 => Ok(()),
            _ => Err(Exit::Unreachable.because(format!("{failed} of {servers} servers failed a check"))),
        }
    }
}

fn lines(report: &Report) -> Vec<String> {
    let address =
        report.address.map(|address| address.to_string()).filter(|address| *address != report.server);
    let title = report.server.clone() + &address.map_or(String::new(), |address| format!(" ({address})"));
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
    [title].into_iter().chain(steps).chain(facts).collect()
}
