//! Commands from standard input.

use std::{io, thread};

use tokio::sync::mpsc;

use super::Interpreter;
use crate::{
    context::Context,
    failure::{Exit, Result},
    input::Lines,
};

/// Runs every line, and fails as the first line did that failed.
pub async fn run_script(cx: &mut Context) -> Result {
    cx.settings.load()?;
    let (mut interpreter, mut lines) = (Interpreter::new(), read_lines());
    let mut outcome = Ok(());
    while !cx.wants_to_quit {
        let (number, line) = tokio::select! {
            biased;
            signal = cx.signals.next() => return Err(Exit::Signal(signal).quietly()),
            line = lines.recv() => match line {
                Some(line) => line,
                None => break,
            },
            event = cx.watches.next() => {
                cx.out.event(&event)?;
                continue;
            }
        };
        let place = format!("line {number}");
        let line = line.map_err(|failure| failure.at(&place).and("the script stops here"))?;
        match interpreter.run(cx, &line).await.map_err(|failure| failure.at(&place)) {
            Ok(()) => {}
            Err(failure) if matches!(failure.exit, Exit::Signal(_)) => return Err(failure),
            Err(failure) => outcome = outcome.and(Err(cx.out.report(failure))),
        }
    }
    outcome
}

fn read_lines() -> mpsc::Receiver<(u64, Result<String>)> {
    let (sender, receiver) = mpsc::channel(16);
    thread::spawn(move || {
        let mut lines = Lines::new(io::stdin().lock());
        while let Some(line) = lines.next().map(|line| line.map(str::to_owned)).transpose() {
            if sender.blocking_send((lines.number, line)).is_err() {
                return;
            }
        }
    });
    receiver
}
