//! Searches a subtree.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use actix_zookeeper::{Stat, path, tree};
use globset::{Glob, GlobSet};
use regex::bytes::Regex;

use super::bulk::visit;
use crate::{arguments::hexadecimal, context::Context, failure::Result};

/// The parser recurses for each brace.
const LONGEST_GLOB: usize = 4096;

/// Print the paths in a subtree that pass every given test
#[derive(clap::Args)]
#[command(after_help = "Examples:
  zkctl find /app --name 'lock-*' --older 1h
  zkctl find / --content db1.example.com
  zkctl find / --owner 0x100000a3c5e0004")]
pub struct Find {
    /// The node's name matches this pattern, with *, ? and [...]
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    name: Option<GlobSet>,
    /// Its data holds this text
    #[arg(long, value_name = "TEXT", value_parser = literal, allow_hyphen_values = true)]
    content: Option<Regex>,
    /// Its data matches this regular expression
    #[arg(long, value_parser = Regex::new, allow_hyphen_values = true)]
    regex: Option<Regex>,
    /// Its data was last set longer ago than this, as in 7d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older: Option<Duration>,
    /// Its data was last set within this time
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    newer: Option<Duration>,
    /// It is an ephemeral node of this session, in hex as `stat` prints it
    #[arg(long, value_name = "SESSION", value_parser = hexadecimal)]
    owner: Option<i64>,
    /// It is an ephemeral node
    #[arg(long)]
    ephemeral: bool,
    /// Go at most N levels down
    #[arg(short = 'd', long, value_name = "N")]
    max_depth: Option<usize>,
    #[arg(default_value = ".", hide_default_value = true)]
    path: String,
}

fn glob(pattern: &str) -> Result<GlobSet, String> {
    if pattern.len() > LONGEST_GLOB {
        return Err(format!("a pattern may have {LONGEST_GLOB} bytes"));
    }
    // A set, since compiling a lone pattern panics if it is too complex.
    Glob::new(pattern).and_then(|glob| GlobSet::new([glob])).map_err(|error| error.kind().to_string())
}

fn literal(text: &str) -> Result<Regex, regex::Error> {
    Regex::new(&regex::escape(text))
}

impl Find {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (root, zk) = (cx.path(&self.path)?, cx.client().await?);
        let nodes = tree::walk(&zk, root).with_system_nodes().max_depth(self.max_depth.unwrap_or(usize::MAX));
        let tests_content = self.content.is_some() || self.regex.is_some();
        let tests_stat = self.older.or(self.newer).is_some() || self.owner.is_some() || self.ephemeral;
        let nodes = if tests_content || tests_stat { nodes.with_data() } else { nodes };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        visit(&mut cx.out, nodes, |out, node| {
            let data = node.data.as_deref().unwrap_or_default();
            let passes = self.name.as_ref().is_none_or(|name| name.is_match(path::name(&node.path)))
                && self.content.iter().chain(&self.regex).all(|pattern| pattern.is_match(data))
                && node.stat.is_none_or(|stat| self.accepts(&stat, now));
            if passes { out.path(&node.path) } else { Ok(()) }
        })
        .await
    }

    fn accepts(&self, stat: &Stat, now: Duration) -> bool {
        let age = now.saturating_sub(Duration::from_millis(stat.mtime.try_into().unwrap_or(0)));
        self.older.is_none_or(|least| age > least)
            && self.newer.is_none_or(|most| age <= most)
            && self.owner.is_none_or(|owner| owner == stat.ephemeral_owner)
            && (!self.ephemeral || stat.is_ephemeral())
    }
}
