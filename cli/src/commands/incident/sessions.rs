//! Lists the sessions of all servers.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use serde_json::json;

use super::{
    activity::{Activity, Client, interval},
    answers::Fault,
    servers::{Reach, Server, Servers, by_remark},
};
use crate::{
    arguments::hexadecimal,
    context::Context,
    failure::{Exit, Result},
    output::{self, Output, hex, or_dash},
};

type Ephemerals = BTreeMap<i64, Vec<String>>;

/// List the sessions with their address, rate of requests and ephemeral nodes, the busiest first
#[derive(clap::Args)]
#[command(after_help = "The servers' 4lw.commands.whitelist must allow cons and dump.

Examples:
  zkctl --server zk1,zk2,zk3 sessions
  zkctl sessions 0x100000a3c5e0004")]
pub struct Sessions {
    /// Print the paths of the ephemeral nodes, and not only their number
    #[arg(short, long)]
    long: bool,
    /// Measure the rates over this time
    #[arg(short, long, value_name = "DURATION", value_parser = interval, default_value = "1s")]
    interval: Duration,
    #[command(flatten)]
    reach: Reach,
    /// Show only this session, with its paths
    #[arg(value_parser = hexadecimal)]
    session: Option<i64>,
}

impl Sessions {
    pub async fn run(self, cx: &mut Context) -> Result {
        let servers = self.reach.servers(cx).await?;
        let mut activity = Activity::default();
        activity.sample(&servers).await;
        if activity.latest.iter().any(|sample| sample.summary.is_ok()) {
            tokio::time::sleep(self.interval).await;
            activity.sample(&servers).await;
        }
        let (ephemerals, dump_faults) = dump(&servers, &activity).await;

        let mut clients = activity.clients();
        let connected: HashSet<_> = clients.iter().filter_map(|client| client.session).collect();
        let owners = ephemerals.iter().flat_map(BTreeMap::keys);
        clients.extend(
            owners.filter(|owner| !connected.contains(owner)).map(|owner| Client::unconnected(*owner)),
        );
        clients.retain(|client| self.session.is_none() || client.session == self.session);
        self.show(&mut cx.out, &clients, ephemerals.as_ref())?;

        let down = activity.latest.iter().filter_map(|it| Some((&it.server, it.summary.as_ref().err()?)));
        let undumped =
            dump_faults.iter().map(|(it, fault)| (*it, format!("the ephemeral nodes are missing: {fault}")));
        [by_remark(down.clone()), activity.remarks(), by_remark(undumped)]
            .iter()
            .flatten()
            .for_each(output::note);

        let unlisted = activity.latest.iter().filter_map(|sample| sample.fault.as_ref());
        let faults =
            down.map(|(_, fault)| fault).chain(unlisted).chain(dump_faults.iter().map(|(_, fault)| fault));
        let exit = match (faults.map(|fault| !matches!(fault, Fault::Refused(_))).max(), self.session) {
            (None, Some(session)) if clients.is_empty() => {
                let missing =
                    format!("the session {} has no connection here and no ephemeral node", hex(session));
                return Err(Exit::Refused.because(missing));
            }
            (None, _) => return Ok(()),
            (Some(true), _) => Exit::Unreachable,
            (Some(false), _) => Exit::Refused,
        };
        let counts = activity.latest.iter().filter_map(|sample| sample.summary.as_ref().ok());
        // Each count includes the connection that asked for it.
        let connections: u64 =
            counts.map(|summary| summary.connections.saturating_sub(1)).fold(0, u64::saturating_add);
        let connections = output::counted(connections, "connection");
        Err(exit.because(format!("the list is incomplete; the servers that answered have {connections}")))
    }

    fn show(&self, out: &mut Output, clients: &[Client], ephemerals: Option<&Ephemerals>) -> Result {
        let paths = |client: &Client| Some(ephemerals?.get(&client.session?).map_or(&[][..], Vec::as_slice));
        if out.json {
            for client in clients {
                let mut object = client.json();
                object["ephemerals"] = json!(paths(client));
                out.object(&object)?;
            }
        } else if !clients.is_empty() {
            let counts = clients.iter().map(|client| or_dash(paths(client).map(<[_]>::len)));
            let mut lines = Client::table(clients).right("EPHEMERALS", counts).lines().into_iter();
            out.lines(lines.next())?;
            for (line, client) in lines.zip(clients) {
                let shown = paths(client).filter(|_| self.long || self.session.is_some()).unwrap_or_default();
                out.lines([line].into_iter().chain(shown.iter().map(|path| format!("  {path}"))))?;
            }
        }
        out.flush()
    }
}

/// Every member has all ephemeral nodes, so one answer is enough. The leader is asked last, as it has the most to do.
async fn dump<'a>(
    servers: &Servers,
    activity: &'a Activity,
) -> (Option<Ephemerals>, Vec<(&'a Server, Fault)>) {
    let serving = activity.latest.iter().filter_map(|it| Some((&it.server, it.summary.as_ref().ok()?)));
    let mut serving: Vec<_> = serving.collect();
    serving.sort_by_key(|(_, it)| (it.role == "read-only", it.role == "leader", std::cmp::Reverse(it.zxid)));
    let mut faults = Vec::new();
    for (server, summary) in serving {
        match servers.ephemerals(server, &summary.version).await {
            Ok(ephemerals) => return (Some(ephemerals), Vec::new()),
            Err(fault @ (Fault::Refused(_) | Fault::NotServing)) => faults.push((server, fault)),
            // A dump that was too slow or too large would cost the next server as much.
            Err(fault) => return (None, vec![(server, fault)]),
        }
    }
    (None, faults)
}
