//! Copies a subtree, within a cluster or to another.

use std::path::PathBuf;

use actix_zookeeper::{
    Client, ConnectString,
    tree::{self, Approval},
};

use super::{
    bulk::{Job, Verb, Writing},
    ends::End,
};
use crate::{
    cluster,
    context::{self, Context},
    failure::{Exit, Result},
};

/// Where the second path of `cp`, `diff` and `sync-tree` lies.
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
    /// The user may think that the options name the cluster of FROM.
    pub fn refuse_without_subtree(&self, to: &End) -> Result {
        if to.subtree().is_none() && (self.to_server.is_some() || self.to_config.is_some()) {
            return Err(
                Exit::Usage.because("--to-server and --to-config name the cluster of TO, which is no node")
            );
        }
        Ok(())
    }

    /// `None` if no other cluster is named.
    pub async fn connect(&self, cx: &Context) -> Result<Option<Client>> {
        let config = match (&self.to_config, &self.to_server) {
            (None, None) => return Ok(None),
            (Some(file), servers) => cx.settings.load_without_variables(file, servers.as_ref())?,
            (None, Some(servers)) => {
                let mut config = cx.settings.load()?;
                config.servers = servers.clone();
                config
            }
        };
        Ok(Some(Client::connect(config).await?))
    }

    /// Closes the session that [`connect`](Self::connect) opened, once the command has its `result`.
    pub async fn finish<T>(other: Option<&Client>, result: Result<T>) -> Result<T> {
        let Some(other) = other else { return result };
        let result = cluster::blame_chroot(other, result).await;
        context::close(other).await;
        result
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
        // `cp --overwrite /app/$UNSET /live` would overwrite with the wrong nodes, so FROM is checked like TO.
        let (from, to) = (cx.target(&self.from)?, cx.target(&self.to)?);
        let source = cx.interruptible_client().await?;
        let other = cx.signals.interrupt(self.cluster.connect(cx)).await?;
        let target = other.as_ref().unwrap_or(&source);
        let Writing { overwrite, parents, .. } = self.writing;
        let copy = async |is_dry, approval: Option<Approval>| {
            let job = Job::over(cx, &source, "copying", &from, is_dry).await?;
            let copy = tree::copy(&source, &from, target, &to).overwrite(overwrite).create_parents(parents);
            let copy = copy.numbering(self.writing.sequences.numbering()).approval(approval);
            let copy = if self.no_acls { copy.without_acls() } else { copy };
            job.complete(target, copy.dry_run(is_dry).on_progress(job.observer())).await
        };
        let done = self.writing.run(cx, target, &to, copy).await;
        let done = OtherCluster::finish(other.as_ref(), done).await?;
        self.writing.summarize(cx, target, &to, Verb { plain: "copy", past: "copied" }, done)
    }
}
