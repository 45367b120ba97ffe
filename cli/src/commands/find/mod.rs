//! Searches a subtree, and deletes what it finds.

mod criteria;
mod plan;

use actix_zookeeper::{Client, Error, ErrorKind, path, tree};
use indicatif::HumanBytes;
use serde_json::json;

use self::{
    criteria::Criteria,
    plan::{Match, Plan},
};
use super::bulk::{Job, Verb, summarize, visit};
use crate::{
    cluster,
    context::Context,
    failure::{Exit, Failure, Result, refusal},
    output::{self, Meter, counted},
    paths,
    terminal::{Confirmation, confirm},
};

const DELETE: Verb = Verb { plain: "delete", past: "deleted" };

/// Print or delete the nodes in a subtree that pass every given test
#[derive(clap::Args)]
#[command(after_help = "Examples:
  zkctl find /app --name 'lock-*' --older 1h
  zkctl find / --content db1.example.com
  zkctl find / --owner 0x100000a3c5e0004
  zkctl find / --size +100k
  zkctl find /jobs --min-depth 1 --older 2027-01-01 --delete")]
pub struct Find {
    #[command(flatten)]
    criteria: Criteria,
    /// Delete the nodes, except those with children that stay; without a terminal, this needs --yes
    #[arg(long, requires = "path")]
    delete: bool,
    /// Only print what --delete would delete
    #[arg(long, requires = "delete")]
    dry_run: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    path: Option<String>,
}

impl Find {
    pub async fn run(self, cx: &mut Context) -> Result {
        let typed = self.path.as_deref().unwrap_or(".");
        if self.delete {
            return self.delete(cx, &cx.target(typed)?).await;
        }
        let (root, zk) = (cx.path(typed)?, cx.interruptible_client().await?);
        let nodes = self.criteria.prepare(tree::walk(&zk, root).with_system_nodes());
        let nodes = if cx.out.json { nodes.with_stats() } else { nodes };
        let search = visit(&mut cx.out, nodes, |out, node| match self.criteria.accept(&node) {
            true => out.found(&node.path, node.stat.as_ref()),
            false => Ok(()),
        });
        cx.signals.interrupt(search).await
    }

    async fn delete(&self, cx: &mut Context, root: &str) -> Result {
        if self.criteria.have_empty_pattern() {
            return Err(
                Exit::Usage.because("an empty --content or --regex matches every node; nothing was deleted")
            );
        }
        if root == "/" && !self.criteria.are_selective() {
            return Err(Exit::Usage.because("find / --delete needs a test; deleteall deletes every node"));
        }
        let (zk, signals) = (cx.interruptible_client().await?, cx.signals.clone());
        if path::strip_root(&paths::below(zk.root(), root), "/zookeeper").is_some() {
            return Err(
                Exit::Usage.because("/zookeeper is the server's own subtree, and is never deleted from")
            );
        }
        let mut plan = Plan::default();
        let searched = match signals.interrupt(self.search(cx, &zk, root, &mut plan)).await {
            // A node that may not be read has been reported, and keeps its ancestors.
            Err(failure) if !failure.is(ErrorKind::NoAuth) => return Err(failure),
            searched => searched,
        };
        let (matches, parents) = plan.finish();
        let kept = match parents {
            0 => String::new(),
            _ => format!(", keeping {parents} with children that did not match,"),
        };

        if self.dry_run || !self.confirmation.is_waived() && !matches.is_empty() {
            matches.iter().try_for_each(|node| cx.out.found(&node.path, Some(&node.stat)))?;
            cx.out.flush()?;
            let ephemeral = matches.iter().filter(|node| node.stat.is_ephemeral()).count();
            let bytes =
                HumanBytes(matches.iter().map(|node| u64::from(node.stat.data_length.unsigned_abs())).sum());
            let (nodes, cluster) = (counted(matches.len() as u64, "node"), cluster::name(&zk));
            let what =
                format!("{nodes} ({ephemeral} ephemeral, {bytes} of data) at {root}{kept} on {cluster}");
            if self.dry_run {
                output::note(format_args!("would delete {what}"));
                return searched;
            } else if !self.confirmation.is_needed() {
                let refusal =
                    format!("nothing was deleted, as there is no terminal to ask on; --yes deletes {what}");
                return Err(Exit::Usage.because(refusal));
            }
            confirm(cx, format!("Delete {what}?")).await?;
        }

        let (deleted, spared) = delete_matches(cx, &zk, matches).await?;
        let counts = json!({ "nodes": deleted, "parents_kept": parents, "not_deleted": spared });
        summarize(cx, &zk, root, false, counts, &(DELETE.with_count(deleted, false) + &kept))?;
        match spared {
            0 => searched,
            _ => Err(Exit::Refused.because(format!("{} could not be deleted", counted(spared, "node")))),
        }
    }

    async fn search(&self, cx: &mut Context, zk: &Client, root: &str, plan: &mut Plan) -> Result {
        cx.catch_up(zk).await?;
        let (meter, mut seen) = (Meter::new("searching", None), 0);
        // This walk leaves out /zookeeper.
        visit(&mut cx.out, self.criteria.prepare(tree::walk(zk, root)).with_stats(), |_, node| {
            seen += 1;
            meter.set(seen);
            let is_match = node.path != "/" && self.criteria.accept(&node);
            plan.add(node, is_match);
            Ok(())
        })
        .await
    }
}

/// Reports each node that has changed or may not be deleted, and goes on. Returns how many were deleted and spared.
async fn delete_matches(cx: &mut Context, zk: &Client, matches: Vec<Match>) -> Result<(u64, u64)> {
    let (job, mut spared) = (Job::new(cx, Meter::new("deleting", Some(matches.len() as u64)), false), 0);
    let out = &mut cx.out;
    let deletion = tree::delete_unchanged(zk, matches.into_iter().map(|node| (node.path, node.stat)));
    let deletion = deletion.on_progress(job.observer()).on_refusal(|error| {
        spared += 1;
        out.report(explained(error));
        Ok(())
    });
    let done = job.complete(zk, deletion).await?;
    Ok((done.nodes, spared))
}

fn explained(error: Error) -> Failure {
    match (error.kind(), error.path()) {
        (kind @ ErrorKind::BadVersion, Some(path)) => {
            let message = format!("{path:?}: the node has changed since the search, so it stays");
            Failure { message, ..refusal(path, kind) }
        }
        _ => error.into(),
    }
}
