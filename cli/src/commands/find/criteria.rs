//! The tests that `find` applies to a node.

use std::{cmp::Ordering, time::Duration};

use actix_zookeeper::{
    Stat, path,
    tree::{Entry, Walk},
};
use globset::{Glob, GlobSet};
use jiff::{Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};
use regex::bytes::Regex;

use crate::arguments::{check_glob_length, hexadecimal};

#[derive(clap::Args)]
pub struct Criteria {
    /// The node's name matches this pattern, with *, ? and [...]
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    name: Option<GlobSet>,
    /// Its data holds this text
    #[arg(long, value_name = "TEXT", value_parser = literal, allow_hyphen_values = true)]
    content: Option<Regex>,
    /// Its data matches this regular expression
    #[arg(long, value_parser = Regex::new, allow_hyphen_values = true)]
    regex: Option<Regex>,
    /// Its data was last set before this: 7d (ago), 2027-01-31 or 2027-01-31T14:00 (UTC), 2027-01-31T14:00+01:00
    #[arg(long, value_name = "TIME", value_parser = moment)]
    older: Option<i64>,
    /// Its data was last set at this time or later
    #[arg(long, value_name = "TIME", value_parser = moment)]
    newer: Option<i64>,
    /// Its data has N bytes, more (+N) or fewer (-N); k and M stand for KiB and MiB
    #[arg(long, value_name = "[+-]N", value_parser = size, allow_hyphen_values = true)]
    size: Vec<Bound>,
    /// It has N children, more (+N) or fewer (-N)
    #[arg(long, value_name = "[+-]N", value_parser = count, allow_hyphen_values = true)]
    children: Vec<Bound>,
    /// It is an ephemeral node of this session, in hex as `stat` prints it
    #[arg(long, value_name = "SESSION", value_parser = session)]
    owner: Option<i64>,
    /// It is an ephemeral node
    #[arg(long)]
    ephemeral: bool,
    /// It lies at least N levels down; 1 leaves out PATH itself
    #[arg(long, value_name = "N")]
    min_depth: Option<usize>,
    /// Go at most N levels down
    #[arg(short = 'd', long, value_name = "N")]
    max_depth: Option<usize>,
}

impl Criteria {
    /// Makes `walk` read what the tests need.
    pub fn prepare(&self, walk: Walk) -> Walk {
        let walk = walk.max_depth(self.max_depth.unwrap_or(usize::MAX));
        match (self.patterns().next(), self.tests_stat()) {
            (Some(_), _) => walk.with_data(),
            (None, true) => walk.with_stats(),
            (None, false) => walk,
        }
    }

    pub fn accept(&self, node: &Entry) -> bool {
        let data = node.data.as_deref().unwrap_or_default();
        self.min_depth.is_none_or(|least| node.depth >= least)
            && self.name.as_ref().is_none_or(|name| name.is_match(path::name(&node.path)))
            && self.patterns().all(|pattern| pattern.is_match(data))
            && node.stat.is_none_or(|stat| self.accept_stat(&stat))
    }

    /// Whether anything but its depth can keep a node out.
    pub fn are_selective(&self) -> bool {
        self.name.is_some() || self.patterns().next().is_some() || self.tests_stat()
    }

    pub fn have_empty_pattern(&self) -> bool {
        self.patterns().any(|pattern| pattern.as_str().is_empty())
    }

    fn patterns(&self) -> impl Iterator<Item = &Regex> {
        self.content.iter().chain(&self.regex)
    }

    fn tests_stat(&self) -> bool {
        self.older.or(self.newer).or(self.owner).is_some()
            || self.ephemeral
            || !(self.size.is_empty() && self.children.is_empty())
    }

    fn accept_stat(&self, stat: &Stat) -> bool {
        self.older.is_none_or(|time| stat.mtime < time)
            && self.newer.is_none_or(|time| stat.mtime >= time)
            && self.size.iter().all(|bound| bound.admits(stat.data_length))
            && self.children.iter().all(|bound| bound.admits(stat.num_children))
            && self.owner.is_none_or(|owner| owner == stat.ephemeral_owner)
            && (!self.ephemeral || stat.is_ephemeral())
    }
}

/// `+N`, `-N` or `N`, as the Unix `find` takes them.
#[derive(Clone, Copy)]
struct Bound(Ordering, u64);

impl Bound {
    fn parse(text: &str, unit: u64) -> Option<Self> {
        let (side, digits) = match text.split_at_checked(1)? {
            ("+", digits) => (Ordering::Greater, digits),
            ("-", digits) => (Ordering::Less, digits),
            _ => (Ordering::Equal, text),
        };
        let number: u64 = digits.parse().ok().filter(|_| !digits.starts_with('+'))?;
        Some(Self(side, number.checked_mul(unit)?))
    }

    fn admits(self, value: i32) -> bool {
        u64::try_from(value).is_ok_and(|value| value.cmp(&self.1) == self.0)
    }
}

fn count(text: &str) -> Result<Bound, &'static str> {
    Bound::parse(text, 1).ok_or("expected a whole number, as in 0, +1000 or -5")
}

fn size(text: &str) -> Result<Bound, &'static str> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let bound = match &text[number.len()..] {
        "" | "c" | "B" => Bound::parse(number, 1),
        "k" | "K" | "KiB" => Bound::parse(number, 1 << 10),
        "M" | "MiB" => Bound::parse(number, 1 << 20),
        _ => None,
    };
    bound.ok_or("expected a whole number of bytes, k or M, as in 0, +100k or -1M")
}

fn session(text: &str) -> Result<i64, String> {
    match hexadecimal(text).map_err(|error| error.to_string())? {
        0 => Err("expected a session; 0x0 is what `stat` shows for every node that has no owner".into()),
        id => Ok(id),
    }
}

/// A date, or a duration before now, in Unix milliseconds.
fn moment(text: &str) -> Result<i64, String> {
    let text = text.trim();
    let milliseconds = |age: Duration| i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
    if let Ok(age) = humantime::parse_duration(text) {
        return Ok(Timestamp::now().as_millisecond().saturating_sub(milliseconds(age)));
    }
    let time = match text.parse::<Timestamp>() {
        Ok(time) => Ok(time),
        // A civil time would be read without its zone.
        Err(_) if text.ends_with(']') => text.parse::<ZonedDateTime>().map(|time| time.timestamp()),
        Err(_) => text.parse::<DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time)),
    };
    time.map(|time| time.as_millisecond()).map_err(|error| {
        format!("expected a duration such as 7d, or a date such as 2027-01-31T14:00 ({error})")
    })
}

fn glob(pattern: &str) -> Result<GlobSet, String> {
    check_glob_length(pattern)?;
    // A set, since compiling a lone pattern panics if it is too complex.
    Glob::new(pattern).and_then(|glob| GlobSet::new([glob])).map_err(|error| error.kind().to_string())
}

fn literal(text: &str) -> Result<Regex, regex::Error> {
    Regex::new(&regex::escape(text))
}
