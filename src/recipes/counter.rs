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
    retry::retry_across_sessions,
    task::with_handle_timeout,
};
use crate::{
    Client, Error, ErrorKind, Outcome, Reply, Result, Stat,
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
        Self { zk: zk.ordered(), path: path.into(), number: PhantomData }
    }

    /// Reads the value after every earlier write, even on a server that lags or has been deposed.
    pub async fn get(&self) -> Result<Counted<N>> {
        let this = self.clone();
        let read = async move { this.read(|| this.zk.quorum_sync()).await?.0 };
        with_handle_timeout(&self.zk, "read counter", &self.path, read).await
    }

    /// Gives it a first value. Returns false, and changes nothing, if its node exists.
    pub async fn initialize(&self, value: N) -> Result<bool> {
        Ok(self.change(move |present| (present.token == 0).then_some(value)).await?.1)
    }

    /// Replaces the value.
    pub async fn set(&self, value: N) -> Result<Counted<N>> {
        Ok(self.change(move |_| Some(value)).await?.0)
    }

    /// Adds `delta`, wrapping around at the ends, and returns the sum.
    pub async fn add(&self, delta: N) -> Result<Counted<N>> {
        Ok(self.change(move |present| Some(present.value.plus(delta))).await?.0)
    }

    /// Replaces the value if it is `expected`. Returns whether it did.
    pub async fn compare_and_set(&self, expected: N, value: N) -> Result<bool> {
        Ok(self.change(move |present| (present.value == expected).then_some(value)).await?.1)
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

    /// Writes what `decide` makes of the present value, if anything. Returns the value afterwards, and whether it was
    /// written.
    async fn change(
        &self,
        decide: impl Fn(Counted<N>) -> Option<N> + Send + Sync + 'static,
    ) -> Result<(Counted<N>, bool)> {
        let is_writing = Arc::new(AtomicBool::new(false));
        let (this, flag) = (self.clone(), is_writing.clone());
        let work = async move { this.read_and_write(decide, &flag).await };
        with_handle_timeout(&self.zk, "change counter", &self.path, work).await.map_err(|error| {
            if is_writing.load(Ordering::Relaxed) || error.outcome() != Outcome::Unknown {
                return error;
            }
            error.with_outcome(Outcome::NotSent)
        })
    }

    async fn read_and_write(
        &self,
        decide: impl Fn(Counted<N>) -> Option<N>,
        is_writing: &AtomicBool,
    ) -> Result<(Counted<N>, bool)> {
        let mut policy = Retry::forever(&self.zk).across_sessions();
        loop {
            // The write passes the quorum and checks the version, so the cheaper sync will do before it.
            let (mut present, mut stat) = self.read(|| self.zk.sync(&self.path)).await?;
            if present.as_ref().map_or(true, |present| decide(*present).is_none()) {
                (present, stat) = self.read(|| self.zk.quorum_sync()).await?;
            }
            let present = present?;
            let Some(value) = decide(present) else { return Ok((present, false)) };
            is_writing.store(true, Ordering::Relaxed);
            let error = match self.write(value, stat).await {
                Ok(token) => return Ok((Counted { value, token }, true)),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::BadVersion | ErrorKind::NodeExists => {}
                ErrorKind::NoNode if stat.is_some() => {}
                _ if error.outcome() != Outcome::Unknown && policy.allows(&error) => {}
                _ => return Err(error),
            }
            is_writing.store(false, Ordering::Relaxed);
            policy.pause().await;
        }
    }

    /// Reads the node behind `sync`. The inner error is that of a node which holds something else.
    async fn read(&self, sync: impl Fn() -> Reply<()>) -> Result<(Result<Counted<N>>, Option<Stat>)> {
        let Self { zk, path, .. } = self;
        let node = retry_across_sessions(zk, || async {
            let (synced, node) = (sync(), zk.get(path));
            synced.await?;
            node.await
        });
        match node.await {
            Ok((data, stat)) => {
                Ok((decode(path, &data).map(|value| Counted { value, token: stat.mzxid }), Some(stat)))
            }
            Err(error) if error.kind() == ErrorKind::NoNode => {
                Ok((Ok(Counted { value: N::default(), token: 0 }), None))
            }
            Err(error) => Err(error),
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
