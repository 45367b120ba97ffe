//! Many commands in one session: typed into the shell, or piped in as a script.

mod completion;
mod history;
mod interactive;
mod script;
mod words;

use actix_zookeeper::SessionEvent;
use clap::{CommandFactory, FromArgMatches};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};

pub use self::{
    history::{History, without_secrets},
    interactive::{interact, interact_in},
    script::{Script, run_script},
};
use crate::{
    arguments::Line,
    commands::Command,
    context::{Context, Mode},
    failure::{Exit, Result},
    output::Event,
    zkcli,
};

/// The commands and the wording of a shell or a script: zkctl's own, or zkCli's.
pub trait Dialect {
    /// The commands, for the completion and to keep secrets out of the history.
    fn grammar(&self) -> &clap::Command;

    /// Called before each line is typed.
    async fn prompt(&mut self, cx: &Context) -> String;

    /// Runs one line, then prints the events that it caused.
    async fn run(&mut self, cx: &mut Context, line: &str) -> Result;

    /// The lines of the next event between commands. No event is lost if this is dropped.
    async fn next_event(&mut self, cx: &mut Context) -> Vec<String>;
}

/// Runs zkctl's own commands.
struct Interpreter {
    grammar: clap::Command,
    /// What has happened to the session since the prompt, which shows where it stood.
    changes: BoxStream<'static, SessionEvent>,
}

impl Dialect for Interpreter {
    fn grammar(&self) -> &clap::Command {
        &self.grammar
    }

    async fn prompt(&mut self, cx: &Context) -> String {
        self.changes = match cx.open_client() {
            Some(zk) if let Ok(events) = zk.events().await => events.skip(1).fuse().boxed(),
            _ => stream::empty().boxed(),
        };
        let session = cx.open_client().map_or("no session".into(), |zk| {
            let (status, root) = (zk.status(), zk.root().trim_end_matches('/'));
            let server =
                status.server.map(|server| format!("{}:{}{root} ", server.host, server.address.port()));
            format!("{}{}", server.unwrap_or_default(), status.state)
        });
        format!("[{session}] {}> ", cx.directory)
    }

    async fn next_event(&mut self, cx: &mut Context) -> Vec<String> {
        let event = tokio::select! {
            event = cx.watches.next() => Some(event),
            Some(change) = self.changes.next() => Event::of_session(&change),
        };
        event
            .iter()
            .map(|event| if cx.out.json { cx.out.event_line(event) } else { event.to_string() })
            .collect()
    }

    async fn run(&mut self, cx: &mut Context, text: &str) -> Result {
        if text.is_empty() || text.starts_with('#') {
            return Ok(());
        }
        let line = match self.parse(cx, text) {
            Ok(Some(Line { command: Command::Redo(redo), .. })) => {
                let earlier = cx.history.recall(redo.number)?.to_owned();
                self.remember(cx, &earlier);
                self.parse(cx, &earlier)?
            }
            parsed => {
                self.remember(cx, text);
                if parsed.is_err() && cx.mode == Mode::Script {
                    forget_place(cx, text).await;
                }
                parsed?
            }
        };
        let Some(Line { json, command }) = line else { return cx.out.flush() };
        let json_by_default = cx.out.json;
        cx.out.json |= json;
        let result = command.execute(cx).await;
        cx.out.json = json_by_default;
        while let Some(event) = cx.watches.next_ready() {
            cx.out.event(&event)?;
        }
        result
    }
}

impl Interpreter {
    fn new() -> Self {
        let mut grammar = Line::command();
        grammar.build();
        Self { grammar, changes: stream::empty().boxed() }
    }

    fn remember(&self, cx: &mut Context, text: &str) {
        cx.history.push(history::without_secrets(&self.grammar, text));
    }

    /// `None` if the line asked for help, which is then printed.
    fn parse(&mut self, cx: &mut Context, text: &str) -> Result<Option<Line>> {
        let matches = self.grammar.try_get_matches_from_mut(zkcli::translate_command(words::split(text)?));
        let error = match matches.and_then(|mut matches| Line::from_arg_matches_mut(&mut matches)) {
            Ok(line) => return Ok(Some(line)),
            Err(error) => error,
        };
        let message = error.to_string();
        if !error.use_stderr() {
            return cx.out.lines(message.lines()).map(|()| None);
        }
        // The parser's message may quote any word of the line.
        Err(Exit::Usage.because(match history::without_secrets(&self.grammar, text) {
            kept if kept != text && kept == "addauth" => "usage: addauth SCHEME CREDENTIAL".into(),
            kept if kept != text && self.grammar.find_subcommand(kept).is_some() => {
                format!("wrong arguments; `{kept} --help` lists the right ones")
            }
            kept if kept != text => format!("unknown command {kept:?}; `help` lists the commands"),
            _ => brief(&message),
        }))
    }
}

/// The lines after a faulty `cd` or `connect` are meant for another node or cluster than the present one.
async fn forget_place(cx: &mut Context, faulty: &str) {
    match history::command_name(faulty) {
        "cd" => cx.enter(None),
        "connect" => _ = cx.close(None).await,
        _ => {}
    }
}

/// The parser's message without its blank lines and its last advice.
fn brief(message: &str) -> String {
    let lines = message.trim_start_matches("error: ").lines();
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with("For more")).collect();
    lines
        .join("\n")
        .replace("Usage:  ", "Usage: ")
        .replace("Usage: COMMAND [ARGUMENTS]", "`help` lists the commands")
}
