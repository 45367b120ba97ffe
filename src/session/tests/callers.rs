//! Makes a call of every kind, and writes down all that comes of them.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use tokio::sync::oneshot::error::TryRecvError;

use super::actors::Actors;
use crate::{Acl, Result, Watch, messages::*};

pub const KINDS: u8 = 32;
pub const TIMEOUT: Duration = Duration::from_secs(5);

type Ending = Result<(String, Option<Watch>)>;

struct Pending {
    made: Instant,
    poll: Box<dyn FnMut() -> Option<Ending>>,
}

#[derive(Default)]
pub struct Callers {
    /// Replies and events, as text.
    pub seen: Vec<Result<String, String>>,
    pub watches: Vec<Watch>,
    pending: Vec<Pending>,
}

fn plain(reply: impl Debug) -> (String, Option<Watch>) {
    (format!("{reply:?}"), None)
}

fn watched((reply, watch): (impl Debug, Watch)) -> (String, Option<Watch>) {
    (format!("{reply:?}"), Some(watch))
}

fn persistent(watch: Watch) -> (String, Option<Watch>) {
    watched(((), watch))
}

impl Callers {
    pub fn call(&mut self, actors: &mut Actors, kind: u8, path: &str) {
        let (create, get, list) = (Create::new(path, "v"), GetData::new(path), GetChildren::new(path));
        match kind % KINDS {
            0 => self.ask(actors, get, plain),
            1 => self.ask(actors, get.nullable(), plain),
            2 => self.ask(actors, get.watch(), watched),
            3 => self.ask(actors, list, plain),
            4 => self.ask(actors, list.watch(), watched),
            5 => self.ask(actors, list.with_stat(), plain),
            6 => self.ask(actors, list.with_stat().watch(), watched),
            7 => self.ask(actors, Exists::new(path), plain),
            8 => self.ask(actors, Exists::new(path).watch(), watched),
            9 => self.ask(actors, create, plain),
            10 => self.ask(actors, create.sequential().with_stat(), plain),
            11 => self.ask(actors, create.container(), plain),
            12 => self.ask(actors, create.ttl(TIMEOUT).with_stat(), plain),
            13 => self.ask(actors, SetData::new(path, "v"), plain),
            14 => self.ask(actors, Delete::new(path), plain),
            15 => self.ask(actors, GetAcl::new(path), plain),
            16 => self.ask(actors, SetAcl::new(path, [Acl::open()]), plain),
            17 => self.ask(actors, SyncPath::new(path), plain),
            18 => self.ask(actors, CountDescendants::new(path), plain),
            19 => self.ask(actors, GetEphemerals::new(path), plain),
            20 => self.ask(actors, AddWatch::persistent(path), persistent),
            21 => self.ask(actors, AddWatch::recursive(path), persistent),
            22 => self.ask(actors, CheckWatches::new(path), plain),
            23 => self.ask(actors, RemoveWatches::new(path), plain),
            24 => self.ask(actors, AddAuth::digest("user", path), plain),
            25 => self.ask(actors, WhoAmI, plain),
            26 => self.ask(actors, GetConfig, plain),
            27 => self.ask(actors, GetConfig.watch(), watched),
            28 => self.ask(actors, Reconfig::change([], [1]), plain),
            29 => self.ask(actors, MultiRead::new().and(get).and(list), plain),
            30 => {
                let creates = Multi::new().and(create.clone()).and(create.with_stat());
                let multi = creates.and(SetData::new(path, "v")).and(Check::new(path)).and(Delete::new(path));
                self.ask(actors, multi, plain);
            }
            // Neighbours, to be merged.
            _ => [0, 3, 1].into_iter().for_each(|kind| self.call(actors, kind, path)),
        }
    }

    fn ask<O: Operation>(
        &mut self,
        actors: &mut Actors,
        call: O,
        show: fn(O::Reply) -> (String, Option<Watch>),
    ) {
        let mut answer = actors.call(call.timeout(TIMEOUT));
        let poll = Box::new(move || match answer.try_recv() {
            Err(TryRecvError::Closed) => panic!("a call ended without an answer"),
            answer => answer.ok().map(|result| result.map(show)),
        });
        self.pending.push(Pending { made: actors.now, poll });
    }

    /// The actors must have nothing left to do.
    pub fn collect(&mut self, now: Instant) {
        self.pending.retain_mut(|call| {
            let Some(ending) = (call.poll)() else {
                assert!(now <= call.made + TIMEOUT + Duration::from_millis(1), "a call is overdue");
                return true;
            };
            self.seen.push(ending.map_err(|error| error.to_string()).map(|(reply, watch)| {
                self.watches.extend(watch);
                reply
            }));
            false
        });
        for watch in &mut self.watches {
            self.seen.extend(std::iter::from_fn(|| watch.next_ready()).map(|event| Ok(format!("{event:?}"))));
        }
    }
}
