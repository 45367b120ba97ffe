//! Finds the servers of a list that belong to another cluster than the rest.
//!
//! Their lists of members cannot tell: a standalone server has none, and clusters from one template have the same.
//! But a cluster numbers all its writes in one sequence. So if writes through A, B and A again get rising zxids,
//! B is in the cluster of A.

use actix_zookeeper::{Client, Error, SessionState, messages::SaveSession};

use super::examination::Report;

/// Adds the step `cluster` to the reports of the servers that can be compared, if there are several.
pub async fn compare(reports: &mut [Report]) {
    // A read-only server takes no write.
    let is_writable = |report: &Report| {
        report.session.as_ref().is_some_and(|zk| zk.status().state != SessionState::ReadOnly)
    };
    let candidates: Vec<_> =
        reports.iter_mut().filter(|report| report.failed.is_none() && is_writable(report)).collect();
    if candidates.len() < 2 {
        return;
    }
    let mut clusters: Vec<Vec<&mut Report>> = Vec::new();
    for report in candidates {
        match find_cluster(&clusters, report).await {
            Ok(Some(index)) => clusters[index].push(report),
            Ok(None) => clusters.push(vec![report]),
            Err(error) => {
                _ = report.fail::<()>("cluster", format!("cannot be compared with the others: {error}"))
            }
        }
    }
    // The largest counts as the one that is meant, and of equal ones the first.
    clusters.sort_by_key(|cluster| std::cmp::Reverse(cluster.len()));
    let mut clusters = clusters.into_iter();
    let meant = clusters.next().unwrap_or_default();
    let titles = meant.iter().map(|report| report.title()).collect::<Vec<_>>().join(", ");
    for report in meant {
        report.pass("cluster", "");
    }
    for report in clusters.flatten() {
        report.fail::<()>("cluster", format!("it belongs to another cluster than {titles}"));
    }
}

async fn find_cluster(clusters: &[Vec<&mut Report>], report: &Report) -> Result<Option<usize>, Error> {
    for (index, cluster) in clusters.iter().enumerate() {
        if let (Some(known), Some(new)) = (&cluster[0].session, &report.session) {
            let zxids = [write(known).await?, write(new).await?, write(known).await?];
            if zxids.is_sorted_by(|earlier, later| earlier < later) {
                return Ok(Some(index));
            }
        }
    }
    Ok(None)
}

/// Makes a write that changes nothing, and returns its zxid.
async fn write(zk: &Client) -> Result<i64, Error> {
    zk.quorum_sync().await?;
    Ok(zk.send(SaveSession).await?.last_zxid())
}
