//! Everything that zkctl prints: results on standard output, as text or JSON, and the rest on standard error.

mod data;
mod escape;
mod event;
mod meter;
mod stat;
mod table;

use std::{
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Stdout, Write},
};

use actix_zookeeper::Stat;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::{
    data::{Data, hex_dump},
    escape::{for_terminal, one_line},
    event::Event,
    meter::Meter,
    stat::{hex, now, stat_json, stat_lines, time},
    table::{Table, or_dash},
};
use crate::failure::{Doing, Failure, Result};

const WRITING: &str = "cannot write to standard output";
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[J";
const LONGEST_MESSAGE: usize = 16 * 1024;
const KEPT_END: usize = 512;

pub struct Output {
    pub json: bool,
    is_terminal: bool,
    sink: BufWriter<Stdout>,
    /// The last result was data with no final newline. It gets one only if something follows.
    is_mid_line: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let stdout = io::stdout();
        let is_terminal = stdout.is_terminal();
        Self { json, is_terminal, sink: BufWriter::with_capacity(1 << 16, stdout), is_mid_line: false }
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// One result: an object, or else these lines.
    pub fn show(
        &mut self,
        object: impl FnOnce() -> Value,
        lines: impl IntoIterator<Item: Display>,
    ) -> Result {
        if self.json { self.object(&object()) } else { self.lines(lines) }
    }

    /// The result of a command that has nothing to say but in JSON.
    pub fn done(&mut self, object: Value) -> Result {
        if self.json { self.object(&object) } else { Ok(()) }
    }

    pub fn path(&mut self, path: &str) -> Result {
        self.show(|| json!({ "path": path }), [path])
    }

    /// A path, which in JSON has its stat with it.
    pub fn found(&mut self, path: &str, stat: Option<&Stat>) -> Result {
        self.show(|| json!({ "path": path, "stat": stat.map(stat_json) }), [path])
    }

    /// Lines that on a terminal take the place of all that it shows.
    pub fn screen(&mut self, lines: impl IntoIterator<Item: Display>) -> Result {
        if self.is_terminal {
            self.sink.write_all(CLEAR_SCREEN).doing(WRITING)?;
        }
        self.lines(lines)?;
        self.flush()
    }

    pub fn stat(&mut self, path: &str, stat: &Stat) -> Result {
        self.show(|| json!({ "path": path, "stat": stat_json(stat) }), stat_lines(stat))
    }

    pub fn event(&mut self, event: &Event) -> Result {
        self.show(|| event.json(), [event])?;
        self.flush()
    }

    /// The line that [`event`](Self::event) would put on a terminal.
    pub fn event_line(&self, event: &Event) -> String {
        if self.json {
            escape::json_for_terminal(&event.json().to_string())
        } else {
            for_terminal(&event.to_string())
        }
    }

    pub fn object(&mut self, object: &impl Serialize) -> Result {
        let text = serde_json::to_string(object).doing(WRITING)?;
        self.line(if self.is_terminal { escape::json_for_terminal(&text) } else { text })
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item: Display>) -> Result {
        lines.into_iter().try_for_each(|line| match self.is_terminal {
            true => self.line(for_terminal(&line.to_string())),
            false => self.line(line),
        })
    }

    /// A node's data: exact, unless it goes to a terminal.
    pub fn bytes(&mut self, data: &[u8]) -> Result {
        if self.is_terminal {
            return self.line(escape::data_for_terminal(data.strip_suffix(b"\n").unwrap_or(data)));
        }
        self.start_line()?;
        self.is_mid_line = !data.ends_with(b"\n");
        self.sink.write_all(data).doing(WRITING)
    }

    pub fn flush(&mut self) -> Result {
        self.sink.flush().doing(WRITING)
    }

    /// Reports a failure after which the work goes on, and returns it with nothing left to say.
    pub fn report(&mut self, failure: Failure) -> Failure {
        // The failure at hand matters more than one of the output.
        let _ = self.flush();
        report(self.json, &failure);
        Failure { message: String::new(), ..failure }
    }

    fn line(&mut self, line: impl Display) -> Result {
        self.start_line()?;
        writeln!(self.sink, "{line}").doing(WRITING)?;
        if self.is_terminal { self.flush() } else { Ok(()) }
    }

    fn start_line(&mut self) -> Result {
        if std::mem::take(&mut self.is_mid_line) { writeln!(self.sink).doing(WRITING) } else { Ok(()) }
    }
}

pub fn report(json: bool, failure: &Failure) {
    if failure.message.is_empty() {
        return;
    }
    let message = abridged(&failure.message);
    if json {
        let object = json!({ "error": message, "code": failure.code, "exit": failure.status() });
        to_standard_error(escape::json_for_terminal(&object.to_string()));
    } else {
        note(message);
    }
}

/// A message may quote huge input. Its start says where, and its end says why.
fn abridged(message: &str) -> String {
    if message.len() <= LONGEST_MESSAGE {
        return message.to_owned();
    }
    let start = message.floor_char_boundary(KEPT_END);
    let end = message.ceil_char_boundary(message.len() - KEPT_END);
    format!("{}[{} bytes left out]{}", &message[..start], end - start, &message[end..])
}

/// Tells the user something that is not a result.
pub fn note(message: impl Display) {
    to_standard_error(escape::data_for_terminal(format!("zkctl: {message}").as_bytes()));
}

fn to_standard_error(line: String) {
    // There is nowhere left to report a failure of this.
    let _ = io::stderr().write_all((line + "\n").as_bytes());
}

/// `1 node`, `2 nodes`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
