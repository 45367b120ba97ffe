//! What the commands on whole subtrees share.

use std::{num::NonZeroU32, time::Duration};

use actix_zookeeper::{
    Client, ErrorKind,
    tree::{Approval, Entry, Incomplete, Numbering, Progress, Walk},
};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{
    cluster,
    context::Context,
    dump::Exclusions,
    failure::{Exit, Failure, Result},
    output::{self, Meter, Output, counted},
    signals::Signals,
    terminal::{Confirmation, confirm},
};

/// How long a client must have sent nothing to count as idle.
const IDLE_AFTER: Duration = Duration::from_millis(100);

/// Shows each node of a walk. One that cannot be read is reported, and fails the command at its end.
pub async fn visit(
    out: &mut Output,
    mut nodes: Walk,
    mut show: impl FnMut(&mut Output, Entry) -> Result,
) -> Result {
    let mut outcome = Ok(());
    while let Some(node) = nodes.next().await {
        match node {
            Ok(node) => show(out, node)?,
            Err(error) => outcome = Err(out.report(error.into())),
        }
    }
    outcome
}

/// The options of `cp` and `import`.
#[derive(clap::Args)]
pub struct Writing {
    /// Give nodes that exist the new data and ACL; no node is deleted
    #[arg(long)]
    pub overwrite: bool,
    /// Create the destination's missing parents
    #[arg(short, long)]
    pub parents: bool,
    /// Write nothing; only count, and fail at a node that is in the way
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub sequences: Sequences,
    #[command(flatten)]
    confirmation: Confirmation,
}

/// The options of `export` and `sync-tree`.
#[derive(clap::Args)]
pub struct Selection {
    /// Leave out these nodes and all below them: a name at any depth, as in 'lock-*', or a path from the tree's root, as in /locks
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Read at most N nodes a second from a cluster, and write at most as many
    #[arg(long, value_name = "N")]
    pub rate: Option<NonZeroU32>,
}

impl Selection {
    pub fn exclusions(&self, roots: &[&str]) -> Result<Exclusions> {
        Exclusions::new(&self.exclude, roots)
    }
}

#[derive(clap::Args)]
pub struct Sequences {
    /// How sequential nodes are numbered below copied ones [default: continue, unless that takes too long]
    #[arg(long, value_name = "HOW")]
    sequences: Option<How>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum How {
    /// Go on from the source's numbers, however long it takes to get there
    Continue,
    /// Start low again, so that new nodes can sort before copied ones and collide with them
    Restart,
}

pub const CHOOSE_SEQUENCES: &str =
    "--sequences continue takes the time, and --sequences restart starts low again";

impl Sequences {
    pub fn numbering(&self) -> Numbering {
        match self.sequences {
            None => Numbering::Auto,
            Some(How::Continue) => Numbering::Continue,
            Some(How::Restart) => Numbering::Restart,
        }
    }
}

impl Writing {
    /// Runs `write`, whose first argument says whether it is a dry run. On a terminal, it asks before it overwrites.
    pub async fn run(
        &self,
        cx: &Context,
        target: &Client,
        path: &str,
        write: impl AsyncFn(bool, Option<Approval>) -> Result<Progress>,
    ) -> Result<Progress> {
        let approval = self.confirmation.approval().filter(|_| self.overwrite && !self.dry_run);
        if approval.is_some() {
            let Progress { nodes, existing, .. } = write(true, approval.clone()).await?;
            if existing > 0 {
                let (old, new, cluster) =
                    (counted(existing, "node"), nodes - existing, cluster::name(target));
                confirm(cx, format!("Overwrite {old} and create {new} at {path} on {cluster}?")).await?;
            }
        }
        let advise = |failure: Failure| failure.advise(ErrorKind::NodeExists, "--overwrite replaces nodes");
        write(self.dry_run, approval).await.map_err(advise)
    }

