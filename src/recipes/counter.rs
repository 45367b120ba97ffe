use std::{
    fmt::Debug,
    marker::PhantomData,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{
    Changes, Observed,
    observe::{data_watched, observe},
    retry::read_latest,
    task::with_handle_timeout,
};
use crate::{
    Client, Error, ErrorKind, Outcome, Result, Stat,
    messages::{Check, Create, Multi, MultiResult, SetData},
    retry::Retry,
    tree::{Parents, create_with_parents},
};

/// A 32-bit [`Counter`], laid out as Curator's `SharedCount` and `DistributedAtomicInteger`.
pub type SharedCount = Counter<i32>;

/// A 64-bit [`Counter`], laid out as Curator's `DistributedAtomicLong`.
pub type AtomicLong = Counter<i64>;

mod sealed {
    pub trait Number: Copy + Default + Eq + super::Debug + Send + Sync + 'static {
        fn encode(self) -> Vec<u8>;
        fn decode(bytes: &[u8]) -> Option<Self>;
        fn plus(self, delta: Self) -> Self;
    }
}

/// What a [`Counter`] can hold: `i32` or `i64`.
pub trait Count: sealed::Number {}

macro_rules! counts {
    ($($number:ty),*) => {$(
        impl Count for $number {}

        impl sealed::Number for $number {
            fn encode(self) -> Vec<u8> {
                self.to_be_bytes().into()
            }

            fn decode(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self::from_be_bytes)
            }

            fn plus(self, delta: Self) -> Self {
                self.wrapping_add(delta)
            }
        }
    )*};
}

counts!(i32, i64);

pub(super) fn decode<N: Count>(path: &str, data: &[u8]) -> Result<N> {
    let refusal = || {
        let sizes = format!("the node holds {} bytes, and this counter takes {}", data.len(), size_of::<N>());
        Error::new(ErrorKind::InvalidData, Outcome::Refused).because(sizes).during("read counter", Some(path))
    };
    if data.is_empty() { Ok(N::default()) } else { N::decode(data).ok_or_else(refusal) }
}

/// A counter's value at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counted<N> {
    /// The value.
    pub value: N,
    /// The zxid that wrote it, or 0 while there is no node. Unlike the value, it is higher for each later write.
    pub token: i64,
}

/// A big-endian number in a persistent node. A missing or empty node counts as 0.
///
/// A change is applied at most once. If its reply is lost it fails with the [outcome](crate::Error::outcome)
/// `Unknown`; it may also be applied if its future is dropped. After any other error it was not applied.
#[derive(Clone, Debug)]
pub struct Counter<N> {
    zk: Client,
    path: String,
    number: PhantomData<N>,
}

impl<N: Count> Counter<N> {
    /// The counter at `path`. Its node is created by the first change.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        Self { zk: zk.clone(), path: path.into(), number: PhantomData }
    }

    /// Reads it from a server that has caught up with the leader.
    pub async fn get(&self) -> Result<Counted<N>> {
        Ok(self.change("read counter", |_| None).await?.0)
    }

    /// Gives it a first value. Returns false, and changes nothing, if its node exists.
    pub async fn initialize(&self, value: N) -> Result<bool> {
        Ok(self.change("change counter", move |present| (present.token == 0).then_some(value)).await?.1)
    }

    /// Replaces the value.
    pub async fn set(&self, value: N) -> Result<Counted<N>> {
        Ok(self.change("change counter", move |_| Some(value)).await?.0)
    }

    /// Adds `delta`, wrapping around at the ends, and returns the sum.
    pub async fn add(&self, delta: N) -> Result<Counted<N>> {
        Ok(self.change("change counter", move |present| Some(present.value.plus(delta))).await?.0)
    }

    /// Replaces the value if it is `expected`. Returns whether it did.
    pub async fn compare_and_set(&self, expected: N, value: N) -> Result<bool> {
        Ok(self
            .change("change counter", move |present| (present.value == expected).then_some(value))
            .await?
            .1)
    }

    /// The value now and whenever it is written.
    pub fn changes(&self) -> Changes<Observed<Counted<N>>> {
        let path = self.path.clone();
        observe(&self.zk, move |zk| {
            let path = path.clone();
            async move {
                let (node, watch) = data_watched(&zk, &path).await?;
                let (data, stat) = node.unwrap_or_default();
                let counted = decode(&path, &data).map(|value| Counted { value, token: stat.mzxid });
                Ok((counted.map_or_else(Observed::Failed, Observed::Current), vec![watch]))
            }
        })
    }

    /// Returns the value afterwards, and whether it was written.
    async fn change(
        &self,
        operation: &'static str,
        decide: impl Fn(Counted<N>) -> Option<N> + Send + Sync + 'static,
    ) -> Result<(Counted<N>, bool)> {
        let is_writing = Arc::new(AtomicBool::new(false));
        let (this, flag) = (self.clone(), is_writing.clone());
        let work = async move {
            let mut policy = Retry::forever(&this.zk).across_sessions();
            loop {
                if let Some(done) = this.attempt(&decide, &policy, &flag).await? {
                    return Ok(done);
                }
                flag.store(false, Ordering::Relaxed);
                policy.pause().await;
            }
        };
        with_handle_timeout(&self.zk, operation, &self.path, work).await.map_err(|error| match error.kind() {
            ErrorKind::TimedOut if !is_writing.load(Ordering::Relaxed) => {
                error.with_outcome(Outcome::NotSent)
            }
            _ => error,
        })
    }

    /// `None` means that nothing was changed, and that another attempt may succeed.
    async fn attempt(
        &self,
        decide: &impl Fn(Counted<N>) -> Option<N>,
        policy: &Retry,
        is_writing: &AtomicBool,
    ) -> Result<Option<(Counted<N>, bool)>> {
        let Self { zk, path, .. } = self;
        let (data, stat) = match read_latest(zk, || zk.get(path)).await {
            Ok((data, stat)) => (data, Some(stat)),
            Err(error) if error.kind() == ErrorKind::NoNode => Default::default(),
            Err(error) if policy.allows(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        let present = Counted { value: decode(path, &data)?, token: stat.map_or(0, |stat| stat.mzxid) };
        let Some(value) = decide(present) else { return Ok(Some((present, false))) };
        is_writing.store(true, Ordering::Relaxed);
        match self.write(value, stat).await {
            Ok(token) => Ok(Some((Counted { value, token }, true))),
            Err(error) => match error.kind() {
                ErrorKind::BadVersion | ErrorKind::NodeExists => Ok(None),
                ErrorKind::NoNode if stat.is_some() => Ok(None),
                _ if error.outcome() != Outcome::Unknown && policy.allows(&error) => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// Writes only if the node is still as `read`. Returns the zxid.
    async fn write(&self, value: N, read: Option<Stat>) -> Result<i64> {
        let Self { zk, path, .. } = self;
        let set = SetData::new(path, value.encode());
        match read.map(|stat| stat.version) {
            None => {
                let create = Create::new(path, value.encode()).with_stat();
                Ok(create_with_parents(zk, create, Parents::Container).await?.1.mzxid)
            }
            // Versions wrap, and as a condition -1 means "any". But only a node that was at -1 is at 0 afterwards.
            Some(-1) => {
                let results = zk.send(Multi::new().and(set).and(Check::new(path).version(0))).await?;
                Ok(if let Some(MultiResult::Set(stat)) = results.first() { stat.mzxid } else { 0 })
            }
            Some(version) => Ok(zk.send(set.version(version)).await?.mzxid),
        }
    }
}
