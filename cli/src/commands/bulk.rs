//! What the commands on whole subtrees share.

use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind,
    tree::{self, Entry, Incomplete, Progress, Walk},
};
use futures_util::StreamExt;
use serde_json::json;

use crate::{
    context::Context,
    failure::{Exit, Failure, Result},
    output::{Meter, Output, counted},
    signals::Signals,
};

/// How long a client must have sent nothing to count as idle.
const LULL: Duration = Duration::from_millis(100);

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
}

pub fn advise_on_writing(failure: Failure) -> Failure {
    failure.advise(ErrorKind::NodeExists, "--overwrite replaces nodes")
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

    /// Connects, for a job on each node of the subtree at `path`.
    pub async fn over(
        cx: &mut Context,
        verb: &'static str,
        path: &str,
        is_dry: bool,
    ) -> Result<(Client, Self)> {
        let zk = cx.interruptible_client().await?;
        let meter = Meter::over(if is_dry { "counting" } else { verb }, &zk, path);
        let meter = cx
            .signals
            .interrupt(async {
                tree::catch_up(&zk).await?;
                Ok(meter.await)
            })
            .await?;
        Ok((zk, Self::new(cx, meter, is_dry)))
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
            work.await.map_err(|stop| match self.is_dry {
                true => Failure::from(stop.cause),
                false => stop.into(),
            })
        };
        match self.signals.interrupt(work).await {
            Err(failure) if matches!(failure.exit, Exit::Signal(_)) && !self.is_dry => {
                self.signals.wind_up(become_idle(writer)).await;
                Err(failure
                    .and(format!("interrupted; at least {} done", counted(self.meter.nodes(), "node"))))
            }
            result => result,
        }
    }

    pub fn summarize(self, cx: &mut Context, done: Progress, [past, verb]: [&str; 2], path: &str) -> Result {
        drop(self.meter);
        let action = if self.is_dry { format!("would {verb}") } else { past.to_owned() };
        let mut line = format!("{action} {}", counted(done.nodes, "node"));
        for (count, what) in [(done.existing, "there before"), (done.ephemeral, "ephemeral left out")] {
            if count > 0 {
                line += &format!(", {count} {what}");
            }
        }
        let mut object = json!(done);
        object["path"] = path.into();
        object["dry_run"] = self.is_dry.into();
        cx.out.show(|| object, [line])
    }
}

/// A writer that was dropped still finishes its batches and puts ACLs right, and needs the session for that.
async fn become_idle(zk: &Client) -> Result {
    let mut sent = None;
    loop {
        let now = zk.counters().await?;
        if sent.replace(now.calls_sent) == Some(now.calls_sent)
            && now.calls_waiting + now.calls_in_flight == 0
        {
            return Ok(());
        }
        tokio::time::sleep(LULL).await;
    }
}
