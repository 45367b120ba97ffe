//! zkCli mode, in which the grammar, the output and the exit statuses are those of ZooKeeper 3.9's zkCli.sh.
//!
//! `docs/from-zkcli.md` lists where they differ.

mod acl;
mod ensemble;
mod exception;
mod grammar;
mod interpreter;
mod jvm;
mod nodes;
mod options;
mod printing;
mod quota;
mod session;
mod subtree;
mod watcher;

use self::interpreter::Interpreter;
pub use self::options::{Invocation, TrailingWatch, translate, translate_command};
use crate::{
    context::{Context, Mode},
    failure::{Exit, Result},
    shell::{self, Dialect, Script},
};

/// Runs the command, the script or the shell. It fails, with nothing left to say, as its last command did.
pub async fn run(cx: &mut Context, invocation: Invocation) -> Result {
    cx.settings.java_properties = jvm::system_properties(&invocation)?;
    cx.waits_for_connection = invocation.waits_for_connection;
    let configured = cx.settings.load()?.servers;
    let servers = invocation.servers.unwrap_or_else(|| configured.to_string());
    cx.out.lines([format!("Connecting to {servers}")])?;
    if cx.mode != Mode::Single {
        // Without JLine, as Debian and Kafka ship it, zkCli prints no prompts into a pipe.
        let jline = if cx.mode == Mode::Shell { "enabled" } else { "disabled" };
        cx.out.lines(["Welcome to ZooKeeper!", &format!("JLine support is {jline}")])?;
    }
    cx.out.flush()?;
    let mut interpreter = Interpreter::start(cx, servers).await?;
    match cx.mode {
        _ if cx.wants_to_quit => {}
        Mode::Single => interpreter.run_words(cx, &invocation.command).await?,
        Mode::Shell => shell::interact_in(cx, &mut interpreter).await?,
        Mode::Script => {
            let mut script = Script::open(cx)?;
            while let Some((_, line)) = script.next(cx, &mut interpreter).await? {
                interpreter.run(cx, &line).await?;
            }
        }
    }
    match interpreter.finish(cx).await {
        0 => Ok(()),
        status => Err(Exit::Program(status).quietly()),
    }
}
