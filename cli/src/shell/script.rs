//! Commands from standard input.

use std::{io, thread};

use tokio::sync::mpsc;

use super::{Dialect, Interpreter};
use crate::{
    context::Context,
    failure::{Exit, Result},
    input::Lines,
};

const LONGEST_LINE: usize = 4 << 20;
const STOPPED: &str = "the script stops here";

/// Runs the lines up to the first that fails, or all of them with `keep_going`. It fails as that line did.
pub async fn run_script(cx: &mut Context, keep_going: bool) -> Result {
    let (mut interpreter, mut script) = (Interpreter::new(), Script::open(cx)?);
    let mut outcome = Ok(());
    while let Some((place, line)) = script.next(cx, &mut interpreter).await? {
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

/// The lines on standard input, with their numbers.
pub struct Script(mpsc::Receiver<(u64, Result<String>)>);

impl Script {
    pub fn open(cx: &Context) -> Result<Self> {
        // A line holds at most one node, whose data may be base64.
        let longest = LONGEST_LINE.max(cx.settings.load()?.limits.request_size.saturating_mul(2));
        Ok(Self(read_lines(longest)))
    }

    /// Where the next line is, and its text. Events are printed while it is awaited.
    pub async fn next(
        &mut self,
        cx: &mut Context,
        dialect: &mut impl Dialect,
    ) -> Result<Option<(String, String)>> {
        let signals = cx.signals.clone();
        while !cx.wants_to_quit {
            tokio::select! {
                biased;
                signal = signals.next() => return Err(Exit::Signal(signal).quietly()),
                line = self.0.recv() => {
                    let Some((number, line)) = line else { break };
                    let place = format!("line {number}");
                    let line = line.map_err(|failure| failure.at(&place).and(STOPPED))?;
                    return Ok(Some((place, line)));
                }
                lines = dialect.next_event(cx) => cx.out.lines(lines).and_then(|()| cx.out.flush())?,
            }
        }
        Ok(None)
    }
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
