//! Runs zkCli's commands one after another, and keeps the exit status.

use actix_zookeeper::messages::AddAuth;

use super::{
    acl, ensemble,
    exception::{Exception, Result, number},
    grammar::{self, Call},
    nodes,
    printing::{print, tell},
    quota,
    session::Session,
    subtree, watcher,
};
use crate::{
    context::{Context, Mode},
    failure,
    shell::{Dialect, without_secrets},
};

const NOT_FOUND_STATUS: i32 = 127;
/// How many lines `history` shows, itself included.
const HISTORY_SHOWN: usize = 11;
/// The commands that wait for no server.
const OFFLINE: [&str; 8] =
    ["addauth", "close", "connect", "history", "printwatches", "redo", "removewatches", "version"];

pub struct Interpreter {
    /// The commands' names, for the completion and the history.
    names: clap::Command,
    session: Session,
    /// As they were typed.
    servers: String,
    line_count: usize,
    /// That of the latest command.
    status: i32,
}

impl Interpreter {
    pub async fn start(cx: &mut Context, servers: String) -> failure::Result<Self> {
        let names = grammar::all().map(|syntax| clap::Command::new(syntax.name));
        let names = clap::Command::new("").subcommands(names);
        let mut this = Self { names, session: Session::default(), servers, line_count: 0, status: 0 };
        // The watcher prints the events.
        cx.watches.is_muted = true;
        let signals = cx.signals.clone();
        let outcome = signals.interrupt(async { Ok(this.session.connect(cx, None).await) }).await?;
        this.conclude(cx, outcome)?;
        Ok(this)
    }

    /// Returns the exit status. zkCli leaves its session open, so its ephemeral nodes stay until that expires.
    pub async fn finish(self, cx: &mut Context) -> i32 {
        if self.session.has_ephemerals {
            cx.detach().await;
        }
        self.status
    }

    /// Fails only for a signal, or if the output cannot be written.
    pub async fn run_words(&mut self, cx: &mut Context, words: &[String]) -> failure::Result {
        let signals = cx.signals.clone();
        let outcome = signals.interrupt(async { Ok(self.execute(cx, words).await) }).await?;
        self.conclude(cx, outcome)
    }

    fn conclude(&mut self, cx: &mut Context, outcome: Result) -> failure::Result {
        match outcome {
            Ok(()) => {}
            Err(Exception::Signal(failure)) => return Err(failure),
            Err(Exception::Caught { message, status }) => {
                tell(cx, &message);
                self.status = status;
                self.session.note_failure();
            }
            Err(Exception::Uncaught(exception)) => {
                tell(cx, &format!("Exception in thread \"main\" {exception}"));
                self.status = 1;
                cx.wants_to_quit = cx.mode != Mode::Shell;
            }
        }
        self.session.watcher.print_ready(cx)
    }

    async fn execute(&mut self, cx: &mut Context, words: &[String]) -> Result {
        let Some((name, words)) = words.split_first() else { return Ok(()) };
        let Some(syntax) = grammar::all().find(|syntax| syntax.name == name) else {
            // A line that is no command may be a password.
            let name = without_secrets(&self.names, name);
            let message = format!("{}\nCommand not found: Command not found {name}", grammar::usage());
            return Err(Exception::Caught { message, status: NOT_FOUND_STATUS });
        };
        match syntax.name {
            "quit" => {
                cx.wants_to_quit = true;
                return self.session.close(cx).await;
            }
            "connect" => self.connect(cx, words.first()).await?,
            "history" => history(cx)?,
            "printwatches" => self.session.watcher.print_watches(cx, &syntax.parse(words)?)?,
            // Only a `redo` that cannot be done gets here.
            "redo" if let Some(index) = words.first() => _ = recall(cx, index, self.line_count)?,
            _ => {}
        }
        if self.session.has_ended() {
            return print(cx, "Not connected");
        }
        self.call(cx, &syntax.parse(words)?).await?;
        self.status = 0;
        Ok(())
    }

