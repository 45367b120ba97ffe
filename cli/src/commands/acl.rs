//! Commands on access control lists.

use actix_zookeeper::{Acl, ErrorKind, messages, tree};
use serde_json::json;

use super::bulk::Job;
use crate::{
    context::Context,
    dump::{MASKED, is_masked},
    failure::{Exit, Result, refusal, stat_of},
    output::{stat_json, stat_lines},
};

/// Not the argument parser's job, as it would repeat text in which people put passwords by mistake.
pub fn parse_acl(text: &str) -> Result<Vec<Acl>> {
    let acl = Acl::parse_list(text).map_err(|error| Exit::Usage.because(error))?;
    if is_masked(&acl) { Err(Exit::Usage.because(MASKED)) } else { Ok(acl) }
}

/// Print a node's ACL, an entry a line
#[derive(clap::Args)]
pub struct GetAcl {
    /// Also print the node's stat
    #[arg(short, long)]
    stat: bool,
    path: String,
}

impl GetAcl {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        let (acl, stat) = zk.send(messages::GetAcl::new(&path)).await?;
        cx.out.show(|| json!({ "path": path, "acl": acl, "stat": stat_json(&stat) }), &acl)?;
        if self.stat && !cx.out.json { cx.out.lines(stat_lines(&stat)) } else { Ok(()) }
    }
}

/// Replace a node's ACL
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zkctl setAcl -R /app sasl:app:cdrwa,world:anyone:r")]
pub struct SetAcl {
    /// Print the node's new stat
    #[arg(short, long)]
    stat: bool,
    /// Only if the aclVersion of PATH is N
    #[arg(short, long, value_name = "N", default_value_t = -1, hide_default_value = true, allow_negative_numbers = true)]
    version: i32,
    /// Also for all nodes below it
    #[arg(short = 'R', long)]
    recursive: bool,
    path: String,
    /// Entries such as world:anyone:r, with commas between them
    acl: String,
}

impl SetAcl {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, acl) = (cx.target(&self.path)?, parse_acl(&self.acl)?);
        if self.recursive {
            return self.set_on_subtree(cx, &path, acl).await;
        }
        let reply =
            cx.interruptible_client().await?.send(messages::SetAcl::new(&path, acl).version(self.version));
        let stat = cx.signals.interrupt(async { Ok(reply.await?) }).await?;
        if self.stat || cx.out.json { cx.out.stat(&path, &stat) } else { Ok(()) }
    }

    async fn set_on_subtree(&self, cx: &mut Context, path: &str, acl: Vec<Acl>) -> Result {
        let (zk, job) = Job::over(cx, "changing", path, false).await?;
        let signals = cx.signals.clone();
        let stat = || signals.interrupt(async { stat_of(path, zk.exists(path).await?) });
        if self.version != -1 && stat().await?.aversion != self.version {
            return Err(refusal(path, ErrorKind::BadVersion));
        }
        let done = job.complete(&zk, tree::set_acl(&zk, path, acl).on_progress(job.observer())).await?;
        job.summarize(cx, done, ["changed", "change"], path)?;
        if self.stat { cx.out.stat(path, &stat().await?) } else { Ok(()) }
    }
}
