//! Commands from standard input.

use std::{io, thread};

use tokio::sync::mpsc;

use super::Interpreter;
use crate::{
    context::Context,
    failure::{Exit, Result},
    input::Lines,
};

const LONGEST_LINE: usize = 4 << 20;
const STOPPED: &str = "the script stops here";

/// Runs the lines up to the first that fails, or all of them with `keep_going`. It fails as that line did.
pub async fn run_script(cx: &mut Context, keep_going: bool) -> Result {
    // A line holds at most one node, whose data may be base64.
    let longest = LONGEST_LINE.max(cx.settings.load()?.limits.request_size.saturating_mul(2));
    let (mut interpreter, mut lines) = (Interpreter::new(), read_lines(longest));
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
        let line = line.map_err(|failure| failure.at(&place).and(STOPPED))?;
        match interpreter.run(cx, &line).await.map_err(|failure| failure.at(&place)) {
            Ok(()) => {}
            Err(failure) if matches!(failure.exit, Exit::Signal(_)) => return Err(failure),
            Err(failure) if keep_going => outcome = outcome.and(Err(cx.out.report(failure))),
            // Later lines may count on this one: after a failed `cp`, a `deleteall` would delete the only copy.
            Err(failure) if failure.message.is_empty() => {
                let status = failure.status();
                return Err(failure.and(format!("{place}: ended with status {status}")).and(STOPPED));
            }
            Err(failure) => return Err(failure.and(STOPPED)),
        }
    }
    outcome
}

fn read_lines(longest: usize) -> mpsc::Receiver<(u64, Result<String>)> {
    let (sender, receiver) = mpsc::channel(16);
    thread::spawn(move || {
        let mut lines = Lines::new(io::stdin().lock(), longest);
        while let Some(line) = lines.next().map(|line| line.map(str::to_owned)).transpose() {
            if sender.blocking_send((lines.number, line)).is_err() {
                return;
            }
        }
    });
    receiver
}
