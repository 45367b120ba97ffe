//! zkCli's forms of lists, stats and data, and its messages on standard error.

use std::io::{self, IsTerminal, Write};

use actix_zookeeper::Stat;
use jiff::{Timestamp, tz::TimeZone};

use super::exception::Result;
use crate::{
    context::Context,
    output::{for_terminal, hex_dump, stat_lines},
};

/// Prints `message` on standard error, after the results so far.
pub fn tell(cx: &mut Context, message: &str) {
    // The next flush reports a failure of this one.
    let _ = cx.out.flush();
    let escape = |line| if io::stderr().is_terminal() { for_terminal(line) } else { line.to_owned() };
    let text: String = message.split('\n').map(|line| escape(line) + "\n").collect();
    // There is nowhere left to report a failure of this.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Prints `text`, which may have several lines, and a line break.
pub fn print(cx: &mut Context, text: impl Into<String>) -> Result {
    Ok(cx.out.bytes((text.into() + "\n").as_bytes())?)
}

pub fn print_list(cx: &mut Context, mut items: Vec<String>) -> Result {
    items.sort_unstable();
    print(cx, format!("[{}]", items.join(", ")))
}

pub fn print_stat(cx: &mut Context, stat: &Stat) -> Result {
    let lines = stat_lines(stat).map(|line| match line.split_once(" = ") {
        Some(("ctime", _)) => format!("ctime = {}", date(stat.ctime)),
        Some(("mtime", _)) => format!("mtime = {}", date(stat.mtime)),
        _ => line,
    });
    Ok(cx.out.lines(lines)?)
}

/// As `java.util.Date` prints itself.
fn date(milliseconds: i64) -> String {
    Timestamp::from_millisecond(milliseconds).map_or_else(
        |_| milliseconds.to_string(),
        |time| time.to_zoned_datetime(TimeZone::system()).strftime("%a %b %d %H:%M:%S %Z %Y").to_string(),
    )
}

/// A hex dump in Netty's frame.
pub fn hex_table(data: &[u8]) -> String {
    const HEAD: &str = "         +-------------------------------------------------+\n         \
                        |  0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f |";
    const RULE: &str = "+--------+-------------------------------------------------+----------------+";
    if data.is_empty() {
        return String::new();
    }
    // A line of the dump is ASCII in fixed columns: the offset, the values, and the text between bars.
    let row =
        |line: String| format!("|{}| {}|{:16}|\n", &line[..8], &line[10..58], &line[60..line.len() - 1]);
    format!("{HEAD}\n{RULE}\n{}{RULE}", hex_dump(data).map(row).collect::<String>())
}
