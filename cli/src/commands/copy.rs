//! Copies a subtree, within a cluster or to another.

use std::path::PathBuf;

use actix_zookeeper::{Client, ConnectString, tree};

use super::bulk::{Job, Writing, advise_on_writing};
use crate::{
    context::{self, Context},
    failure::Result,
};

/// Where the second path of `cp` and `diff` lies.
#[derive(clap::Args)]
pub struct OtherCluster {
    /// TO lies on these servers; without --to-config they get the same TLS and credentials
    #[arg(long, value_name = "CONNECT")]
    to_server: Option<ConnectString>,
    /// TO lies on the cluster that this file describes
    #[arg(long, value_name = "FILE")]
    to_config: Option<PathBuf>,
}

impl OtherCluster {
    /// `None` if no other cluster is named.
    pub async fn connect(&self, cx: &Context) -> Result<Option<Client>> {
        let config = match (&self.to_config, &self.to_server) {
            (None, None) => return Ok(None),
            (Some(file), servers) => cx.settings.load_other(file, servers.as_ref())?,
            (None, Some(servers)) => {
                let mut config = cx.settings.load()?;
                config.servers = servers.clone();
                config
            }
        };
        Ok(Some(Client::connect(config).await?))
    }
}

/// Copy a subtree with its data and ACLs, leaving out ephemeral nodes
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  zkctl cp /app /app-backup\n  zkctl cp /app /app --to-config staging.toml --dry-run"
)]
pub struct Cp {
    #[command(flatten)]
    writing: Writing,
    /// Give new nodes the default ACL in place of their own
    #[arg(long)]
    no_acls: bool,
    #[command(flatten)]
    cluster: OtherCluster,
    from: String,
    /// The node that becomes the copy of FROM
    to: String,
}

impl Cp {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (from, to) = (cx.path(&self.from)?, cx.target(&self.to)?);
        let Writing { overwrite, parents, dry_run } = self.writing;
        let (source, job) = Job::over(cx, "copying", &from, dry_run).await?;
        let other = cx.signals.interrupt(self.cluster.connect(cx)).await?;
        let target = other.as_ref().unwrap_or(&source);
        let copy = tree::copy(&source, from, target, &to).overwrite(overwrite).create_parents(parents);
        let copy = if self.no_acls { copy.without_acls() } else { copy };
        let done = job.complete(target, copy.dry_run(dry_run).on_progress(job.observer())).await;
        if let Some(other) = &other {
            context::close(other).await;
        }
        job.summarize(cx, done.map_err(advise_on_writing)?, ["copied", "copy"], &to)
    }
}
