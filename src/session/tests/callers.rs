//! Makes a call of every kind, and writes down all that comes of them.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use tokio::sync::oneshot::error::TryRecvError;

use super::world::World;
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

fn standing(watch: Watch) -> (String, Option<Watch>) {
    watched(((), watch))
}

impl Callers {
    pub fn call(&mut self, world: &mut World, kind: u8, path: &str) {
        let (create, get, list) = (Create::new(path, "v"), GetData::new(path), GetChildren::new(path));
        match kind % KINDS {
            0 => self.ask(world, get, plain),
            1 => self.ask(world, get.nullable(), plain),
            2 => self.ask(world, get.watch(), watched),
            3 => self.ask(world, list, plain),
            4 => self.ask(world, list.watch(), watched),
            5 => self.ask(world, list.with_stat(), plain),
            6 => self.ask(world, list.with_stat().watch(), watched),
            7 => self.ask(world, Exists::new(path), plain),
            8 => self.ask(world, Exists::new(path).watch(), watched),
            9 => self.ask(world, create, plain),
            10 => self.ask(world, create.sequential().with_stat(), plain),
            11 => self.ask(world, create.container(), plain),
            12 => self.ask(world, create.ttl(TIMEOUT).with_stat(), plain),
            13 => self.ask(world, SetData::new(path, "v"), plain),
            14 => self.ask(world, Delete::new(path), plain),
            15 => self.ask(world, GetAcl::new(path), plain),
            16 => self.ask(world, SetAcl::new(path, [Acl::open()]), plain),
            17 => self.ask(world, SyncPath::new(path), plain),
            18 => self.ask(world, CountDescendants::new(path), plain),
            19 => self.ask(world, GetEphemerals::new(path), plain),
            20 => self.ask(world, AddWatch::persistent(path), standing),
            21 => self.ask(world, AddWatch::recursive(path), standing),
            22 => self.ask(world, CheckWatches::new(path), plain),
            23 => self.ask(world, RemoveWatches::new(path), plain),
            24 => self.ask(world, AddAuth::digest("user", path), plain),
            25 => self.ask(world, WhoAmI, plain),
            26 => self.ask(world, GetConfig, plain),
            27 => self.ask(world, GetConfig.watch(), watched),
            28 => self.ask(world, Reconfig::change([], [1]), plain),
            29 => self.ask(world, MultiRead::new().and(get).and(list), plain),
            30 => {
                let creates = Multi::new().and(create.clone()).and(create.with_stat());
                let multi = creates.and(SetData::new(path, "v")).and(Check::new(path)).and(Delete::new(path));
                self.ask(world, multi, plain);
            }
            // Neighbours, to be merged.
            _ => [0, 3, 1].into_iter().for_each(|kind| self.call(world, kind, path)),
        }
    }

    fn ask<O: Operation>(
        &mut self,
        world: &mut World,
        call: O,
        show: fn(O::Reply) -> (String, Option<Watch>),
    ) {
        let mut answer = world.call(call.timeout(TIMEOUT));
        let poll = Box::new(move || match answer.try_recv() {
            Err(TryRecvError::Closed) => panic!("a call ended without an answer"),
            answer => answer.ok().map(|result| result.map(show)),
        });
        self.pending.push(Pending { made: world.now, poll });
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
