//! The `WATCHER::` lines, and the commands on watches.

use actix_zookeeper::{
    Client, ErrorKind, EventKind, SessionEvent, SessionState,
    messages::Subscribe,
    watch::{GapCause, WatchKind},
};
use futures_util::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};

use super::{
    exception::{Exception, Result, check_path, path_fault},
    grammar::Call,
    printing::print,
    session::Session,
};
use crate::{context::Context, failure, output};

const CONNECTED: &str = "SyncConnected";

/// Java's default watcher, which hears each event once, however many watches it fires.
#[derive(Default)]
pub struct Watcher {
    events: Option<BoxStream<'static, SessionEvent>>,
    /// The name of the latest state.
    state: &'static str,
    /// After `printwatches off`.
    is_muted: bool,
}

impl Watcher {
    pub async fn follow(&mut self, zk: &Client) -> Result {
        let mut events = zk.send(Subscribe::new().with_watch_events()).await?;
        // The first authentication comes before anyone can subscribe.
        let first = events.next().await;
        let is_authenticated = matches!(&first, Some(SessionEvent::State(status)) if status.authenticated);
        let past = first.into_iter().chain(is_authenticated.then_some(SessionEvent::Authenticated));
        (self.events, self.state) = (Some(stream::iter(past).chain(events).fuse().boxed()), "");
        Ok(())
    }

    /// Prints the events that have come, and then the state in which the session ends, unless that was among them.
    pub fn stop(&mut self, cx: &mut Context, last_state: Option<&str>) -> Result {
        self.print_ready(cx)?;
        self.events = None;
        let last_state = last_state.filter(|state| *state != self.state);
        Ok(cx
            .out
            .lines(last_state.map(|state| self.lines(state, "None", "null", None)).unwrap_or_default())?)
    }

    /// The lines of the next event. They are none for an event that zkCli does not show.
    pub async fn next(&mut self) -> Vec<String> {
        let event = async { self.events.as_mut()?.next().await };
        match event.await {
            Some(SessionEvent::State(status)) => {
                let state = match status.state {
                    SessionState::Connected => CONNECTED,
                    SessionState::ReadOnly => "ConnectedReadOnly",
                    SessionState::Connecting | SessionState::Disconnected => "Disconnected",
                    SessionState::Expired => "Expired",
                    SessionState::AuthFailed => "AuthFailed",
                    _ => "Closed",
                };
                let is_new = std::mem::replace(&mut self.state, state) != state;
                if is_new { self.lines(state, "None", "null", None) } else { Vec::new() }
            }
            Some(SessionEvent::Authenticated) => self.lines("SaslAuthenticated", "None", "null", None),
            Some(SessionEvent::Node(node)) => {
                let kind = match node.kind {
                    EventKind::Created => "NodeCreated",
                    EventKind::Deleted => "NodeDeleted",
                    EventKind::DataChanged => "NodeDataChanged",
                    EventKind::ChildrenChanged => "NodeChildrenChanged",
                };
                self.lines(CONNECTED, kind, &node.path, node.zxid)
            }
            Some(SessionEvent::Gap(GapCause::Overflow)) if !self.is_muted => {
                output::note("events are missing here, because the output fell behind");
                Vec::new()
            }
            Some(_) => Vec::new(),
            None => std::future::pending().await,
        }
    }

    pub fn print_ready(&mut self, cx: &mut Context) -> failure::Result {
        // The context only keeps the watches alive, and has to see which of them have ended.
        while cx.watches.next_ready().is_some() {}
        while let Some(lines) = self.next().now_or_never() {
            cx.out.lines(lines)?;
        }
        cx.out.flush()
    }

    fn lines(&self, state: &str, kind: &str, path: &str, zxid: Option<i64>) -> Vec<String> {
        let event =
            format!("WatchedEvent state:{state} type:{kind} path:{path} zxid: {}", zxid.unwrap_or(-1));
        if self.is_muted { Vec::new() } else { vec![String::new(), "WATCHER::".into(), String::new(), event] }
    }

    pub fn print_watches(&mut self, cx: &mut Context, call: &Call) -> Result {
        match call.argument(0) {
            Some(setting) => self.is_muted = setting != "on",
            None => print(cx, if self.is_muted { "printwatches is off" } else { "printwatches is on" })?,
        }
        Ok(())
    }

    pub fn remove_watches(&mut self, cx: &mut Context, call: &Call) -> Result {
        use WatchKind::*;
        const EVENTS: [(&str, &[WatchKind]); 3] = [
            ("ChildWatchRemoved", &[Children]),
            ("DataWatchRemoved", &[Data, Creation]),
            ("PersistentWatchRemoved", &[Persistent, Recursive]),
        ];
        const OPTIONS: [(&str, &[WatchKind]); 4] =
            [("c", &[Children]), ("d", &[Data, Creation]), ("p", &[Persistent]), ("r", &[Recursive])];
        let path = call.required(0)?;
        check_path(path)?;
        self.print_ready(cx)?;
        let chosen = OPTIONS.iter().find(|(option, _)| call.has(option));
        let is_chosen = |kind: &WatchKind| chosen.is_none_or(|(_, kinds)| kinds.contains(kind));
        let mut outcome = Err(Exception::refusal(ErrorKind::NoWatcher, path));
        for (event, kinds) in EVENTS {
            if cx.watches.remove(|(watched, kind)| watched == path && kinds.contains(kind) && is_chosen(kind))
                > 0
            {
                cx.out.lines(self.lines(CONNECTED, event, path, None))?;
                outcome = Ok(());
            }
        }
        outcome
    }
}

pub async fn add_watch(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let mode = call.value("m").map(str::to_uppercase);
    let (path, is_recursive) = match (&call.arguments[..], mode.as_deref()) {
        ([path], None | Some("PERSISTENT_RECURSIVE")) => (*path, true),
        ([path], Some("PERSISTENT")) => (*path, false),
        _ => return Err(call.misuse()),
    };
    if let Some(fault) = path_fault(path) {
        return Err(Exception::illegal_argument(fault));
    }
    let zk = session.client_for(path)?;
    let watch = if is_recursive { zk.watch_recursive(path) } else { zk.watch(path) };
    cx.watches.kept(((), watch.await?));
    Ok(())
}
