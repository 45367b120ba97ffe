//! Edits a node's data in the user's editor.

use std::{env, fs, path::Path};

use actix_zookeeper::{Client, ErrorKind, Stat, messages::SetData};
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::process::Command;

use super::slips;
use crate::{
    context::Context,
    failure::{Doing, Exit, Failure, Result, refusal},
    input,
    output::{self, stat_json},
};

/// Edit a node's data in $VISUAL or $EDITOR; saves only if nobody changed it meanwhile
#[derive(clap::Args)]
pub struct Edit {
    /// Also save blank text, and text that is no JSON document in place of one
    #[arg(long)]
    force: bool,
    path: String,
}

impl Edit {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.target(&self.path)?, cx.interruptible_client().await?);
        let (old, stat) = cx.signals.interrupt(async { Ok(zk.get(&path).await?) }).await?;
        // The editor picks its syntax by the ending.
        let ending = Path::new(&path).extension().and_then(|ending| ending.to_str());
        let ending =
            ending.filter(|ending| ending.len() < 12).map_or(String::new(), |ending| format!(".{ending}"));
        let draft = tempfile::Builder::new().prefix("zkctl-edit-").suffix(&ending).tempfile();
        let mut draft = draft.doing("cannot create a temporary file")?.into_temp_path();
        fs::write(&draft, &old).doing("cannot write a temporary file")?;

        let edited = run_editor(cx, &draft).await;
        let saved = cx.signals.interrupt(async {
            // The node may be larger than a request, and the editor adds a newline.
            let limit = zk.config().limits.request_size.max(old.len() + 2);
            let mut new = input::read(cx, &draft, limit).await?;
            // Editors end the last line, which would change a value such as `host:port`.
            if !old.ends_with(b"\n") && new.pop_if(|last| *last == b'\n').is_some() && !old.ends_with(b"\r") {
                new.pop_if(|last| *last == b'\r');
            }
            if new == old {
                return Ok(None);
            }
            edited.clone()?;
            if !self.force {
                slips::check_replacement(&path, Some(&old), &new)?;
            }
            save(&zk, &path, &stat, &new).await.map(Some)
        });
        let saved = saved.await.map_err(|failure| {
            draft.disable_cleanup(true);
            failure.and(format!("your text is kept in {}", draft.display()))
        })?;
        let Some(stat) = saved else {
            edited?;
            output::note("nothing changed");
            return cx.out.done(json!({ "path": path, "changed": false }));
        };
        cx.report_change(
            &zk,
            &format!("set {path}"),
            json!({ "path": path, "changed": true, "stat": stat_json(&stat) }),
        )
    }
}

async fn run_editor(cx: &Context, file: &Path) -> Result {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(env::var_os).find(|editor| !editor.is_empty());
    // The variable may hold arguments, so a shell reads it. The file's name stays apart from that text.
    let mut script = named.unwrap_or_else(|| "vi".into());
    script.push(" \"$1\"");
    let mut editor = Command::new("sh");
    editor.arg("-c").arg(script).arg("sh").arg(file).stdin(cx.input_for_programs());
    let mut editor = editor.spawn().doing("cannot start the editor")?;
    loop {
        tokio::select! {
            status = editor.wait() => {
                let status = status.doing("cannot wait for the editor")?;
                return if status.success() { Ok(()) } else { Err(Exit::Usage.because(format!("the editor failed ({status})"))) };
            }
            // Ctrl-C is meant for the editor.
            signal = cx.signals.next() => if signal != Signal::SIGINT {
                return Err(Exit::Signal(signal).quietly());
            },
        }
    }
}

async fn save(zk: &Client, path: &str, read: &Stat, data: &[u8]) -> Result<Stat> {
    // A node that was deleted and created again may have the same version.
    let (_, now) = tokio::try_join!(zk.quorum_sync(), zk.exists(path))?;
    if now.is_some_and(|now| now.mzxid != read.mzxid) {
        return Err(refusal(path, ErrorKind::BadVersion).and("someone changed the node meanwhile"));
    }
    zk.send(SetData::new(path, data).version(read.version)).await.map_err(Failure::of_write)
}
