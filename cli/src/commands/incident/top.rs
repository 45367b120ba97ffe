//! Shows the servers and their busiest clients, again and again.

use std::{num::NonZeroU64, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{
    activity::{Activity, Client, interval, rate_cell},
    members::{Member, Members},
    servers::Reach,
};
use crate::{
    context::Context,
    failure::{Exit, Result},
    output::{Output, now},
};

/// Show the servers and their busiest clients, live
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  zkctl --server zk1,zk2,zk3 top\n  zkctl --json top -n 30 > top.jsonl")]
pub struct Top {
    /// The time between two samples
    #[arg(short, long, value_name = "DURATION", value_parser = interval, default_value = "2s")]
    interval: Duration,
    /// Stop after N reports
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<NonZeroU64>,
    /// Show the N busiest clients
    #[arg(long, value_name = "N", default_value_t = 10)]
    clients: usize,
    #[command(flatten)]
    reach: Reach,
}

impl Top {
    pub async fn run(self, cx: &mut Context) -> Result {
        let servers = self.reach.servers(cx).await?;
        let mut activity = Activity::default();
        let mut due = Instant::now();
        for round in 0..=self.count.map_or(u64::MAX, NonZeroU64::get) {
            sleep_until(due).await;
            activity.sample(&servers).await;
            // Counted from the answers, so that a server which is slow to answer gets a rest.
            due = Instant::now() + self.interval;
            // The first sample has no rates, but someone at a terminal should not wait for the second.
            if round > 0 || cx.out.is_terminal() && !cx.out.json {
                self.show(&mut cx.out, &activity)?;
            }
        }
        match activity.latest.iter().any(|sample| sample.summary.is_ok()) {
            true => Ok(()),
            false => Err(Exit::Unreachable.because("no server is serving")),
        }
    }

    fn show(&self, out: &mut Output, activity: &Activity) -> Result {
        let samples = activity.latest.iter();
        let members = Members(
            samples
                .clone()
                .map(|it| Member { server: it.server.clone(), summary: it.summary.clone() })
                .collect(),
        );
        let rates: Vec<_> = samples.map(|sample| activity.rates(sample)).collect();
        let mut clients = activity.clients();
        clients.truncate(self.clients);
        let remarks = [members.remarks(), activity.remarks()].concat();
        if out.json {
            let with_rates = |(mut member, (requests, writes)): (Value, &(_, _))| {
                member["requests_per_second"] = json!(requests);
                member["writes_per_second"] = json!(writes);
                member
            };
            let servers: Vec<_> = members.objects().zip(&rates).map(with_rates).collect();
            let clients: Vec<_> = clients.iter().map(Client::json).collect();
            out.object(&json!({ "time": now(), "servers": servers, "clients": clients, "notes": remarks }))?;
            return out.flush();
        }
        let servers = members
            .table()
            .right("REQUESTS/S", rates.iter().map(|(requests, _)| rate_cell(*requests)))
            .right("WRITES/S", rates.iter().map(|(_, writes)| rate_cell(*writes)));
        let clients = if clients.is_empty() { Vec::new() } else { Client::table(&clients).lines() };
        let parts = [[vec![now()], servers.lines()].concat(), clients, remarks];
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        out.screen(parts.flat_map(|part| part.into_iter().chain([String::new()])))
    }
}
