//! Commands on the session's identities.

use actix_zookeeper::messages;
use serde_json::json;

use crate::{
    context::Context,
    failure::{Exit, Result},
};

/// Add an identity to the session; the history never keeps the credential
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  addauth digest alice:secret\n\nFor single commands, use [[auth]] in the config file."
)]
pub struct AddAuth {
    /// `digest`, or the scheme of a server plug-in
    scheme: String,
    /// For `digest`, user:password
    #[arg(default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    credential: String,
}

impl AddAuth {
    pub async fn run(self, cx: &mut Context) -> Result {
        // The server would accept either slip, or repeat it in its log.
        if self.scheme.contains(':') || self.scheme == "digest" && !self.credential.contains(':') {
            return Err(
                Exit::Usage.because("a digest credential is added with: addauth digest user:password")
            );
        }
        cx.client().await?.send(messages::AddAuth::new(&self.scheme, &self.credential)).await?;
        cx.out.done(json!({ "scheme": self.scheme }))
    }
}

/// List the identities that the server knows this session by
#[derive(clap::Args)]
pub struct WhoAmI;

impl WhoAmI {
    pub async fn run(self, cx: &mut Context) -> Result {
        let identities = cx.client().await?.send(messages::WhoAmI).await?;
        let objects: Vec<_> =
            identities.iter().map(|id| json!({ "scheme": id.scheme, "user": id.user })).collect();
        let lines = identities.iter().map(|id| format!("{}: {}", id.scheme, id.user));
        cx.out.show(|| json!({ "identities": objects }), lines)
    }
}
