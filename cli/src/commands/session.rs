//! Commands on the session and the shell themselves.

use actix_zookeeper::ConnectString;
use clap::CommandFactory;
use serde_json::json;

use crate::{
    arguments::Arguments,
    context::{Context, Mode},
    failure::{Exit, Result, stat_of},
    output::hex,
};

/// Close the session and open a new one
#[derive(clap::Args)]
pub struct Connect {
    /// Other servers to use, with the same TLS and credentials of the configuration
    #[arg(value_name = "CONNECT")]
    servers: Option<ConnectString>,
}

impl Connect {
    pub async fn run(self, cx: &mut Context) -> Result {
        let status = cx.connect(self.servers).await?.status();
        let server = status.server.map(|server| server.to_string());
        cx.out.done(json!({ "server": server, "session": status.session_id.map(hex) }))
    }
}

/// Close the session, which deletes its ephemeral nodes
#[derive(clap::Args)]
pub struct Close;

impl Close {
    pub async fn run(self, cx: &mut Context) -> Result {
        if !cx.close(None).await {
            return Err(Exit::Unreachable.quietly());
        }
        cx.out.done(json!({ "state": "closed" }))
    }
}

/// Choose the node that relative paths start from
#[derive(clap::Args)]
pub struct Cd {
    /// In the shell, `/` if it is left out
    path: Option<String>,
}

impl Cd {
    pub async fn run(self, cx: &mut Context) -> Result {
        let entered = async {
            // The lines after `cd $UNSET` or `cd /app/$UNSET` would change the wrong nodes.
            let path = match &self.path {
                Some(path) => cx.target(path)?,
                None if cx.mode == Mode::Script => {
                    return Err(Exit::Usage.because("in a script, cd needs a path"));
                }
                None => "/".into(),
            };
            stat_of(&path, cx.client().await?.exists(&path).await?).map(|_| path)
        };
        let entered = entered.await;
        cx.enter(entered.as_deref().ok());
        cx.out.done(json!({ "path": entered? }))
    }
}

/// Print the node that relative paths start from
#[derive(clap::Args)]
pub struct Pwd;

impl Pwd {
    pub async fn run(self, cx: &mut Context) -> Result {
        let path = cx.path(".")?;
        cx.out.path(&path)
    }
}

/// List this session's commands, with numbers for `redo`
#[derive(clap::Args)]
pub struct History;

impl History {
    pub async fn run(self, cx: &mut Context) -> Result {
        cx.history.lines().try_for_each(|(number, line)| {
            cx.out.show(|| json!({ "number": number, "command": line }), [format!("{number} - {line}")])
        })
    }
}

/// Run a command of the history again
#[derive(clap::Args)]
pub struct Redo {
    pub number: usize,
}

impl Redo {
    /// The shell puts the earlier line in this command's place, so only the command line gets here.
    pub async fn run(self, _: &mut Context) -> Result {
        Err(Exit::Usage.because("redo works only in the shell and in scripts"))
    }
}

/// Print the version of zkctl
#[derive(clap::Args)]
pub struct Version;

impl Version {
    pub async fn run(self, cx: &mut Context) -> Result {
        let version = env!("CARGO_PKG_VERSION");
        cx.out.show(|| json!({ "version": version }), [format!("zkctl {version}")])
    }
}

/// Print a script that completes zkctl's commands in your shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(zkctl completions bash)")]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub async fn run(self, cx: &mut Context) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "zkctl", &mut script);
        let script = String::from_utf8_lossy(&script);
        cx.out.show(|| json!({ "script": script }), script.lines())
    }
}

/// Leave the shell, or end the script
#[derive(clap::Args)]
pub struct Quit;

impl Quit {
    pub async fn run(self, cx: &mut Context) -> Result {
        cx.wants_to_quit = true;
        Ok(())
    }
}