    pub fn summarize(
        &self,
        cx: &mut Context,
        target: &Client,
        path: &str,
        verb: Verb,
        done: Progress,
    ) -> Result {
        let mut line = verb.with_count(done.nodes, self.dry_run);
        for (count, what) in [(done.existing, "there before"), (done.ephemeral, "ephemeral left out")] {
            if count > 0 {
                line += &format!(", {count} {what}");
            }
        }
        if done.counters_left_out > 0 {
            let nodes = counted(done.counters_left_out, "empty node");
            output::note(format_args!(
                "new sequential nodes start low again below {nodes}, as an ACL or a quota forbids skipping numbers there, \
                 or they are too many; --overwrite --sequences continue takes the time, or names the obstacle"
            ));
        }
        summarize(cx, target, path, self.dry_run, json!(done), &line)
    }
}

/// What a command does to each node.
pub struct Verb {
    pub plain: &'static str,
    pub past: &'static str,
}

impl Verb {
    /// `deleted 3 nodes`, `would delete 1 node`.
    pub fn with_count(&self, nodes: u64, is_dry: bool) -> String {
        let nodes = counted(nodes, "node");
        if is_dry { format!("would {} {nodes}", self.plain) } else { format!("{} {nodes}", self.past) }
    }
}

/// Prints the result of a job, and the cluster that it changed.
pub fn summarize(
    cx: &mut Context,
    zk: &Client,
    path: &str,
    is_dry: bool,
    mut counts: Value,
    line: &str,
) -> Result {
    let cluster = cluster::name(zk);
    let line = format!("{line} on {cluster}");
    counts["path"] = path.into();
    counts["cluster"] = cluster.into();
    counts["dry_run"] = is_dry.into();
    cx.out.show(|| counts, [line])
}

/// Work that changes many nodes. However it ends, it says how far it came.
pub struct Job {
    meter: Meter,
    signals: Signals,
    is_dry: bool,
}

impl Job {
    pub fn new(cx: &Context, meter: Meter, is_dry: bool) -> Self {
        Self { meter, signals: cx.signals.clone(), is_dry }
    }

    /// For work on each node of the subtree at `path`, as it is after every earlier write.
    pub async fn over(
        cx: &Context,
        zk: &Client,
        verb: &'static str,
        path: &str,
        is_dry: bool,
    ) -> Result<Self> {
        let meter = cx.signals.interrupt(async {
            cx.catch_up(zk).await?;
            Ok(Meter::over(if is_dry { "counting" } else { verb }, zk, path).await)
        });
        Ok(Self::new(cx, meter.await?, is_dry))
    }

    pub fn observer(&self) -> impl FnMut(Progress) + Send {
        |done| self.meter.set(done.nodes)
    }

    pub async fn complete(
        &self,
        writer: &Client,
        work: impl IntoFuture<Output = Result<Progress, Incomplete>>,
    ) -> Result<Progress> {
        let work = async {
            work.await.map_err(|stop| {
                // A failure keeps only the server's code, and this error has none.
                let has_too_many_skips = stop.kind() == ErrorKind::TooManySkips;
                let failure = if self.is_dry { Failure::from(stop.cause) } else { stop.into() };
                if has_too_many_skips { failure.and(CHOOSE_SEQUENCES) } else { failure }
            })
        };
        match self.signals.interrupt(work).await {
            Err(failure) if matches!(failure.exit, Exit::Signal(_)) && !self.is_dry => {
                self.signals.clean_up(become_idle(writer)).await;
                Err(failure
                    .and(format!("interrupted; at least {} done", counted(self.meter.nodes(), "node"))))
            }
            result => result,
        }
    }
}

/// Waits for a job that was dropped. It still finishes its batches and restores ACLs, and needs the session for that.
pub async fn become_idle(zk: &Client) -> Result {
    let mut sent = None;
    loop {
        let now = zk.counters().await?;
        if sent.replace(now.calls_sent) == Some(now.calls_sent)
            && now.calls_waiting + now.calls_in_flight == 0
        {
            return Ok(());
        }
        tokio::time::sleep(IDLE_AFTER).await;
    }
}
