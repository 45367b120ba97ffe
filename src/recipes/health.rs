//! One answer to whether a process is ready to serve.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde::de::DeserializeOwned;

use super::{Cache, CacheState, Guard, Hold, HoldState, Live, LiveMap, NodeState, Service, WriteGuard};
use crate::{Client, SessionState};

/// Whether the session, and all that the application adds to it, can be relied on now.
///
/// Asking takes no round trip and works on any thread. It keeps its client, caches and live values running, but no
/// hold, registration or runner.
///
/// ```no_run
/// # use actix_zookeeper::{Client, recipes::{Cache, Health}};
/// # fn example(zk: Client, routes: Cache) {
/// let health = Health::new(&zk).with("routes", &routes);
/// assert!(health.report().is_ready(), "{}", health.report());
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Health {
    probes: Vec<(String, Probe)>,
}

/// Set for a client once its [`Shutdown`](super::Shutdown) has begun.
#[derive(Default)]
pub(super) struct IsShuttingDown(pub AtomicBool);

impl Health {
    /// Has two checks. `session` fails unless a server with a quorum is answering, and `shutdown` fails once a
    /// [`Shutdown`](super::Shutdown) of this client has begun.
    pub fn new(zk: &Client) -> Self {
        let is_shutting_down = zk.extension::<IsShuttingDown>();
        let shutdown =
            Probe::new(move || is_shutting_down.0.load(Ordering::SeqCst).then(|| "it has begun".into()));
        Self { probes: Vec::new() }.with("session", zk).with("shutdown", shutdown)
    }

    /// Adds a recipe, by reference. [`Probe`] lists them, and says what each must be.
    pub fn with(mut self, name: impl Into<String>, recipe: impl Into<Probe>) -> Self {
        self.probes.push((name.into(), recipe.into()));
        self
    }

    /// Adds a check of your own. It is called for each report, so it must not block.
    pub fn with_check<E: fmt::Display>(
        self,
        name: impl Into<String>,
        check: impl Fn() -> Result<(), E> + Send + Sync + 'static,
    ) -> Self {
        self.with(name, Probe::new(move || check().err().map(|error| error.to_string())))
    }

    /// Makes every check now.
    pub fn report(&self) -> HealthReport {
        let problems = self.probes.iter().filter_map(|(name, probe)| Some((name.clone(), probe.0()?)));
        HealthReport { problems: problems.collect() }
    }
}

impl fmt::Debug for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.probes.iter().map(|(name, _)| name)).finish()
    }
}

/// What [`Health::report`] found. Its text is `ready`, or one line for each problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthReport {
    problems: Vec<(String, String)>,
}

impl HealthReport {
    /// Whether every check passed.
    pub fn is_ready(&self) -> bool {
        self.problems.is_empty()
    }

    /// The name of each check that failed, and why. A reason may name servers and paths, so it is for operators only.
    pub fn problems(&self) -> impl Iterator<Item = (&str, &str)> {
        self.problems.iter().map(|(name, reason)| (name.as_str(), reason.as_str()))
    }
}

impl fmt::Display for HealthReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.problems().map(|(name, reason)| format!("{name}: {reason}")).collect();
        if self.is_ready() { f.write_str("ready") } else { f.write_str(&lines.join("\n")) }
    }
}

/// A recipe as [`Health::with`] takes it.
///
/// | Made from a reference to | Passes while |
/// |---|---|
/// | a [`Client`] | a server with a quorum is answering |
/// | a [`Hold`], [`Guard`] or [`WriteGuard`] | it is held, and not in doubt |
/// | a [`Cache`], [`Service`] or [`Group`](super::Group) | it is following the server |
/// | a [`Live`] or [`LiveMap`] | it is following the server. Bad data passes, or one typo would fail every instance at once |
/// | a [`Registration`](super::Registration) or [`PersistentNode`](super::PersistentNode) | its node is present |
/// | a [`Runner`](super::Runner) | it takes part, whether or not it leads |
#[derive(Clone)]
pub struct Probe(Arc<dyn Fn() -> Option<String> + Send + Sync>);

impl Probe {
    /// `problem` returns what is wrong, if anything is.
    pub(super) fn new(problem: impl Fn() -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(problem))
    }

    pub(super) fn of_cache(state: impl Fn() -> CacheState + Send + Sync + 'static) -> Self {
        Self::new(move || match state() {
            CacheState::Current => None,
            CacheState::Stale => Some("it may lack changes".into()),
            CacheState::Stopped(cause) => Some(cause.to_string()),
        })
    }

    pub(super) fn of_node(state: impl Fn() -> NodeState + Send + Sync + 'static) -> Self {
        Self::new(move || match state() {
            NodeState::Present { .. } => None,
            NodeState::Pending => Some("its node may be missing".into()),
            NodeState::Occupied { .. } => Some("someone else's node has its path".into()),
            NodeState::Refused(cause) | NodeState::Failed(cause) => Some(cause.to_string()),
            NodeState::Closed => Some("it was closed".into()),
        })
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Probe").finish_non_exhaustive()
    }
}

impl From<&Client> for Probe {
    fn from(zk: &Client) -> Self {
        let zk = zk.clone();
        Self::new(move || {
            let status = zk.status();
            match (status.state, status.cause) {
                (SessionState::Connected, _) => None,
                (state, Some(cause)) => Some(format!("{state}: {cause}")),
                (state, None) => Some(state.to_string()),
            }
        })
    }
}

impl From<&Hold> for Probe {
    fn from(hold: &Hold) -> Self {
        let hold = hold.clone();
        Self::new(move || match hold.state() {
            HoldState::Held => None,
            HoldState::InDoubt => Some("it is in doubt".into()),
            HoldState::Lost(cause) => Some(cause.to_string()),
        })
    }
}

impl From<&Guard> for Probe {
    fn from(guard: &Guard) -> Self {
        Self::from(&guard.hold())
    }
}

impl From<&WriteGuard> for Probe {
    fn from(guard: &WriteGuard) -> Self {
        Self::from(&guard.hold())
    }
}

impl From<&Cache> for Probe {
    fn from(cache: &Cache) -> Self {
        let cache = cache.clone();
        Self::of_cache(move || cache.state())
    }
}

impl From<&Service> for Probe {
    fn from(service: &Service) -> Self {
        let service = service.clone();
        Self::of_cache(move || service.state())
    }
}

impl<T: Send + Sync + 'static> From<&Live<T>> for Probe {
    fn from(live: &Live<T>) -> Self {
        let live = live.clone();
        Self::of_cache(move || live.state())
    }
}

impl<T: DeserializeOwned + Send + Sync + 'static> From<&LiveMap<T>> for Probe {
    fn from(map: &LiveMap<T>) -> Self {
        let map = map.clone();
        Self::of_cache(move || map.state())
    }
}
