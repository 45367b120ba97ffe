//! Commands that write one node.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf, time::Duration};

use actix_zookeeper::{
    Bytes, Client, ErrorKind,
    messages::{self, SetData},
    path,
    tree::{Parents, create_with_parents},
};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{acl::parse_acl, slips};
use crate::{
    cluster,
    context::{Context, Mode},
    failure::{Exit, Failure, Result},
    input,
    output::{self, stat_json, stat_lines},
};
use serde_json::json;

#[derive(clap::Args)]
struct Content {
    /// The data; put `--` before data that starts with a dash
    #[arg(allow_negative_numbers = true)]
    data: Option<OsString>,
    /// Take the data from this file, or from standard input for `-`
    #[arg(short, long, conflicts_with = "data")]
    file: Option<PathBuf>,
    /// The data is given as base64
    #[arg(short, long)]
    base64: bool,
}

impl Content {
    async fn read(self, cx: &Context, zk: &Client) -> Result<Option<Vec<u8>>> {
        let limit = zk.config().limits.request_size.saturating_mul(if self.base64 { 2 } else { 1 });
        let mut data = match (self.data, self.file) {
            (Some(data), _) => data.into_vec(),
            (None, Some(file)) => input::read(cx, &file, limit).await?,
            (None, None) => return Ok(None),
        };
        if self.base64 {
            data.retain(|byte| !byte.is_ascii_whitespace());
            data = BASE64_STANDARD
                .decode(input::without_mark(&data))
                .map_err(|error| Exit::Usage.because(error).at("not base64"))?;
        }
        Ok(Some(data))
    }
}

/// Create a node, and print its path
#[derive(clap::Args)]
#[command(after_help = "Examples:
  zkctl create -p /app/db/url postgres://db
  zkctl create -s /jobs/job- -f job.json
  zkctl create /app/secret hunter2 sasl:app:cdrwa,sasl:audit:r")]
pub struct Create {
    /// Append a counter to the name
    #[arg(short, long)]
    sequential: bool,
    /// The node ends with the session
    #[arg(short, long)]
    ephemeral: bool,
    /// The server removes the node after its last child
    #[arg(short, long, conflicts_with_all = ["sequential", "ephemeral", "ttl"])]
    container: bool,
    /// The server removes the node once it is childless and unchanged for this long: milliseconds, or as in 10m
    #[arg(short, long, value_parser = ttl, conflicts_with = "ephemeral")]
    ttl: Option<Duration>,
    /// Create missing parents too, as persistent nodes with the default ACL
    #[arg(short, long)]
    parents: bool,
    /// Accept a blank file, and data that looks like an ACL
    #[arg(long)]
    force: bool,
    path: String,
    #[command(flatten)]
    content: Content,
    /// Entries such as world:anyone:r, with commas between them [default: default_acl of the configuration]
    acl: Option<String>,
    /// The ACL, for when no DATA comes before it
    #[arg(long = "acl", value_name = "ACL", conflicts_with = "acl")]
    named_acl: Option<String>,
}

fn ttl(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text))
}

impl Create {
    pub async fn run(self, cx: &mut Context) -> Result {
        let path = match self.path.strip_suffix('/').filter(|_| self.sequential) {
            Some(_) => path::join(&cx.path(&self.path)?, ""),
            None => cx.target(&self.path)?,
        };
        let acl = self.acl.or(self.named_acl).as_deref().map(parse_acl).transpose()?;
        let zk = cx.client().await?;
        let is_from_file = self.content.file.is_some();
        let data = self.content.read(cx, &zk).await?;
        match &data {
            _ if self.force => {}
            Some(data) if is_from_file && slips::is_blank(data) => {
                return Err(slips::refuse(&path, "the input is blank"));
            }
            Some(data) if !is_from_file && acl.is_none() => slips::check_is_no_acl(&path, data)?,
            _ => {}
        }
        let mut create = match data {
            Some(data) => messages::Create::new(path, data),
            None => messages::Create::null(path),
        };
        if let Some(acl) = acl {
            create = create.acl(acl);
        }
        if let Some(ttl) = self.ttl {
            create = create.ttl(ttl);
        }
        if self.sequential {
            create = create.sequential();
        }
        if self.ephemeral {
            create = create.ephemeral();
        }
        if self.container {
            create = create.container();
        }
        let created = if self.parents {
            create_with_parents(&zk, create, Parents::Persistent).await.map_err(Failure::of_write)?
        } else {
            match zk.send(create).await.map_err(Failure::of_write) {
                Err(failure) if failure.is(ErrorKind::NoNode) && !cluster::is_chroot_missing(&zk).await => {
                    return Err(failure.and("-p creates parents"));
                }
                created => created?,
            }
        };
        if self.ephemeral && cx.mode == Mode::Single && cx.out.is_terminal() {
            output::note("an ephemeral node ends with this command; the shell keeps its session");
        }
        cx.out.path(&created)
    }
}

/// Replace a node's data
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  zkctl set -v 4 /app/mode active\n  gzip < big.json | zkctl set /app/big -f -"
)]
// A required group of the two would be shown before PATH in the usage line.
#[command(mut_arg("data", |data| data.required_unless_present("file")))]
pub struct Set {
    /// Print the node's new stat
    #[arg(short, long)]
    stat: bool,
    /// Only if the node's dataVersion is N
    #[arg(short, long, value_name = "N", default_value_t = -1, hide_default_value = true, allow_negative_numbers = true)]
    version: i32,
    /// Allow blank data, and data that is no JSON document in place of one
    #[arg(long)]
    force: bool,
    path: String,
    #[command(flatten)]
    content: Content,
}

impl Set {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.target(&self.path)?, cx.client().await?);
        let data = self.content.read(cx, &zk).await?.unwrap_or_default();
        if !self.force && !slips::is_json_document(&data) {
            slips::check_replacement(&path, present_data(&zk, &path).await?.as_deref(), &data)?;
        }
        let stat =
            zk.send(SetData::new(&path, data).version(self.version)).await.map_err(Failure::of_write)?;
        cx.report_change(&zk, &format!("set {path}"), json!({ "path": path, "stat": stat_json(&stat) }))?;
        if self.stat && !cx.out.json { cx.out.lines(stat_lines(&stat)) } else { Ok(()) }
    }
}

/// `None` if the node's ACL lets us write but not read.
async fn present_data(zk: &Client, path: &str) -> Result<Option<Bytes>> {
    // The write goes to the leader, so a lagging server must not judge it. If the sync fails, so will the write.
    let (_, read) = tokio::join!(zk.sync(path), zk.get(path));
    match read {
        Err(error) if error.kind() == ErrorKind::NoAuth => Ok(None),
        read => Ok(Some(read?.0)),
    }
}
