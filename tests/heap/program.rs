//! A program that keeps some recipes for all its life, and makes others for a moment at paths that never come again.

use std::{any::Any, future::pending, time::Duration};

use actix_zookeeper::{
    Client, ErrorKind, Result,
    messages::{Create, Exists, GetChildren, GetData},
    recipes::{
        AtomicLong, Barrier, Cache, Discovery, DoubleBarrier, Election, Group, Health, Live, LiveMap, Mutex,
        Partitions, PersistentNode, Queue, ReadWriteLock, Semaphore, Service, ServiceInstance,
    },
    tree::{self, Parents},
};
use futures_util::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, join_all},
};
use tokio::time::{sleep, timeout};

/// What is below it is deleted after each round.
pub const SCRATCH: &str = "/scratch";
const FOREVER: Duration = Duration::MAX;

pub struct Program {
    zk: Client,
    id: &'static str,
    cache: Cache,
    discovery: Discovery,
    instances: Service,
    group: Group,
    node: PersistentNode,
    settings: LiveMap<u32>,
    counter: AtomicLong,
    mutex: Mutex,
    queue: Queue,
    /// Runners, and streams that nobody reads.
    _kept: Box<dyn Any>,
}

impl Program {
    pub async fn start(zk: &Client, id: &'static str) -> Self {
        let (discovery, election) = (Discovery::new(zk, "/services"), Election::latch(zk, "/leader"));
        let (settings, counter) =
            (LiveMap::new(zk, format!("{SCRATCH}/map")), AtomicLong::new(zk, "/counter"));
        let cache = Cache::tree(zk, SCRATCH).await.unwrap();
        let instances = discovery.service("api").await.unwrap();
        let group = Group::open(zk, "/group").await.unwrap();
        let node = group.join(id, "", FOREVER).await.unwrap();
        let kept = (
            election.run_local(id, |_| pending()),
            Partitions::new(zk, "/partitions", 3).run_local(id, |_, _| pending()),
            Election::latch(zk, "/candidates").join(id),
            (zk.events().await.unwrap(), zk.watch_recursive(SCRATCH).await.unwrap(), cache.events()),
            (election.leaders(), group.changes(), instances.changes(), settings.changes(), counter.changes()),
        );
        let (mutex, queue) = (Mutex::new(zk, "/mutex"), Queue::new(zk, format!("{SCRATCH}/queue")));
        let (zk, _kept) = (zk.clone(), Box::new(kept));
        Self { zk, id, cache, discovery, instances, group, node, settings, counter, mutex, queue, _kept }
    }

    /// Takes every step at once, and gives some up at any point. Says which have succeeded.
    pub async fn work(&self, round: u32) -> Vec<bool> {
        let (name, scratch) = (format!("{}-{round:06}", self.id), format!("{SCRATCH}/{round:06}"));
        let steps = [self.lasting_recipes(&name), self.passing_recipes(&scratch), self.calls(&scratch)];
        let patience = || if fastrand::bool() { up_to(40) } else { Duration::from_millis(500) };
        let steps = steps.into_iter().flatten().map(|step| timeout(patience(), step));
        join_all(steps.map(|step| step.map(|ended| ended == Ok(true)))).await
    }

