//! A fixed number of partitions, shared out among the live members.
//!
//! Each partition is an election, in which only the member that it is assigned to takes part. Exclusion and tokens come
//! from that election alone, so an assignment that is out of date can delay work but cannot make it overlap.

mod assignment;
mod member;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use actix::{Actor, Context};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::{sync::watch, task::JoinSet};

use self::{assignment::Assignment, member::Member};
use super::{
    Election, Hold, Participant, Runner,
    actor::run_actor,
    election::serve_terms,
    error::{check_name, check_path, invalid},
    retry::{across_sessions, if_present, is_permanent, read_latest},
    runner::Control,
    task::{Task, with_handle_timeout},
    wait_queue::WaitQueue,
};
use crate::{Client, Error, Result, path};

const OPERATION: &str = "share partitions";
const MOST_PARTITIONS: u32 = 10_000;
const LONGEST_ID: usize = 255;
/// How many partitions [`Partitions::owners`] reads at a time.
const READ_AHEAD: usize = 1024;

/// The tasks that serve a member's partitions, one for each.
type Tasks = JoinSet<Result<()>>;

/// Partitions numbered from 0, each worked on by one of the live members at a time.
///
/// The members get equal shares, and a join or a leave moves only that member's share. A partition passes to its next
/// owner once the work of the last has been dropped, or that owner's session has ended.
///
/// ```no_run
/// # use actix_zookeeper::{Client, Result, recipes::{Hold, Partitions}};
/// # async fn consume(shard: u32, token: i64) {}
/// # async fn example(zk: Client) -> Result<()> {
/// let runner = Partitions::new(&zk, "/shards", 64).run("host-7", async |shard: u32, hold: Hold| {
///     consume(shard, hold.token()).await;
/// });
/// runner.close().await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Partitions {
    zk: Client,
    path: String,
    count: u32,
    return_delay: Duration,
}

impl Partitions {
    /// The `count` partitions at `path`, from 1 to 10,000. Nothing is sent until they are used.
    ///
    /// The first member stores the count. A member with another count takes no part, and has an [error](Runner::error).
    pub fn new(zk: &Client, path: impl Into<String>, count: u32) -> Self {
        Self { zk: zk.ordered(), path: path.into(), count, return_delay: Duration::ZERO }
    }

    /// Keeps the partitions of a member that is gone for this long, so that it gets them back if it returns with the
    /// same id. Nobody works on them meanwhile. The default is zero, and the oldest member's setting is the one in force.
    pub fn return_delay(self, return_delay: Duration) -> Self {
        Self { return_delay, ..self }
    }

