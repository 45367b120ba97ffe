//! The checks on everyone who holds one lock, lease or leadership.

use std::cell::{Cell, RefCell};

use actix_zookeeper::recipes::{Hold, HoldState};
use futures_util::StreamExt;
use tokio::time::{Instant, timeout};

use crate::{process::Process, world::pick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Exclusive,
    Shared,
}

pub struct Holders {
    /// How many may have shared access at once.
    limit: usize,
    holders: RefCell<Vec<Holder>>,
    highest_token: Cell<i64>,
    highest_exclusive_token: Cell<i64>,
}

struct Holder {
    hold: Hold,
    access: Access,
    session: i64,
}

impl Holders {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            holders: RefCell::default(),
            highest_token: Cell::new(0),
            highest_exclusive_token: Cell::new(0),
        }
    }

    /// Works under `hold` for a while, and goes on after a doubt that passes. Says whether the work was completed.
    pub async fn work(&self, process: &Process, hold: &Hold, access: Access) -> bool {
        let world = &process.world;
        process.note(format_args!("works under {}, with token {:x}", hold.path(), hold.token()));
        let longest_step = if world.is_calm() { 0.02 } else { pick([0.0, 0.2, 1.0]) };
        loop {
            let (stops, was_held) = (process.application.stops_ended(), hold.is_held());
            let work = async {
                for _ in 0..3 {
                    self.act(process, hold, access);
                    world.pause_up_to(longest_step).await;
                }
                self.act(process, hold, access);
            };
            let Err(state) = hold.run(work).await else { return true };
            process.note(format_args!("is interrupted: {state:?}"));
            assert!(world.has_faults, "{} became {state:?} without any fault", hold.path());
            let is_late = hold.deadline().is_some_and(|deadline| deadline <= Instant::now().into_std());
            assert!(
                !is_late || !was_held || stops != process.application.stops_ended(),
                "a doubt came after the deadline"
            );

            let mut settled = hold.changes().filter(|state| std::future::ready(*state != HoldState::InDoubt));
            if timeout(world.time_up_to(2.0), settled.next()).await != Ok(Some(HoldState::Held)) {
                return false;
            }
        }
    }

    /// Checks one step of work that relies on `hold`.
    pub fn act(&self, process: &Process, hold: &Hold, access: Access) {
        let (world, path) = (&process.world, hold.path());
        assert_eq!(hold.state(), HoldState::Held, "work ran under {path}");
        let session = process.zk.status().session_id.expect("a holder has a session");
        let evicted = world.evicted.borrow();
        if evicted.contains(&session) {
            return;
        }
        let promised = hold.deadline().expect("a hold has a deadline") - Instant::now().into_std();
        world.model(|model| {
            let owner = model.tree().node(path).and_then(|node| node.owner());
            assert_eq!(owner, Some(session), "{path} is held, and has another owner or none");
            if let Some(left) = model.session_expiry(session).map(|expiry| expiry.saturating_sub(model.now()))
            {
                assert!(promised <= left, "{path} is promised for {promised:?}, and can expire in {left:?}");
            }
        });

        let mut holders = self.holders.borrow_mut();
        holders.retain(|other| other.hold != *hold && !evicted.contains(&other.session));
        let rivals = Vec::from_iter(holders.iter().filter(|other| other.hold.is_held()));
        let all_share = access == Access::Shared && rivals.iter().all(|rival| rival.access == Access::Shared);
        let paths = rivals.iter().map(|rival| rival.hold.path());
        assert!(
            rivals.is_empty() || (all_share && rivals.len() < self.limit),
            "{path} is held together with {:?}",
            Vec::from_iter(paths)
        );
        holders.push(Holder { hold: hold.clone(), access, session });
        self.check_token(hold.token(), access);
    }

    /// The tokens of those who share are compared only with those of exclusive holders.
    fn check_token(&self, token: i64, access: Access) {
        let highest =
            if access == Access::Exclusive { &self.highest_token } else { &self.highest_exclusive_token };
        assert!(token >= highest.get(), "token {token:x} is used after {:x}", highest.get());
        self.highest_token.update(|highest| highest.max(token));
        if access == Access::Exclusive {
            self.highest_exclusive_token.set(token);
        }
    }
}
