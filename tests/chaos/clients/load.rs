//! The steps that clients take, at a gentle and uneven pace.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use actix_zookeeper::{
    Client, Config,
    messages::{Create, Multi, MultiResult},
    path,
    recipes::{Election, Hold, Mutex, PersistentNode, ReadWriteLock, Semaphore, Shutdown},
};
use fastrand::Rng;
use futures_util::{FutureExt, TryFutureExt, future::join_all};
use tokio::{sync::RwLockReadGuard, time::sleep};

use super::{GATE, hold_for_long, own_for_long, record};
use crate::{
    history::{Fence, Record, Sightings, Write},
    protocol::{LEDGER, LOCKS, REGISTER, TREE},
};

/// Waits for up to `longest_ms`, and for any pause to end. The step lasts while the result is kept.
pub async fn next_step(rng: &mut Rng, longest_ms: u64) -> RwLockReadGuard<'static, ()> {
    sleep(Duration::from_millis(rng.u64(..longest_ms))).await;
    GATE.read().await
}

pub fn tally<T, E>(what: &str, result: Result<T, E>) -> Option<T> {
    record(Record::Tally(format!("{what} {}", if result.is_ok() { "done" } else { "failed" })));
    result.ok()
}

pub struct Worker {
    name: String,
    zk: Client,
    rng: Rng,
}

impl Worker {
    pub fn new(name: &str, zk: &Client, rng: Rng) -> Self {
        Self { name: name.to_owned(), zk: zk.clone(), rng }
    }

    pub async fn repeat(mut self, longest_ms: u64, step: impl AsyncFn(&mut Self)) {
        loop {
            let _step = next_step(&mut self.rng, longest_ms).await;
            step(&mut self).await;
        }
    }

    /// Pipelines a few writes to the ledger, some with a deadline that passes in the queue or on the wire.
    pub async fn append(&mut self) {
        let hurried = self.zk.with_timeout(Duration::from_millis(self.rng.u64(1..300)));
        let writes = (0..self.rng.usize(1..5)).map(|_| {
            let (id, create) = ledger_entry();
            let (reply, client) =
                (if self.rng.u8(..4) == 0 { &hurried } else { &self.zk }.send(create), self.name.clone());
            reply
                .map(|result| record(Record::Write(Write { client, id, fence: None, answer: result.into() })))
        });
        join_all(writes).await;
    }

    /// Pipelines reads, which get merged, with a write among them now and then.
    pub async fn use_register(&mut self) {
        let calls = (0..self.rng.usize(1..10)).map(|_| match self.rng.u8(..6) {
            0 => self.zk.set(REGISTER, &self.name).left_future(),
            _ => self.zk.get(REGISTER).map_ok(|(_, stat)| stat).right_future(),
        });
        let zxids = join_all(calls).await.into_iter().flatten().map(|stat| stat.mzxid).collect();
        record(Record::Sightings(Sightings { client: self.name.clone(), zxids }));
    }

    /// Few paths, so that nodes are often replaced.
    pub async fn change_tree(&mut self) {
        let mut node = TREE.to_owned();
        for _ in 0..self.rng.usize(1..=3) {
            node = path::join(&node, if self.rng.bool() { "a" } else { "b" });
        }
        let data = self.rng.u32(..).to_be_bytes();
        let changed = match self.zk.create(&node, data).await {
            Ok(_) => Ok(()),
            Err(_) if self.rng.bool() => self.zk.set(&node, data).await.map(drop),
            Err(_) => self.zk.delete(&node).await,
        };
        tally("tree changes", changed);
    }

    /// Waits for one of the exclusive recipes, or gives up at any point of that, and writes under it.
    pub async fn contend(&mut self) {
        let longest_ms = if self.rng.u8(..4) == 0 { 20 } else { 4000 };
        let timeout = Duration::from_millis(self.rng.u64(..longest_ms));
        let lock = self.rng.choice(["mutex", "election", "semaphore", "read-write"]).unwrap();
        let (zk, path) = (self.zk.clone(), path::join(LOCKS, lock));
        let guard = match lock {
            "mutex" => Mutex::new(&zk, path).lock(timeout).await,
            "election" => Election::latch(&zk, path).campaign(&self.name, timeout).await,
            "semaphore" => Semaphore::new(&zk, path, 1).acquire(timeout).await,
            _ => {
                let Some(guard) = tally("acquisitions", ReadWriteLock::new(&zk, path).write(timeout).await)
                else {
                    return;
                };
                return self.work_under(lock, guard.hold(), guard.release()).await;
            }
        };
        if let Some(guard) = tally("acquisitions", guard) {
            self.work_under(lock, guard.hold(), guard.release()).await;
        }
    }

