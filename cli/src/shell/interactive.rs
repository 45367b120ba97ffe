//! The shell at a terminal.

use std::{env, io, path::PathBuf, pin::pin};

use nix::sys::{signal::Signal, termios};
use rustyline::{Behavior, CompletionType, ExternalPrinter, error::ReadlineError, history::FileHistory};

use super::{Dialect, Interpreter, completion::Completion, history};
use crate::{
    context::Context,
    failure::{Exit, Failure, Result},
    input::in_background,
    output::{self, counted, for_terminal},
};

type Editor = rustyline::Editor<Completion, FileHistory>;

pub async fn interact(cx: &mut Context) -> Result {
    cx.settings.load()?;
    let signals = cx.signals.clone();
    if let Err(failure) = signals.interrupt(cx.client()).await {
        go_on_after(cx, failure)?;
    }
    interact_in(cx, &mut Interpreter::new()).await
}

pub async fn interact_in(cx: &mut Context, dialect: &mut impl Dialect) -> Result {
    let mut editor = new_editor().map_err(broken)?;
    let mut file = history_file();
    if let Some(file) = &file {
        // There is none on the first run.
        let _ = editor.load_history(file);
    }
    let mut printer = editor.create_external_printer().ok();
    while !cx.wants_to_quit {
        editor.set_helper(Some(Completion::new(cx, dialect.grammar())));
        let typed;
        (editor, typed) = read(cx, dialect, editor, &mut printer).await?;
        let text = match typed {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(broken(error)),
        };
        // Pasted lines come as one text. Like a script, it stops at its first failure.
        let mut lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
        while let Some(line) = lines.next().filter(|_| !cx.wants_to_quit) {
            remember(&mut editor, &mut file, history::without_secrets(dialect.grammar(), line));
            if let Err(failure) = dialect.run(cx, line).await {
                go_on_after(cx, failure)?;
                if let left @ 1.. = lines.by_ref().count() {
                    output::note(format_args!("skipped {} after it", counted(left as u64, "pasted line")));
                }
            }
        }
    }
    Ok(())
}

/// Ctrl-C ends a command, and other signals end the shell.
fn go_on_after(cx: &mut Context, failure: Failure) -> Result {
    match failure.exit {
        Exit::Signal(Signal::SIGINT) if cx.out.is_terminal() => cx.out.lines([""])?,
        Exit::Signal(Signal::SIGTERM | Signal::SIGHUP | Signal::SIGPIPE) => return Err(failure),
        _ => {}
    }
    cx.out.report(failure);
    Ok(())
}

/// Reads a line, and meanwhile prints events above it.
async fn read(
    cx: &mut Context,
    dialect: &mut impl Dialect,
    mut editor: Editor,
    printer: &mut Option<impl ExternalPrinter>,
) -> Result<(Editor, rustyline::Result<String>)> {
    let signals = cx.signals.clone();
    let (prompt, terminal) = (for_terminal(&dialect.prompt(cx).await), termios::tcgetattr(io::stdin()));
    let mut reading = pin!(in_background(move || {
        let typed = editor.readline(&prompt);
        Ok((editor, typed))
    }));
    loop {
        let lines = tokio::select! {
            read = &mut reading => return read,
            lines = dialect.next_event(cx) => lines,
            signal = signals.next() => {
                if signal == Signal::SIGINT {
                    continue;
                }
                // The editor is still reading, with the terminal in raw mode. After a hangup there may be none.
                let _ = terminal.and_then(|before| termios::tcsetattr(io::stdin(), termios::SetArg::TCSANOW, &before));
                return Err(Exit::Signal(signal).quietly());
            }
        };
        match printer.as_mut().filter(|_| cx.out.is_terminal()) {
            _ if lines.is_empty() => {}
            Some(printer) => {
                printer.print(lines.iter().map(|line| for_terminal(line) + "\n").collect()).map_err(broken)?
            }
            None => cx.out.lines(lines).and_then(|()| cx.out.flush())?,
        }
    }
}

fn new_editor() -> rustyline::Result<Editor> {
    let config = rustyline::Config::builder()
        .max_history_size(history::LENGTH)?
        .completion_type(CompletionType::List)
        .behavior(Behavior::PreferTerm);
    Editor::with_config(config.build())
}

fn history_file() -> Option<PathBuf> {
    let file = match env::var_os("ZKCTL_HISTORY") {
        Some(file) => (!file.is_empty()).then(|| PathBuf::from(file))?,
        None => env::home_dir()?.join(".zkctl_history"),
    };
    match file.metadata() {
        // Reading a device or a pipe might never end, and /dev/null asks for no history.
        Ok(existing) if !existing.is_file() => None,
        Ok(existing) if existing.len() > history::BYTES as u64 => {
            let (file, mebibytes) = (file.display(), history::BYTES >> 20);
            output::note(format_args!("the history is not used: {file} is larger than {mebibytes} MiB"));
            None
        }
        _ => Some(file),
    }
}

fn remember(editor: &mut Editor, file: &mut Option<PathBuf>, line: &str) {
    // With longer lines the file would outgrow its limit. Saving a line can double it.
    if line.len() < history::BYTES / history::LENGTH / 2
        && editor.add_history_entry(line).unwrap_or(false)
        && let Some(path) = file
        && let Err(error) = editor.append_history(path)
    {
        output::note(format_args!("the history is not saved: {}: {error}", path.display()));
        *file = None;
    }
}

fn broken(error: ReadlineError) -> Failure {
    Exit::Usage.because(error).at("cannot use the terminal")
}
