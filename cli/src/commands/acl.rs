//! Commands on access control lists.

use actix_zookeeper::{Acl, Client, ErrorKind, ParseAclError, Perms, messages, tree};
use futures_util::TryFutureExt;
use serde_json::json;

use super::bulk::{Job, Verb, summarize};
use crate::{
    cluster,
    context::Context,
    failure::{Exit, Failure, Result, refusal, stat_of},
    output::{counted, stat_json, stat_lines},
    terminal::{Confirmation, confirm},
};

/// The argument parser does not do this, because its error would repeat a password that is there by mistake.
pub fn parse_acl(text: &str) -> Result<Vec<Acl>> {
    let acl = Acl::parse_list(text).map_err(|error| match error {
        ParseAclError::MatchesNobody(_) if text.contains("digest:") => {
            Exit::Usage.because(error).and("`zkctl digest USER` prints the id for a password")
        }
        _ => Exit::Usage.because(error),
    })?;
    if acl.iter().all(|entry| entry.perms.is_empty()) {
        return Err(
            Exit::Usage.because("the ACL allows nobody anything; end an entry in some of the letters cdrwa")
        );
    }
    Ok(acl)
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
    #[command(flatten)]
    confirmation: Confirmation,
    path: String,
    /// Entries such as world:anyone:r, with commas between them
    acl: String,
}

impl SetAcl {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, acl) = (cx.target(&self.path)?, parse_acl(&self.acl)?);
        let zk = cx.interruptible_client().await?;
        if self.recursive {
            return self.set_on_subtree(cx, &zk, &path, acl).await;
        }
        let reply = zk.send(messages::SetAcl::new(&path, acl).version(self.version));
        let stat = cx.signals.interrupt(reply.map_err(Failure::of_write)).await?;
        cx.report_change(
            &zk,
            &format!("set the ACL of {path}"),
            json!({ "path": path, "stat": stat_json(&stat) }),
        )?;
        if self.stat && !cx.out.json { cx.out.lines(stat_lines(&stat)) } else { Ok(()) }
    }

    async fn set_on_subtree(&self, cx: &mut Context, zk: &Client, path: &str, acl: Vec<Acl>) -> Result {
        let signals = cx.signals.clone();
        let approval = self.confirmation.approval();
        let change = async |is_dry| {
            let job = Job::over(cx, zk, "changing", path, is_dry).await?;
            let change = tree::set_acl(zk, path, acl.clone()).dry_run(is_dry).approval(approval.clone());
            job.complete(zk, change.on_progress(job.observer())).await
        };
        if approval.is_some() {
            confirm(cx, question(zk, path, &acl, change(true).await?.nodes)).await?;
        }
        let stat = || signals.interrupt(async { stat_of(path, zk.exists(path).await?) });
        if self.version != -1 {
            signals.interrupt(cx.catch_up(zk)).await?;
            if stat().await?.aversion != self.version {
                return Err(refusal(path, ErrorKind::BadVersion));
            }
        }
        let done = change(false).await?;
        let line = Verb { plain: "change", past: "changed" }.with_count(done.nodes, false);
        summarize(cx, zk, path, false, json!({ "nodes": done.nodes }), &line)?;
        if self.stat { cx.out.stat(path, &stat().await?) } else { Ok(()) }
    }
}

fn question(zk: &Client, path: &str, acl: &[Acl], nodes: u64) -> String {
    let warning = match acl.iter().any(|entry| entry.perms.contains(Perms::ADMIN)) {
        true => "",
        false => "No entry has the permission `a`, so only a super user can undo this. ",
    };
    format!("{warning}Replace the ACL of {} at {path} on {}?", counted(nodes, "node"), cluster::name(zk))
}
