//! Shows who holds a lock and who waits for it.

use std::collections::HashMap;

use actix_zookeeper::{Client, ErrorKind, path, tree};
use clap::builder::NonEmptyStringValueParser;
use futures_util::StreamExt;
use serde_json::json;

use super::{
    answers::Word,
    contenders::{Contender, Line, Node},
    servers::{Reach, Servers, by_remark},
};
use crate::{
    commands::list::sequence::Sequential,
    context::Context,
    failure::{Result, refusal},
    output::{self, Data, Table, hex, one_line, or_dash, stat_json, time},
};

/// How many bytes of a node's data the table shows.
const SHOWN_DATA: usize = 200;

/// Show who holds a lock, semaphore or election, and who waits, in order
#[derive(clap::Args)]
#[command(after_help = "It knows the nodes of Curator, kazoo and actix-zookeeper.

Example:
  zkctl --server zk1,zk2,zk3 locks /locks/backup")]
pub struct Locks {
    /// Also take nodes with this text before their number for those of a mutex, as in n_
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
    marker: Option<String>,
    #[command(flatten)]
    reach: Reach,
    path: String,
}

impl Locks {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        let servers = self.reach.servers(cx).await?;
        cx.catch_up(&zk).await?;
        let Line { contenders, mut remarks, .. } = self.read(&zk, &path).await?;
        if contenders.is_empty() {
            remarks.push(format!("found no holder and no waiter at {path}"));
        }
        if contenders.iter().any(|contender| contender.node.stat.is_none()) {
            remarks
                .push("data and sessions are missing for the nodes whose ACL does not allow reading".into());
        }
        let clients = clients(&servers, &contenders, &mut remarks).await;
        let client = |contender: &Contender| clients.get(&contender.node.session()?);
        if cx.out.json {
            for contender in &contenders {
                let Node { path, data, stat } = &contender.node;
                let mut object = json!(Data::new(data.as_deref()));
                object["path"] = json!(path);
                object["state"] = contender.state.name().into();
                object["kind"] = contender.kind.into();
                object["sequence"] = json!(contender.number);
                object["session"] = json!(contender.node.session().map(hex));
                object["client"] = json!(client(contender));
                object["stat"] = json!(stat.as_ref().map(stat_json));
                cx.out.object(&object)?;
            }
        } else if !contenders.is_empty() {
            let rows = || contenders.iter();
            let table = Table::default()
                .left("STATE", rows().map(|it| it.state.name()))
                .left("KIND", rows().map(|it| it.kind))
                .left("CREATED", rows().map(|it| or_dash(it.node.stat.map(|stat| time(stat.ctime)))))
                .left("SESSION", rows().map(|it| or_dash(it.node.session().map(hex))))
                .left("CLIENT", rows().map(|it| or_dash(client(it))))
                .left(
                    "NODE",
                    rows()
                        .map(|it| it.node.path.strip_prefix(&path::join(&path, "")).unwrap_or(&it.node.path)),
                )
                .left("DATA", rows().map(|it| abridged(it.node.data.as_deref().unwrap_or_default())));
            cx.out.lines(table.lines())?;
        }
        cx.out.flush()?;
        remarks.into_iter().for_each(output::note);
        Ok(())
    }

    async fn read(&self, zk: &Client, path: &str) -> Result<Line> {
        let nodes = children(zk, path).await?.ok_or_else(|| {
            refusal(path, ErrorKind::NoNode).and("the server may remove the path of a lock that nobody holds")
        })?;
        let is_leases = |path: &str| path::name(path) == "leases";
        let has_numbered = nodes.iter().any(|node| Sequential::parse(path::name(&node.path)).is_some());
        let semaphore = match path::parent(path) {
            _ if !has_numbered && nodes.iter().any(|node| is_leases(&node.path)) => Some(path),
            parent => {
                parent.filter(|_| is_leases(path) && nodes.iter().any(|node| node.path.contains("lease-")))
            }
        };
        if let Some(semaphore) = semaphore {
            // The leases come first. One that is granted between the two reads is then not taken for a waiter's.
            let leases = children(zk, &path::join(semaphore, "leases")).await?.unwrap_or_default();
            let mutex = children(zk, &path::join(semaphore, "locks")).await?.unwrap_or_default();
            return Ok(Line::of_semaphore(leases, mutex));
        }
        if nodes.iter().all(Node::is_kazoo_lease)
            && let Some(mutex) = children(zk, &format!("{path}-__lock__")).await?
        {
            return Ok(Line::of_kazoo_semaphore(nodes, mutex));
        }
        Ok(Line::of_lock(nodes, self.marker.as_deref()))
    }
}

/// `None` if `parent` does not exist.
async fn children(zk: &Client, parent: &str) -> Result<Option<Vec<Node>>> {
    let (mut walk, mut nodes) = (tree::walk(zk, parent).max_depth(1).with_data(), Vec::new());
    while let Some(entry) = walk.next().await {
        match entry {
            Ok(entry) if entry.depth == 0 => {}
            Ok(entry) => nodes.push(Node { path: entry.path, data: entry.data, stat: entry.stat }),
            Err(error) => match (error.kind(), error.path()) {
                (ErrorKind::NoNode, _) => return Ok(None),
                // Its name still gives it a place in the line.
                (ErrorKind::NoAuth, Some(path)) if path != parent => {
                    nodes.push(Node { path: path.to_owned(), data: None, stat: None })
                }
                _ => return Err(error.into()),
            },
        }
    }
    Ok(Some(nodes))
}

/// The address of each session's client. Adds to `remarks` why a contender has none.
async fn clients(
    servers: &Servers,
    contenders: &[Contender],
    remarks: &mut Vec<String>,
) -> HashMap<i64, String> {
    let mut sessions = contenders.iter().filter_map(|contender| contender.node.session()).peekable();
    if sessions.peek().is_none() {
        return HashMap::new();
    }
    let answers = servers.each(async |server| (servers.connections(&server, Word::Cons).await, server)).await;
    let connections = answers.iter().flat_map(|(answer, _)| answer.iter().flatten());
    let clients: HashMap<_, _> =
        connections.filter_map(|it| Some((it.session?, it.address.clone()))).collect();
    if !sessions.all(|session| clients.contains_key(&session)) {
        let faults = by_remark(answers.iter().filter_map(|(answer, server)| {
            Some((server, format!("the clients' addresses are missing: {}", answer.as_ref().err()?)))
        }));
        if faults.is_empty() {
            remarks.push(
                "a session without a client is disconnected, or uses a server or port that was not asked"
                    .into(),
            );
        }
        remarks.extend(faults);
    }
    clients
}

fn abridged(data: &[u8]) -> String {
    match data.split_at_checked(SHOWN_DATA) {
        Some((start, [_, ..])) => format!("{}... ({} bytes)", one_line(start), data.len()),
        _ => one_line(data),
    }
}
