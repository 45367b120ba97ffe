//! The commands. The command line, the shell and scripts share these definitions.

pub mod acl;
pub mod auth;
mod bulk;
mod copy;
pub mod delete;
mod diff;
mod doctor;
mod edit;
mod ends;
pub mod ensemble;
mod export;
mod find;
mod import;
mod incident;
mod list;
mod lock;
pub mod quota;
pub mod read;
pub mod session;
mod slips;
mod survey;
mod sync_tree;
pub mod watch;
pub mod write;

pub use self::lock::run_if_helper;
use crate::{
    cluster,
    context::{Context, Mode},
    failure::Result,
};

/// Declares each command with its arguments, whose `run` method does the work.
macro_rules! commands {
    ($($(#[$attribute:meta])* $name:ident($arguments:ty),)*) => {
        #[derive(clap::Subcommand)]
        #[command(rename_all = "lower")]
        pub enum Command {
            $($(#[$attribute])* $name($arguments),)*
        }

        impl Command {
            pub(in crate::commands) async fn run(self, cx: &mut Context) -> Result {
                match self {
                    $(Self::$name(arguments) => Box::pin(arguments.run(cx)).await,)*
                }
            }
        }
    };
}

use commands;

commands! {
    Ls(list::Ls),
    Get(read::Get),
    Stat(read::Stat),
    Create(write::Create),
    Set(write::Set),
    Edit(edit::Edit),
    Delete(delete::Delete),
    #[command(alias = "rmr")]
    DeleteAll(delete::DeleteAll),
    Tree(survey::Tree),
    Du(survey::Du),
    Find(find::Find),
    Cp(copy::Cp),
    Diff(diff::Diff),
    #[command(name = "sync-tree")]
    SyncTree(sync_tree::SyncTree),
    Export(export::Export),
    Import(import::Import),
    Watch(watch::Watch),
    Lock(lock::Lock),
    Doctor(doctor::Doctor),
    #[command(flatten)]
    Incident(incident::Command),
    Sync(read::Sync),
    #[command(name = "getAcl", alias = "getacl")]
    GetAcl(acl::GetAcl),
    #[command(name = "setAcl", alias = "setacl")]
    SetAcl(acl::SetAcl),
    AddAuth(auth::AddAuth),
    Digest(auth::Digest),
    WhoAmI(auth::WhoAmI),
    #[command(name = "getEphemerals")]
    GetEphemerals(list::GetEphemerals),
    #[command(name = "getAllChildrenNumber")]
    GetAllChildrenNumber(list::GetAllChildrenNumber),
    #[command(name = "addWatch", alias = "addwatch")]
    AddWatch(watch::AddWatch),
    RemoveWatches(watch::RemoveWatches),
    PrintWatches(watch::PrintWatches),
    SetQuota(quota::SetQuota),
    ListQuota(quota::ListQuota),
    DelQuota(quota::DelQuota),
    Config(ensemble::Config),
    Reconfig(ensemble::Reconfig),
    Connect(session::Connect),
    Close(session::Close),
    Cd(session::Cd),
    Pwd(session::Pwd),
    History(session::History),
    Redo(session::Redo),
    Version(session::Version),
    Completions(session::Completions),
    #[command(alias = "exit")]
    Quit(session::Quit),
}

impl Command {
    /// Runs the command to its end, or until a signal comes.
    pub async fn execute(self, cx: &mut Context) -> Result {
        let signals = cx.signals.clone();
        let result = match self {
            // These must not be dropped halfway, so they watch for signals themselves.
            Self::Lock(_)
            | Self::Edit(_)
            | Self::Cp(_)
            | Self::SyncTree(_)
            | Self::Import(_)
            | Self::DeleteAll(_)
            | Self::Find(_)
            | Self::SetAcl(_) => self.run(cx).await,
            _ => signals.interrupt(self.run(cx)).await,
        };
        let result = result.and(cx.out.flush());
        match cx.open_client() {
            Some(zk) if result.is_err() => signals.interrupt(cluster::blame_chroot(zk, result)).await?,
            _ => result?,
        }
        if cx.mode == Mode::Single && !cx.watches.is_empty() {
            signals.interrupt(watch::await_first_event(cx)).await?;
        }
        Ok(())
    }
}