    /// Joins as `id`, and runs a clone of `work` for each partition that is ours, as [`Election::run`] does for a leader.
    ///
    /// Each partition has a task of its own on the current tokio runtime. Work that ends or panics is started again
    /// after a pause, with a higher token. Members with the same `id` count as one, and each stands in for the other.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime. Those of actix are tokio runtimes.
    pub fn run<W, F>(&self, id: impl AsRef<str>, work: W) -> Runner
    where
        W: FnOnce(u32, Hold) -> F + Clone + Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let start = move |tasks: &mut Tasks, partition, queue, control| {
            tasks.spawn(serve_partition(partition, queue, work.clone(), control));
        };
        let (this, id) = (self.clone(), id.as_ref().to_owned());
        Runner::new(&self.zk, &self.path, |control| tokio::spawn(this.serve(id, start, control)))
    }

    /// [`run`](Self::run) for work that is not `Send`. It stays on this thread.
    ///
    /// # Panics
    ///
    /// Outside an actix arbiter or a tokio `LocalSet`.
    pub fn run_local<W, F>(&self, id: impl AsRef<str>, work: W) -> Runner
    where
        W: FnOnce(u32, Hold) -> F + Clone + 'static,
        F: Future<Output = ()> + 'static,
    {
        let start = move |tasks: &mut Tasks, partition, queue, control| {
            tasks.spawn_local(serve_partition(partition, queue, work.clone(), control));
        };
        let (this, id) = (self.clone(), id.as_ref().to_owned());
        Runner::new(&self.zk, &self.path, |control| tokio::task::spawn_local(this.serve(id, start, control)))
    }

    /// [`run_local`](Self::run_local) with an actor for each partition that is ours; see [`Election::run_actor`].
    pub fn run_actor<A, C>(&self, id: impl AsRef<str>, create: C) -> Runner
    where
        A: Actor<Context = Context<A>>,
        C: FnOnce(u32, Hold, &mut Context<A>) -> A + Clone + 'static,
    {
        self.run_local(id, |partition, hold| {
            run_actor(hold, move |hold, context| create(partition, hold, context))
        })
    }

    /// The owner of each partition after every earlier write, with its id and token. Anyone can ask.
    ///
    /// An owner may be cut off, so only its own hold says whether it works.
    pub async fn owners(&self) -> Result<Vec<Option<Participant>>> {
        self.check()?;
        let this = self.clone();
        let read =
            async move { across_sessions(&this.zk, |zk| Self { zk, ..this.clone() }.read_owners()).await };
        with_handle_timeout(&self.zk, "read owners", &self.path, read).await
    }

    async fn read_owners(self) -> Result<Vec<Option<Participant>>> {
        let Self { zk, path, count, .. } = &self;
        let stored = if_present(zk, || read_latest(zk, || zk.get(path))).await?;
        if let Some((data, _)) = stored.filter(|(data, _)| !data.is_empty()) {
            Assignment::decode(&data, *count, path)?;
        }
        let owners = (0..*count).map(|partition| self.election(partition).first_in_line(zk.batched()));
        stream::iter(owners).buffered(READ_AHEAD).try_collect().await
    }

    fn check(&self) -> Result<()> {
        if !(1..=MOST_PARTITIONS).contains(&self.count) {
            let reason = format!("there must be 1 to {MOST_PARTITIONS} partitions, not {}", self.count);
            return Err(invalid(OPERATION, &self.path, reason));
        }
        check_path(OPERATION, &self.path)
    }

    fn check_id(&self, id: &str) -> Result<()> {
        if id.len() > LONGEST_ID {
            return Err(invalid(
                OPERATION,
                &self.path,
                format_args!("the id is longer than {LONGEST_ID} bytes"),
            ));
        }
        check_name(OPERATION, &self.path, "id", id)
    }

    fn members_path(&self) -> String {
        path::join(&self.path, "members")
    }

    fn election(&self, partition: u32) -> Election {
        Election::latch(&self.zk, path::join(&self.path, &format!("owners/{partition}")))
    }

    async fn serve<S>(self, id: String, start: S, control: Control) -> Result<()>
    where
        S: Fn(&mut Tasks, u32, WaitQueue, Control) + Clone,
    {
        let (this, id, control) = (&self, &id, &control);
        // What was assigned in one session is not claimed in the next, as it may have moved since.
        let in_session = move || Self { zk: this.zk.session(), ..this.clone() };
        let attempt = move || in_session().serve_session(id, start.clone(), control.child());
        control.repeat(&this.zk, &this.path, attempt).await
    }

    /// Takes part until it is stopped or fails, and then leaves with all its work stopped.
    async fn serve_session<S>(self, id: &str, start: S, control: Control) -> Result<()>
    where
        S: Fn(&mut Tasks, u32, WaitQueue, Control),
    {
        self.check()?;
        self.check_id(id)?;
        let join = Task::spawn(&self.zk, Member::join(self.clone(), id.to_owned()));
        let Some(joined) = control.unless_stopped(join).await else { return Ok(()) };
        let (member, mut node) = joined.flatten()?;
        control.clear_error(&self.path);

        let mut tasks = Tasks::new();
        let failure = control.unless_stopped(self.serve_share(member, id, &mut tasks, start, &control)).await;
        control.stop();
        let left = node.removed();
        let mut result = failure.map_or(Ok(()), Err);
        while let Some(released) = tasks.join_next().await {
            result = result.and(released.unwrap_or(Ok(())));
        }
        result.and(left.await.map(drop))
    }

    /// Starts and stops a task for each partition as the member's share changes. Returns why it cannot go on.
    async fn serve_share<S>(
        &self,
        member: Member,
        id: &str,
        tasks: &mut Tasks,
        start: S,
        control: &Control,
    ) -> Error
    where
        S: Fn(&mut Tasks, u32, WaitQueue, Control),
    {
        let (sender, mut share) = watch::channel(BTreeSet::new());
        // On the client's thread, so that work which blocks this one does not hold up the other members.
        let mut member = Task::spawn(&self.zk, member.follow(sender));
        let mut running = BTreeMap::<u32, Control>::new();
        loop {
            tokio::select! {
                biased;
                Err(error) | Ok(Err(error)) = &mut member => return error,
                Ok(()) = share.changed() => {
                    let share = share.borrow_and_update().clone();
                    running.extract_if(.., |partition, _| !share.contains(partition)).for_each(|(_, task)| task.stop());
                    for partition in share {
                        running.entry(partition).or_insert_with(|| {
                            let control = control.child();
                            start(tasks, partition, self.election(partition).queue_as(id), control.clone());
                            control
                        });
                    }
                }
                Some(ended) = tasks.join_next() => match ended {
                    Ok(Err(error)) if is_permanent(&self.zk, &error) => return error,
                    _ => {}
                },
            }
        }
    }
}

async fn serve_partition<W, F>(partition: u32, queue: WaitQueue, work: W, control: Control) -> Result<()>
where
    W: FnOnce(u32, Hold) -> F + Clone,
    F: Future<Output = ()>,
{
    let path = queue.path.clone();
    let served = serve_terms(queue, move |hold| work(partition, hold), control.clone()).await;
    control.clear_error(&path);
    served
}
