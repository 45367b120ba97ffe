//! Commands on watches.

mod values;

use actix_zookeeper::{
    Client, ErrorKind, SessionEvent, WatchEvent,
    watch::{EndReason, WatchKind},
};
use futures_util::StreamExt;
use serde_json::json;

use self::values::{READS_AT_ONCE, Values, is_passing};
use crate::{
    context::{Context, Mode},
    failure::{Exit, Result, refusal},
    output::Event,
};

/// Print a line for each change, gap and session change, until interrupted
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  zkctl watch --data /app/settings\n  zkctl --json watch -R /services | jq -r .path"
)]
pub struct Watch {
    /// Also watch all nodes below it
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Also print values: that of PATH now, and that of each node that is created or changed
    #[arg(long)]
    data: bool,
    /// The node need not exist
    path: String,
}

impl Watch {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        let mut watch = Some(self.set(&zk, &path).await?.ready_chunks(READS_AT_ONCE));
        let mut values = self.data.then(|| Values::new(&zk, &path));
        // Its first line tells whoever reads it that the watch is set.
        let mut session = zk.events().await?;
        loop {
            let change = async { watch.as_mut()?.next().await };
            tokio::select! {
                biased;
                Some(change) = session.next() => {
                    Event::of_session(&change).map_or(Ok(()), |event| cx.out.event(&event))?;
                    if matches!(change, SessionEvent::State(status) if status.is_final) {
                        return zk.connected().await.map(drop).map_err(Into::into);
                    }
                }
                Some(changes) = change => {
                    if let Some(WatchEvent::Ended(_)) = changes.last() {
                        watch = None;
                    }
                    match &mut values {
                        Some(values) => values.show(&mut cx.out, changes).await?,
                        None => changes.into_iter().try_for_each(|it| cx.out.event(&Event::of_watch(&path, it)))?,
                    }
                }
                else => return Err(Exit::Unreachable.because(EndReason::Closed)),
            }
            while watch.is_none() && zk.status().state.is_connected() {
                match self.set(&zk, &path).await {
                    Ok(again) => {
                        watch = Some(again.ready_chunks(READS_AT_ONCE));
                        values.iter_mut().for_each(Values::note_gap);
                        cx.out.event(&Event::gap(&path, "the watch was set again"))?;
                    }
                    Err(error) if is_passing(&error) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            if let Some(values) = &mut values {
                values.refresh(&mut cx.out).await?;
            }
        }
    }

    async fn set(&self, zk: &Client, path: &str) -> actix_zookeeper::Result<actix_zookeeper::Watch> {
        if self.recursive { zk.watch_recursive(path).await } else { zk.watch(path).await }
    }
}

/// A single command has no later one during which its watch could fire, so it waits.
pub async fn await_first_event(cx: &mut Context) -> Result {
    let event = cx.watches.next().await;
    cx.out.event(&event)?;
    if event.is_end() { Err(Exit::Unreachable.because("the watch ended before its event")) } else { Ok(()) }
}

/// Set a watch that stays; its events appear between commands
#[derive(clap::Args)]
pub struct AddWatch {
    #[arg(short, long, value_enum, ignore_case = true, default_value = "PERSISTENT_RECURSIVE")]
    mode: Reach,
    path: String,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
enum Reach {
    Persistent,
    PersistentRecursive,
}

impl AddWatch {
    pub async fn run(self, cx: &mut Context) -> Result {
        let watch =
            Watch { recursive: self.mode == Reach::PersistentRecursive, data: false, path: self.path };
        if cx.mode == Mode::Single {
            return watch.run(cx).await;
        }
        let (path, zk) = (cx.path(&watch.path)?, cx.client().await?);
        cx.watches.kept(((), watch.set(&zk, &path).await?));
        cx.out.done(json!({ "path": path }))
    }
}

/// Remove this session's watches on a node
#[derive(clap::Args)]
pub struct RemoveWatches {
    /// Those of `ls -w`
    #[arg(short, long)]
    children: bool,
    /// Those of `get -w` and `stat -w`
    #[arg(short, long)]
    data: bool,
    /// Those of `addWatch -m PERSISTENT`
    #[arg(short, long)]
    persistent: bool,
    /// Those of `addWatch -m PERSISTENT_RECURSIVE`
    #[arg(short, long)]
    recursive: bool,
    /// All of them, which is the default
    #[arg(short, long)]
    any: bool,
    /// zkCli needs this while no server is connected.
    #[arg(short, hide = true)]
    local: bool,
    path: String,
}

impl RemoveWatches {
    pub async fn run(self, cx: &mut Context) -> Result {
        let path = cx.path(&self.path)?;
        let any = self.any || !(self.children || self.data || self.persistent || self.recursive);
        let is_meant = |kind| match kind {
            WatchKind::Children => self.children,
            WatchKind::Data | WatchKind::Creation => self.data,
            WatchKind::Persistent => self.persistent,
            WatchKind::Recursive => self.recursive,
        };
        match cx.watches.remove(|(watched, kind)| *watched == path && (any || is_meant(*kind))) {
            0 => Err(refusal(&path, ErrorKind::NoWatcher)),
            removed => cx.out.done(json!({ "path": path, "removed": removed })),
        }
    }
}

/// Turn the printing of watch events on or off
#[derive(clap::Args)]
pub struct PrintWatches {
    #[arg(value_parser = ["on", "off"])]
    setting: Option<String>,
}

impl PrintWatches {
    pub async fn run(self, cx: &mut Context) -> Result {
        if let Some(setting) = &self.setting {
            cx.watches.is_muted = setting == "off";
        }
        let is_on = !cx.watches.is_muted;
        let line = self.setting.is_none().then_some(if is_on {
            "printwatches is on"
        } else {
            "printwatches is off"
        });
        cx.out.show(|| json!({ "printwatches": is_on }), line)
    }
}