    fn lasting_recipes<'a>(&'a self, name: &'a str) -> Vec<Step<'a>> {
        let Self { zk, cache, discovery, instances, group, node, settings, counter, mutex, queue, .. } = self;
        vec![
            step(async move { Ok(mutex.lock(FOREVER).await?.run(sleep(up_to(20))).await) }),
            step(queue.put(name.to_owned())),
            step(async move {
                let job = queue.take(FOREVER).await?;
                if fastrand::u8(..4) > 0 { job.ack().await } else { job.retry(up_to(20)).await }
            }),
            step(counter.add(1)),
            step(node.set_data(name.to_owned())),
            step(settings.set(name, &1)),
            step(cache.sync()),
            step(group.join(name, "", FOREVER)),
            step(async move {
                let mut instance = ServiceInstance::new("api", "localhost", 80);
                instance.id = name.to_owned();
                let mut registration = discovery.register(instance, FOREVER).await?;
                instances.pick().inspect(|instance| instances.report_failure(instance));
                registration.update(|instance| instance.port = Some(81)).await
            }),
            step(async move {
                Health::new(zk).with("cache", cache).with("group", group).report();
                keep((
                    cache.events(),
                    group.changes(),
                    node.changes(),
                    settings.changes(),
                    zk.events().await?,
                ))
                .await
            }),
            step(keep(Partitions::new(zk, "/partitions", 3).run_local(name, |_, _| pending()))),
            step(keep(Election::latch(zk, "/leader").run_local(name, |_| pending()))),
        ]
    }

    fn passing_recipes<'a>(&'a self, scratch: &'a str) -> Vec<Step<'a>> {
        let (zk, at) = (&self.zk, move |name: &str| format!("{scratch}/{name}"));
        vec![
            step(async move { Mutex::new(zk, at("mutex")).lock(FOREVER).await?.release().await }),
            step(async move { Semaphore::new(zk, at("semaphore"), 1).acquire(FOREVER).await }),
            step(async move { ReadWriteLock::new(zk, at("lock")).write(FOREVER).await?.downgrade().await }),
            step(async move { Election::selector(zk, at("election")).campaign(self.id, FOREVER).await }),
            step(async move {
                DoubleBarrier::new(zk, at("meeting"), 2).enter(FOREVER).await?.leave(FOREVER).await
            }),
            step(async move {
                let barrier = Barrier::new(zk, at("barrier"));
                barrier.set().await?;
                let remove = sleep(up_to(100)).then(|()| barrier.remove());
                tokio::try_join!(biased; barrier.wait(FOREVER), remove)
            }),
            step(async move { Live::new(zk, at("live"), 0).set(&1).await }),
            step(Cache::node(zk, at("cached"))),
            step(PersistentNode::builder(zk, at("node-"), "").sequential().start(FOREVER)),
        ]
    }

    fn calls<'a>(&'a self, scratch: &'a str) -> Vec<Step<'a>> {
        let (zk, path) = (&self.zk, format!("{scratch}/{}", self.id));
        vec![step(async move {
            drop((zk.get(&path), zk.batched().children(&path), zk.watch(format!("{path}/dropped"))));
            let _never_fires = zk.send(Exists::new(format!("{path}/missing")).watch()).await?;
            tree::create_with_parents(zk, Create::new(&path, ""), Parents::Persistent).await?;
            let _watches = tokio::try_join!(
                biased;
                zk.send(GetData::new(&path).watch()),
                zk.send(GetChildren::new(&path).watch()),
                zk.watch(&path),
                zk.watch_recursive(&path),
            )?;
            zk.batched().set(&path, "fires a watch").await?;
            Ok(tree::walk(zk, &path).with_data().count().await)
        })]
    }
}

type Step<'a> = LocalBoxFuture<'a, bool>;

/// A step may fail only because of a fault.
fn step<'a, T>(work: impl Future<Output = Result<T>> + 'a) -> Step<'a> {
    use ErrorKind::{ConnectionLoss, EarlierWriteFailed, HoldLost, SessionExpired};
    let judge = |result: Result<T>| match result {
        Ok(_) => true,
        Err(error)
            if matches!(error.kind(), ConnectionLoss | EarlierWriteFailed | HoldLost | SessionExpired) =>
        {
            false
        }
        Err(error) => panic!("{error}"),
    };
    work.map(judge).boxed_local()
}

/// Keeps `value` for a while.
async fn keep<T>(_value: T) -> Result<()> {
    sleep(Duration::from_millis(400)).await;
    Ok(())
}

pub fn up_to(milliseconds: u64) -> Duration {
    Duration::from_millis(fastrand::u64(..=milliseconds))
}
