//! Commands that delete nodes.

use actix_zookeeper::{
    ErrorKind, messages,
    tree::{self, Progress},
};
use indicatif::HumanBytes;
use serde_json::json;

use super::bulk::{Job, Verb, summarize};
use crate::{
    cluster,
    context::Context,
    failure::{Exit, Failure, Result},
    output::counted,
    terminal::{Confirmation, confirm},
};

/// Delete a node that has no children
#[derive(clap::Args)]
pub struct Delete {
    /// Only if the node's dataVersion is N
    #[arg(short, long, value_name = "N", default_value_t = -1, hide_default_value = true, allow_negative_numbers = true)]
    version: i32,
    path: String,
    /// zkCli still takes `delete PATH VERSION`.
    #[arg(hide = true, value_name = "VERSION", conflicts_with = "version", allow_negative_numbers = true)]
    trailing_version: Option<i32>,
}

impl Delete {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.target(&self.path)?, cx.client().await?);
        let deleted = zk
            .send(messages::Delete::new(&path).version(self.trailing_version.unwrap_or(self.version)))
            .await;
        deleted.map_err(|error| {
            Failure::of_write(error).advise(ErrorKind::NotEmpty, "deleteall deletes them too")
        })?;
        cx.report_change(&zk, &format!("deleted {path}"), json!({ "path": path }))
    }
}

/// Delete a node and all below it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zkctl deleteall --dry-run /app/old")]
pub struct DeleteAll {
    /// Only count what would be deleted
    #[arg(long)]
    dry_run: bool,
    /// Allow `/`, which deletes everything but /zookeeper
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    /// zkCli's batch size. Batches are sized to fit a request.
    #[arg(short, hide = true)]
    batch: Option<usize>,
    path: String,
}

impl DeleteAll {
    pub async fn run(self, cx: &mut Context) -> Result {
        let path = cx.target(&self.path)?;
        if path == "/" && !self.force && !self.dry_run {
            return Err(Exit::Usage.because("deleteall / deletes every node; add --force if that is meant"));
        }
        let zk = cx.interruptible_client().await?;
        let approval = self.confirmation.approval().filter(|_| !self.dry_run);
        let delete = async |is_dry| {
            let job = Job::over(cx, &zk, "deleting", &path, is_dry).await?;
            let delete = tree::delete(&zk, &path).dry_run(is_dry).approval(approval.clone());
            job.complete(&zk, delete.on_progress(job.observer())).await
        };
        if approval.is_some() {
            let found = delete(true).await?;
            let (nodes, cluster) = (counted(found.nodes, "node"), cluster::name(&zk));
            confirm(cx, format!("Delete {nodes} {} at {path} on {cluster}?", contents(found))).await?;
        }
        let done = delete(self.dry_run).await?;
        let line = Verb { plain: "delete", past: "deleted" }.with_count(done.nodes, self.dry_run);
        // Only a dry run reads the nodes' stats.
        let (counts, line) = match self.dry_run {
            true => (json!(done), format!("{line} {}", contents(done))),
            false => (json!({ "nodes": done.nodes }), line),
        };
        summarize(cx, &zk, &path, self.dry_run, counts, &line)
    }
}

fn contents(found: Progress) -> String {
    format!("({} ephemeral, {} of data)", found.ephemeral, HumanBytes(found.bytes))
}
