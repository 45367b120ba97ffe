//! Commands that read one node.

use actix_zookeeper::{
    Bytes, Client,
    messages::{Exists, GetData},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    context::{Context, Mode},
    failure::{Result, stat_of},
    output::{Data, hex_dump, stat_json, stat_lines},
    zkcli::TrailingWatch,
};

/// Print a node's data; a pipe or file gets the exact bytes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  zkctl get /app/settings | jq .\n  zkctl get -x /app/blob")]
pub struct Get {
    /// Also print the node's stat
    #[arg(short, long)]
    stat: bool,
    /// Report the next change of the node
    #[arg(short, long)]
    watch: bool,
    /// Print the data as base64
    #[arg(short, long)]
    base64: bool,
    /// Print the data as a hex dump
    #[arg(short = 'x', long, conflicts_with = "base64")]
    hex: bool,
    path: String,
    #[command(flatten)]
    trailing: TrailingWatch,
}

impl Get {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        let (data, stat) = read_data(cx, &zk, &path, self.watch || self.trailing.is_given()).await?;
        if cx.out.json {
            let data = data.as_deref();
            let mut object =
                json!(if self.base64 || self.hex { Data::binary(data) } else { Data::new(data) });
            object["path"] = path.into();
            object["stat"] = stat_json(&stat);
            return cx.out.object(&object);
        }
        let data = data.unwrap_or_default();
        if self.base64 {
            cx.out.lines([BASE64_STANDARD.encode(data)])?;
        } else if self.hex {
            cx.out.lines(hex_dump(&data))?;
        } else {
            cx.out.bytes(&data)?;
        }
        if self.stat { cx.out.lines(stat_lines(&stat)) } else { Ok(()) }
    }
}

/// The node's data, which is `None` if it is null, and its stat.
pub async fn read_data(
    cx: &mut Context,
    zk: &Client,
    path: &str,
    watch: bool,
) -> actix_zookeeper::Result<(Option<Bytes>, actix_zookeeper::Stat)> {
    if watch {
        // A watched read cannot tell null from empty, so the data comes from the read after it.
        cx.watches.kept(zk.send(GetData::new(path).watch()).await?);
    }
    zk.send(GetData::new(path).nullable()).await
}

/// Print a node's versions, times, owner and size
#[derive(clap::Args)]
pub struct Stat {
    /// Report the next change of the node, or its creation
    #[arg(short, long)]
    watch: bool,
    path: String,
    #[command(flatten)]
    trailing: TrailingWatch,
}

impl Stat {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        let (request, watch) = (Exists::new(&path), self.watch || self.trailing.is_given());
        let stat =
            if watch { cx.watches.kept(zk.send(request.watch()).await?) } else { zk.send(request).await? };
        if stat.is_none() && watch && cx.mode == Mode::Single {
            // The result is the event that says it was created.
            return Ok(());
        }
        cx.out.stat(&path, &stat_of(&path, stat)?)
    }
}

/// Wait until the connected server has every earlier write
#[derive(clap::Args)]
pub struct Sync {
    #[arg(default_value = "/")]
    path: String,
}

impl Sync {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        zk.quorum_sync().await?;
        cx.out.done(json!({ "path": path }))
    }
}
