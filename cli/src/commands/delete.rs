//! Commands that delete nodes.

use actix_zookeeper::{ErrorKind, messages, tree};
use serde_json::json;

use super::bulk::Job;
use crate::{
    context::Context,
    failure::{Exit, Failure, Result},
};

/// Delete a node that has no children
#[derive(clap::Args)]
pub struct Delete {
    /// Only if the node's dataVersion is N
    #[arg(short, long, value_name = "N", default_value_t = -1, hide_default_value = true, allow_negative_numbers = true)]
    version: i32,
    path: String,
}

impl Delete {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.target(&self.path)?, cx.client().await?);
        let deleted = zk.send(messages::Delete::new(&path).version(self.version)).await;
        deleted.map_err(|error| {
            Failure::from(error).advise(ErrorKind::NotEmpty, "deleteall deletes them too")
        })?;
        cx.out.done(json!({ "path": path }))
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
        let (zk, job) = Job::over(cx, "deleting", &path, self.dry_run).await?;
        let deletion = tree::delete(&zk, &path).dry_run(self.dry_run).on_progress(job.observer());
        let done = job.complete(&zk, deletion).await?;
        job.summarize(cx, done, ["deleted", "delete"], &path)
    }
}
