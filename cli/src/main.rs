//! `zkctl`: a command-line tool and shell for Apache ZooKeeper. `docs/zkctl.md` is its manual.

mod arguments;
mod cluster;
mod commands;
mod context;
mod dump;
mod failure;
mod input;
mod output;
mod paths;
mod settings;
mod shell;
mod signals;
mod terminal;
mod watches;
mod zkcli;

use std::io::{self, IsTerminal};

use crate::{
    arguments::Arguments,
    context::{Context, Mode},
    failure::{Doing, Exit, Result},
    output::Output,
    signals::Signals,
};

fn main() {
    commands::run_if_helper();
    let arguments = Arguments::from_process().unwrap_or_else(|failure| {
        output::report(false, &failure);
        std::process::exit(failure.status())
    });
    let json = arguments.json;
    // The one worker takes signals while this thread is blocked.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.doing("cannot start");
    let result = runtime.as_ref().map_err(Clone::clone).and_then(|runtime| runtime.block_on(run(arguments)));
    if let Err(failure) = &result {
        output::report(json, failure);
    }
    // Dropping the runtime would wait for a thread that is still reading standard input.
    std::process::exit(result.map_or_else(|failure| failure.status(), |()| 0));
}

async fn run(Arguments { settings, json, keep_going, command, invocation, .. }: Arguments) -> Result {
    let mode = match command.is_some() || invocation.as_ref().is_some_and(zkcli::Invocation::has_command) {
        true => Mode::Single,
        false if io::stdin().is_terminal() => Mode::Shell,
        false => Mode::Script,
    };
    let mut cx = Context::new(settings, mode, Output::new(json), Signals::listen()?);
    let result = match (invocation, command) {
        (Some(invocation), _) => Box::pin(zkcli::run(&mut cx, invocation)).await,
        (None, Some(command)) => command.execute(&mut cx).await,
        (None, None) if mode == Mode::Shell => shell::interact(&mut cx).await,
        (None, None) => shell::run_script(&mut cx, keep_going).await,
    };
    let is_cut_off =
        result.as_ref().is_err_and(|failure| matches!(failure.exit, Exit::Unreachable | Exit::InDoubt));
    let timeout = (is_cut_off && mode == Mode::Single).then_some(context::OFFLINE_CLOSE_TIMEOUT);
    cx.signals.clone().clean_up(cx.close(timeout)).await;
    result
}
