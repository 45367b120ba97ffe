//! Shows the state of each server once.

use super::{
    members::{Member, Members},
    servers::Reach,
};
use crate::{
    context::Context,
    failure::{Exit, Result},
    output,
};

/// Show each server's role, zxid, lag, latency, outstanding requests and connections
#[derive(clap::Args)]
#[command(after_help = "It needs no quorum, and exits with status 3 unless every server is healthy.

Example:
  zkctl --server zk1,zk2,zk3 status")]
pub struct Status {
    #[command(flatten)]
    reach: Reach,
}

impl Status {
    pub async fn run(self, cx: &mut Context) -> Result {
        let servers = self.reach.servers(cx).await?;
        let members = Members(
            servers.each(async |server| Member { summary: servers.summary(&server).await, server }).await,
        );
        if cx.out.json {
            members.objects().try_for_each(|member| cx.out.object(&member))?;
        } else {
            cx.out.lines(members.table().lines())?;
            cx.out.flush()?;
            members.remarks().into_iter().for_each(output::note);
        }
        match (members.unhealthy(), members.0.len()) {
            (0, _) => Ok(()),
            (unhealthy, all) => {
                Err(Exit::Unreachable.because(format!("{unhealthy} of {all} servers are not healthy")))
            }
        }
    }
}
