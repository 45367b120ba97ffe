//! Reads and writes for many drafts at once.

use std::collections::BTreeMap;

use futures_util::{FutureExt, StreamExt, TryFutureExt};

use super::draft::{Draft, Found, Step};
use crate::{
    Client, Error, ErrorKind, Result,
    messages::{GetAcl, GetData},
    tree::{
        bulk::{JobRetry, answers, read_all},
        catch_up,
    },
};

/// Tells each draft what is at its path on the server.
pub(super) async fn look(zk: &Client, drafts: &mut [&mut Draft], overwrite: bool) -> Result<()> {
    let batched = zk.batched();
    let read = |draft: &&mut Draft| batched.send(GetData::new(&draft.node.path).nullable());
    let mut found = read_all(zk, drafts, read, |draft, read| match read {
        Ok((data, stat)) => Ok(Some(draft.compare(data, stat))),
        Err(error) if error.kind() == ErrorKind::NoAuth => Ok(Some(Found::default())),
        Err(error) if error.kind() == ErrorKind::NoNode => Ok(None),
        Err(error) => Err(error),
    })
    .await?;

    let there: Vec<_> =
        (0..drafts.len()).filter(|&index| found[index].is_some() && drafts[index].needs_acl()).collect();
    let read = |&index: &usize| batched.send(GetAcl::new(&drafts[index].node.path));
    for (&index, read) in there.iter().zip(read_all(zk, &there, read, |_, read| Ok(read)).await?) {
        match (read, &mut found[index]) {
            (Ok((acl, stat)), Some(found)) => {
                (found.acl, found.stat) = (Some(acl), found.stat.or(Some(stat)))
            }
            (Err(error), gone) if error.kind() == ErrorKind::NoNode => *gone = None,
            (Err(error), _) if error.kind() != ErrorKind::NoAuth => return Err(error),
            _ => {}
        }
    }
    // Each draft must see its node, even after a failure, as it may hold the writer's key.
    let seen: Vec<_> =
        drafts.iter_mut().zip(found).map(|(draft, found)| draft.see(found, overwrite)).collect();
    seen.into_iter().collect()
}

/// Writes drafts of which none is another's ancestor, so that the session may group them in any order.
///
/// If one is refused, the others are still finished, so that none is left with its ACL and without its data.
pub(super) async fn write(zk: &Client, drafts: &mut [&mut Draft], overwrite: bool) -> Result<()> {
    let (batched, mut retry) = (zk.batched(), JobRetry::new(zk));
    let mut refused = BTreeMap::new();
    loop {
        let steps = drafts.iter().enumerate().filter_map(|(index, draft)| {
            let step = draft.next_step().filter(|_| !refused.contains_key(&index))?;
            let reply = match step {
                Step::Create => batched.send(draft.create()).map_ok(|_| None).boxed(),
                Step::SetAcl => batched.send(draft.set_acl()).map_ok(Some).boxed(),
                Step::SetData => batched.send(draft.set_data()).map_ok(Some).boxed(),
            };
            Some(((index, step), reply))
        });
        let mut writes = answers(zk.burst(|| steps.collect::<Vec<_>>()));
        if writes.is_empty() {
            return refused.into_values().next().map_or(Ok(()), Err);
        }
        let (mut failed, mut failure) = (vec![false; drafts.len()], None);
        while let Some(((index, step), result)) = writes.next().await {
            drafts[index].hear(step, &result);
            match result {
                Ok(_) => retry.note_progress(),
                Err(error) if error.is_transient() || is_conflict(drafts[index], step, &error) => {
                    failed[index] = true;
                    failure = failure.filter(Error::is_transient).or(Some(error));
                }
                Err(error) => _ = refused.insert(index, error),
            }
        }
        match failure {
            None => continue,
            Some(error) if error.is_transient() => retry.after(error).await?,
            Some(error) => retry.after_conflict(error).await?,
        }
        catch_up(zk).await?;
        // A write that is conditional on a comparison must not take in a later version.
        let is_unknown = |draft: &Draft| !draft.is_compared() || draft.is_in_doubt();
        let failed = drafts
            .iter_mut()
            .zip(failed)
            .filter_map(|(draft, failed)| (failed && is_unknown(draft)).then_some(&mut **draft));
        let mut failed: Vec<_> = failed.collect();
        look(zk, &mut failed, overwrite).await?;
        failed.iter().try_for_each(|draft| draft.check_way(overwrite))?;
    }
}

/// Whether another client changed the node after it was read, so that it is worth reading again.
fn is_conflict(draft: &Draft, step: Step, error: &Error) -> bool {
    let is_gone = error.kind() == ErrorKind::NoNode && step != Step::Create;
    !draft.is_repeat()
        && !draft.is_compared()
        && (is_gone || matches!(error.kind(), ErrorKind::NodeExists | ErrorKind::BadVersion))
}
