//! Ends a process's part in the ensemble: in order, and under one deadline.

use std::{fmt, sync::atomic::Ordering, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::{
    Candidate, Guard, PersistentNode, Registration, Runner, WriteGuard, health::IsShuttingDown,
    retry::patient, task::timed_out,
};
use crate::{
    Client, Error, Outcome, Result,
    messages::Detach,
    telemetry::{recipe_span, record_error},
};

const OPERATION: &str = "shut down";
const DEFAULT_DRAIN: Duration = Duration::from_millis(500);

/// Withdraws from discovery, stops work, releases holds and closes the client, in that order.
///
/// It owns what it is given, which goes on working until [`run`](Self::run). Dropping it drops them all.
///
/// ```no_run
/// # use std::time::Duration;
/// # use actix_zookeeper::{Client, Result, recipes::{Guard, Registration, Runner, Shutdown}};
/// # async fn example(zk: Client, registration: Registration, runner: Runner, lock: Guard) -> Result<()> {
/// Shutdown::new(&zk).with(lock).with(runner).with(registration).run(Duration::from_secs(10)).await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping it drops its parts, in no order and without waiting"]
pub struct Shutdown {
    zk: Client,
    steps: Vec<ShutdownStep>,
    drain: Option<Duration>,
}

impl Shutdown {
    /// A shutdown that ends with closing `zk`. Once it has begun, no [`Health`](super::Health) of `zk` is ready.
    pub fn new(zk: &Client) -> Self {
        Self { zk: zk.clone(), steps: Vec::new(), drain: None }
    }

    /// Adds a recipe. Its type decides its stage, as [`ShutdownStep`] lists, so the order of these calls does not matter.
    pub fn with(mut self, recipe: impl Into<ShutdownStep>) -> Self {
        self.steps.push(recipe.into());
        self
    }

    /// Adds work of your own, such as a web server. `stop` is called when the runners are stopped, and its future must
    /// end once the work has.
    pub fn with_work<F>(self, stop: impl FnOnce() -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.with(ShutdownStep::new(Stage::StopWork, async {
            stop().await;
            Ok(())
        }))
    }

    /// How long work goes on after the withdrawal, so that callers and load balancers hear of it first.
    ///
    /// The default is half a second if there is something to withdraw, and otherwise zero.
    pub fn drain(self, drain: Duration) -> Self {
        Self { drain: Some(drain), ..self }
    }

    /// Goes through the stages, and returns within `limit`, also without a quorum.
    ///
    /// A stage ends when all its steps have, and at the latest when its share of `limit` has passed since the start:
    /// the withdrawal 1/4, the drain 1/2, stopping work 3/4, and releasing 7/8. A failure stops no later stage. The
    /// first is returned, and the others are logged.
    ///
    /// Work that has not stopped in time may still be running. Then nothing more is released, and the client stops
    /// without ending its session, so that its holds pass on only after the session timeout.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has timers. Those of actix do.
    pub async fn run(self, limit: Duration) -> Result<()> {
        let span = recipe_span(OPERATION, None);
        let result = self.run_stages(limit).instrument(span.clone()).await;
        record_error(&span, result.as_ref().err().map(Error::kind));
        result
    }

    async fn run_stages(mut self, limit: Duration) -> Result<()> {
        self.zk.extension::<IsShuttingDown>().0.store(true, Ordering::SeqCst);
        let mut run = Run { zk: self.zk.clone(), started: Instant::now(), limit, result: Ok(()) };

        let withdrawals = self.take(Stage::Withdraw);
        let drain = self.drain.or((!withdrawals.is_empty()).then_some(DEFAULT_DRAIN));
        run.stage("withdrawing", 2, withdrawals).await;
        if let Some(drain) = drain {
            sleep(drain.min(run.time_left(4))).await;
        }
        let last = if run.stage("stopping work", 6, self.take(Stage::StopWork)).await {
            run.stage("releasing", 7, self.take(Stage::Release)).await;
            patient(&self.zk).close().boxed()
        } else {
            // The guards are dropped after this, when the client sends no more deletes.
            self.zk.send(Detach).map(|saved| saved.map(drop)).boxed()
        };
        run.stage("closing", 8, Steps::from_iter([last])).await;
        run.result
    }

    fn take(&mut self, stage: Stage) -> Steps {
        self.steps.extract_if(.., |step| step.stage == stage).map(|step| step.finish).collect()
    }
}

type Steps = FuturesUnordered<BoxFuture<'static, Result<()>>>;

/// The clock and the first failure of a shutdown that is under way.
struct Run {
    zk: Client,
    started: Instant,
    limit: Duration,
    result: Result<()>,
}

impl Run {
    /// The time until so many eighths of the limit have passed.
    fn time_left(&self, eighths: u32) -> Duration {
        (self.limit / 8 * eighths).saturating_sub(self.started.elapsed())
    }

    /// Runs `steps` side by side. Returns whether they all ended in time.
    async fn stage(&mut self, name: &str, eighths: u32, mut steps: Steps) -> bool {
        let time_left = self.time_left(eighths);
        let all = async {
            while let Some(result) = steps.next().await {
                result.unwrap_or_else(|error| self.fail(error));
            }
        };
        let is_done = timeout(time_left, all).await.is_ok();
        if !is_done {
            let error = timed_out(&self.zk).with_outcome(Outcome::Unknown).during(OPERATION, None);
            let outage = error.detail().map(|outage| format!(": {outage}")).unwrap_or_default();
            self.fail(error.because(format!("{name} took too long{outage}")));
        }
        is_done
    }

    fn fail(&mut self, error: Error) {
        match self.result {
            Ok(()) => self.result = Err(error),
            Err(_) => tracing::warn!(%error, "a further step of the shutdown has failed"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Withdraw,
    StopWork,
    Release,
}

/// A recipe as [`Shutdown::with`] takes it.
///
/// | Stage | Made from |
/// |---|---|
/// | Withdraw | a [`Registration`], or a [`PersistentNode`] such as a group's member |
/// | Stop work | a [`Runner`], which lets go of its own holds once its work has stopped |
/// | Release | a [`Guard`], [`WriteGuard`] or [`Candidate`] |
pub struct ShutdownStep {
    stage: Stage,
    /// It does nothing until it is polled.
    finish: BoxFuture<'static, Result<()>>,
}

impl ShutdownStep {
    fn new(stage: Stage, finish: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        Self { stage, finish: finish.boxed() }
    }
}

impl fmt::Debug for ShutdownStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShutdownStep").field("stage", &self.stage).finish_non_exhaustive()
    }
}

macro_rules! steps {
    ($($recipe:ty => $stage:ident, $finish:ident;)*) => {$(
        impl From<$recipe> for ShutdownStep {
            fn from(recipe: $recipe) -> Self {
                Self::new(Stage::$stage, async { recipe.$finish().await })
            }
        }
    )*};
}

steps! {
    Registration => Withdraw, close;
    PersistentNode => Withdraw, close;
    Runner => StopWork, stop;
    Guard => Release, release;
    WriteGuard => Release, release;
    Candidate => Release, leave;
}