    /// Lets go early when a pause is asked for.
    pub async fn hold_for_long(&mut self, lock: usize) {
        let is_running = || GATE.try_read().is_ok();
        if let Some(tenure) = hold_for_long(&self.name, &self.zk, lock, &mut self.rng, is_running).await {
            record(Record::Tenure(tenure));
        }
    }

    pub async fn own_for_long(&mut self) {
        let (is_running, report) = (|| GATE.try_read().is_ok(), |tenure| record(Record::Tenure(tenure)));
        own_for_long(&self.name, &self.zk, &mut self.rng, is_running, report).await;
    }

    /// Pays no heed to the hold's state, as a stalled process would not, so only the fence keeps it out.
    async fn work_under(
        &mut self,
        lock: &str,
        hold: Hold,
        release: impl Future<Output = actix_zookeeper::Result<()>>,
    ) {
        for _ in 0..self.rng.usize(2..5) {
            self.write_fenced(lock, &hold).await;
            let longest_ms = if hold.is_held() && self.rng.u8(..30) > 0 { 150 } else { 3000 };
            sleep(Duration::from_millis(self.rng.u64(..longest_ms))).await;
        }
        match self.rng.bool() {
            true => drop(tally("releases", release.await)),
            // It owns the guard.
            false => drop(release),
        }
        // Few sessions end under a holder, so stragglers keep the fence busy.
        if self.rng.u8(..4) == 0 {
            sleep(Duration::from_millis(self.rng.u64(..1000))).await;
            self.write_fenced(lock, &hold).await;
        }
    }

    async fn write_fenced(&self, lock: &str, hold: &Hold) {
        let (id, create) = ledger_entry();
        let created = self.zk.send(Multi::new().and(hold.check()).and(create)).await.map(|results| {
            let [_, MultiResult::Created { path, .. }] = &results[..] else { panic!("{results:?}") };
            path.clone()
        });
        let fence = Some(Fence { lock: lock.to_owned(), node: hold.path().to_owned(), token: hold.token() });
        record(Record::Write(Write { client: self.name.clone(), id, fence, answer: created.into() }));
    }
}

/// Clients that come, work a little, and are closed or dropped, whatever state the ensemble is in.
pub async fn visit(configs: [Config; 2], mut rng: Rng) {
    let mut removed = Vec::new();
    loop {
        let _step = next_step(&mut rng, 2000).await;
        let zk = Client::builder(rng.choice(&configs).unwrap().clone()).start().await.unwrap();
        let mut worker = Worker::new("visitor", &zk, rng.fork());
        worker.append().await;
        worker.contend().await;
        for path in removed.drain(..) {
            if zk.quorum_sync().await.is_ok() && matches!(zk.exists(&path).await, Ok(Some(_))) {
                record(Record::Alarm(format!("a shutdown succeeded and left {path}")));
            }
        }
        match rng.u8(..3) {
            0 => drop(tally("visitors' closes", zk.close().await)),
            1 => removed.extend(tally("visitors' shutdowns", shut_down(&zk).await).into_iter().flatten()),
            _ => record(Record::Tally("visitors dropped".into())),
        }
    }
}

/// Returns the paths of the nodes that it had.
async fn shut_down(zk: &Client) -> actix_zookeeper::Result<[String; 2]> {
    const LIMIT: Duration = Duration::from_secs(3);
    let member = PersistentNode::builder(zk, "/visitors/member-", "").sequential().start(LIMIT).await?;
    let lock = Mutex::new(zk, "/visitors/lock").lock(LIMIT).await?;
    let paths = [member.path(), lock.path()].map(str::to_owned);
    Shutdown::new(zk).with(lock).with(member).run(LIMIT).await.map(|()| paths)
}

fn ledger_entry() -> (String, Create) {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let id = format!("w{}-", NEXT.fetch_add(1, Ordering::Relaxed));
    let create = Create::new(path::join(LEDGER, &id), "").sequential();
    (id, create)
}
