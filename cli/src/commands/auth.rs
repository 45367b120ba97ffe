//! Commands on the session's identities.

use std::path::PathBuf;

use actix_zookeeper::{Acl, Perms, config::Limits, messages};
use serde_json::json;

use crate::{
    context::Context,
    failure::{Exit, Result},
    input, terminal,
};

/// Add an identity to the session; the history never keeps the credential
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  addauth digest alice:secret\n\nFor single commands, use [[auth]] in the config file."
)]
pub struct AddAuth {
    /// `digest`, or the scheme of a server plug-in
    scheme: String,
    /// For `digest`, user:password; given only the user, the shell asks for the password
    #[arg(default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    credential: String,
}

impl AddAuth {
    pub async fn run(mut self, cx: &mut Context) -> Result {
        let is_user = !self.credential.is_empty() && !self.credential.contains(':');
        if self.scheme == "digest" && is_user && terminal::is_attended() {
            let password = String::from_utf8(terminal::ask_for_password("Password: ").await?);
            let password = password.map_err(|_| Exit::Usage.because("the password is not UTF-8 text"))?;
            self.credential = format!("{}:{password}", self.credential);
        }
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

/// Print the id for a digest ACL, from a password that is asked for
#[derive(clap::Args)]
#[command(after_help = "Add the permissions to get an ACL entry.

Example:
  id=$(zkctl digest alice)
  zkctl setAcl /app $id:cdrwa")]
pub struct Digest {
    /// Take the password from this file [default: ask on a terminal, or read standard input]
    #[arg(short, long)]
    file: Option<PathBuf>,
    user: String,
    /// Takes a password that is given here by mistake, which the parser's error would repeat.
    #[arg(hide = true, allow_hyphen_values = true)]
    misplaced: Option<String>,
}

impl Digest {
    pub async fn run(self, cx: &mut Context) -> Result {
        if self.misplaced.is_some() || self.user.is_empty() || self.user.contains([':', ',']) {
            return Err(Exit::Usage.because(
                "give only the user, without a colon or comma; the password is asked for, or read with -f",
            ));
        }
        let password = self.read_password(cx).await?;
        if password.is_empty() {
            return Err(Exit::Usage.because("the password is empty"));
        }
        let id = format!("digest:{}", Acl::digest(&self.user, password, Perms::ALL).id);
        cx.out.show(|| json!({ "id": id }), [&id])
    }

    /// A file is read as a `credential_file` is: without a byte order mark and the final line break.
    async fn read_password(&self, cx: &Context) -> Result<Vec<u8>> {
        if self.file.is_none() && terminal::is_attended() {
            let password = terminal::ask_for_password("Password: ").await?;
            let is_repeated = password == terminal::ask_for_password("Once more: ").await?;
            return if is_repeated {
                Ok(password)
            } else {
                Err(Exit::Usage.because("the two passwords differ"))
            };
        }
        let file = self.file.as_deref().unwrap_or("-".as_ref());
        let content = input::read(cx, file, Limits::default().request_size).await?;
        let fault = |why| Exit::Usage.because(why).at(input::name(file));
        let text = str::from_utf8(input::without_mark(&content)).map_err(|_| fault("is not UTF-8 text"))?;
        let password = text.trim_end_matches(['\r', '\n']);
        if password.contains(['\r', '\n']) {
            return Err(fault("has more than one line"));
        }
        // Nobody would notice a stray space until the ACL had locked them out.
        if password.trim() != password {
            return Err(fault(
                "has a space at its start or end; remove it, or type the password on a terminal",
            ));
        }
        Ok(password.into())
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