    async fn call(&mut self, cx: &mut Context, call: &Call<'_>) -> Result {
        let session = &mut self.session;
        // A single command has only just tried to connect.
        if cx.mode != Mode::Single && !OFFLINE.contains(&call.syntax.name) {
            session.retry(cx).await?;
        }
        match call.syntax.name {
            "addWatch" => watcher::add_watch(cx, session, call).await,
            "addauth" => {
                let credential = AddAuth::new(call.required(0)?, call.argument(1).unwrap_or_default());
                session.add_auth(cx, credential).await
            }
            "close" => session.close(cx).await,
            "config" => ensemble::config(cx, session, call).await,
            "create" => nodes::create(cx, session, call).await,
            "delete" => nodes::delete(cx, session, call).await,
            "deleteall" | "rmr" => subtree::delete_all(cx, session, call).await,
            "delquota" => quota::delete(cx, session, call).await,
            "get" => nodes::get(cx, session, call).await,
            "getAcl" => acl::get(cx, session, call).await,
            "getAllChildrenNumber" => subtree::count(cx, session, call).await,
            "getEphemerals" => subtree::ephemerals(cx, session, call).await,
            "listquota" => quota::list(cx, session, call).await,
            "ls" | "ls2" => nodes::ls(cx, session, call).await,
            "reconfig" => ensemble::reconfig(cx, session, call).await,
            "removewatches" => session.watcher.remove_watches(cx, call),
            "set" => nodes::set(cx, session, call).await,
            "setAcl" => acl::set(cx, session, call).await,
            "setquota" => quota::set(cx, session, call).await,
            "stat" => nodes::stat(cx, session, call).await,
            "sync" => nodes::sync(cx, session, call).await,
            "version" if !call.arguments.is_empty() => Err(call.misuse()),
            "version" => print(cx, concat!("ZooKeeper CLI version: 3.9.3-zkctl-", env!("CARGO_PKG_VERSION"))),
            "whoami" => acl::who_am_i(cx, session).await,
            _ => Ok(()),
        }
    }

    async fn connect(&mut self, cx: &mut Context, typed: Option<&String>) -> Result {
        // The lines after a faulty `connect` are meant for another cluster, so they must not run.
        let servers = typed.map(|typed| typed.parse().map_err(Exception::illegal_argument)).transpose()?;
        self.servers = typed.unwrap_or(&self.servers).clone();
        self.session.connect(cx, servers).await
    }
}

impl Dialect for Interpreter {
    fn grammar(&self) -> &clap::Command {
        &self.names
    }

    async fn prompt(&mut self, _: &Context) -> String {
        format!("[zk: {}({}) {}] ", self.servers, self.session.state_name(), self.line_count)
    }

    async fn run(&mut self, cx: &mut Context, line: &str) -> failure::Result {
        let earlier = match &grammar::split(line)[..] {
            [name, index, ..] if name == "redo" => recall(cx, index, self.line_count).ok(),
            _ => None,
        };
        let line = earlier.as_deref().unwrap_or(line);
        cx.history.push(without_secrets(&self.names, line));
        let result = self.run_words(cx, &grammar::split(line)).await;
        self.line_count += 1;
        result
    }

    async fn next_event(&mut self, cx: &mut Context) -> Vec<String> {
        tokio::select! {
            lines = self.session.watcher.next() => lines,
            // It is muted, and only has to be read.
            _ = cx.watches.next() => Vec::new(),
        }
    }
}

fn history(cx: &mut Context) -> Result {
    let older = cx.history.lines().count().saturating_sub(HISTORY_SHOWN);
    Ok(cx.out.lines(cx.history.lines().skip(older).map(|(number, line)| format!("{number} - {line}")))?)
}

/// The line that `redo INDEX` stands for, if it is among the `count` lines before it.
fn recall(cx: &Context, index: &str, count: usize) -> Result<String> {
    let index = usize::try_from(number::<i32>(index)?).ok().filter(|index| *index < count);
    match index.and_then(|index| cx.history.recall(index).ok()) {
        None => Err(Exception::new("Command index out of range")),
        Some(line) if line.split_whitespace().next() == Some("redo") => {
            Err(Exception::new("No redoing redos"))
        }
        Some(line) => Ok(line.to_owned()),
    }
}
