//! Quotas. The server reads them from two nodes under `/zookeeper/quota`, which clients write.

use std::{collections::BTreeMap, fmt};

use actix_zookeeper::{
    Acl, Client, ErrorKind,
    messages::{Create, Delete, Multi, SetData, WhoAmI},
    path,
    tree::{self, Parents, create_with_parents},
};
use futures_util::{TryFutureExt, TryStreamExt, future::try_join_all};
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::{Exit, Failure, Result, stat_of},
    paths,
};

pub const ROOT: &str = "/zookeeper/quota";
pub const LIMITS: &str = "zookeeper_limits";
pub const USAGE: &str = "zookeeper_stats";
/// In the order of the options `-n`, `-b`, `-N` and `-B`.
pub const KEYS: [&str; 4] = ["count", "bytes", "countHardLimit", "byteHardLimit"];
pub const NONE: i64 = -1;

/// The content of either node.
#[derive(Default)]
pub struct Figures(BTreeMap<String, i64>);

impl Figures {
    fn parse(data: &[u8]) -> Option<Self> {
        let pairs =
            str::from_utf8(data).ok()?.split([',', ';']).filter(|pair| !pair.is_empty()).map(|pair| {
                let (key, value) = pair.trim_end_matches('=').split_once('=')?;
                Some((key.to_owned(), value.parse().ok()?))
            });
        pairs.collect::<Option<_>>().map(Self)
    }

    pub fn get(&self, key: &str) -> i64 {
        self.0.get(key).copied().unwrap_or(NONE)
    }

    fn json(&self, names: &[&str]) -> Value {
        let figure = |key| Some(self.get(key)).filter(|figure| *figure != NONE);
        names.iter().zip(KEYS).map(|(name, key)| (*name, figure(key))).collect()
    }
}

/// Servers before 3.7 read two figures split by a comma, and stop at the extra `=`.
impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "count={},bytes={}", self.get("count"), self.get("bytes"))?;
        let mut newer = self.0.iter().filter(|(key, _)| !KEYS[..2].contains(&key.as_str())).peekable();
        if newer.peek().is_some() {
            f.write_str("=")?;
        }
        newer.try_for_each(|(key, value)| write!(f, ";{key}={value}"))
    }
}

/// The quota of one node, whether it is set or not.
pub struct Quota {
    zk: Client,
    path: String,
    /// The parent of its two nodes.
    home: String,
}

impl Quota {
    pub fn new(zk: &Client, path: String) -> Self {
        Self { zk: zk.with_default_acl([Acl::open()]), home: format!("{ROOT}{path}"), path }
    }

    /// Refuses a quota that the server would not see.
    fn of(zk: &Client, path: String) -> Result<Self> {
        if zk.root() != "/" {
            return Err(Exit::Usage.because(format!("quotas lie in {ROOT}; connect without a chroot")));
        }
        if path == "/" || path::strip_root(&path, "/zookeeper").is_some() {
            return Err(Exit::Usage.because(format!("{path:?} cannot have a quota")));
        }
        Ok(Self::new(zk, path))
    }

    /// A quota that was just set through another server must count as one, so this waits for every earlier write.
    pub async fn for_setting(zk: &Client, path: String) -> Result<Self> {
        let quota = Self::of(zk, path)?;
        zk.quorum_sync().await?;
        Ok(quota)
    }

    fn node(&self, name: &str) -> String {
        path::join(&self.home, name)
    }

    /// The figures in one of the two nodes, and its version.
    pub async fn read(&self, name: &str) -> Result<Option<(Figures, i32)>> {
        let (data, stat) = match self.zk.get(self.node(name)).await {
            Err(error) if error.kind() == ErrorKind::NoNode => return Ok(None),
            reply => reply?,
        };
        let garbled =
            || Exit::Refused.because(format!("{:?} does not hold a quota's figures", self.node(name)));
        Ok(Some((Figures::parse(&data).ok_or_else(garbled)?, stat.version)))
    }

    async fn existing(&self, name: &str) -> Result<(Figures, i32)> {
        self.read(name).await?.ok_or_else(|| Exit::Refused.because(format!("{:?} has no quota", self.path)))
    }

    /// The limits, and how much is used.
    pub async fn figures(&self) -> Result<(Figures, Figures)> {
        Ok((self.existing(LIMITS).await?.0, self.existing(USAGE).await?.0))
    }

    /// Changes the limits that are given, in the order of [`KEYS`], and creates the quota if there is none.
    pub async fn set(&self, changes: [Option<i64>; 4]) -> Result {
        if changes[2..].iter().flatten().any(|limit| *limit != NONE) {
            self.require_hard_limits().await?;
        }
        if self.read(LIMITS).await?.is_none() {
            self.create().await?;
        }
        if self.read(USAGE).await?.is_none() {
            // Creating it makes the server count what is there.
            self.zk.create(self.node(USAGE), "count=0,bytes=0").await.map_err(Failure::of_write)?;
        }
        self.update(self.existing(LIMITS).await?, changes).await
    }

    /// Removes the chosen ones of `limits`, or the whole quota if none is chosen.
    pub async fn remove(&self, limits: (Figures, i32), chosen: [bool; 4]) -> Result {
        match chosen {
            [false, false, false, false] => self.delete().await,
            _ => self.update(limits, chosen.map(|is_chosen| is_chosen.then_some(NONE))).await,
        }
    }

    async fn update(&self, (mut limits, version): (Figures, i32), changes: [Option<i64>; 4]) -> Result {
        limits.0.extend(KEYS.iter().zip(changes).filter_map(|(key, limit)| Some((key.to_string(), limit?))));
        self.zk
            .send(SetData::new(self.node(LIMITS), limits.to_string()).version(version))
            .await
            .map_err(Failure::of_write)?;
        Ok(())
    }

    /// An older server would store a hard limit and ignore it. `WhoAmI` came with the same release.
    async fn require_hard_limits(&self) -> Result {
        match self.zk.send(WhoAmI).await {
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported { .. }) => {
                Err(Exit::Refused.because(error.kind()).at("a hard limit").and("-n and -b set soft ones"))
            }
            answer => Ok(answer.map(drop)?),
        }
    }

    /// A node above or below this one that has a quota. The server counts a node towards one quota only.
    pub async fn nested_with(&self) -> Result<Option<String>> {
        let (zk, ancestors) =
            (self.zk.batched(), std::iter::successors(path::parent(&self.path), |path| path::parent(path)));
        let above = ancestors.map(|ancestor| path::join(&paths::below(ROOT, ancestor), LIMITS));
        let above = above.map(|limits| zk.exists(&limits).map_ok(|stat| stat.map(|_| limits)));
        let mut others: Vec<_> = try_join_all(above).await?.into_iter().flatten().collect();
        if self.zk.exists(&self.home).await?.is_some() {
            let below: Vec<_> = tree::walk(&self.zk, &self.home).with_system_nodes().try_collect().await?;
            others.extend(below.into_iter().map(|node| node.path).filter(|node| path::name(node) == LIMITS));
        }
        let home = others.first().and_then(|limits| path::parent(limits));
        Ok(home.map(|home| paths::relative(home, ROOT).to_owned()))
    }

    async fn create(&self) -> Result {
        if let Some(other) = self.nested_with().await? {
            let message = format!("{other:?} has a quota, and quotas cannot lie inside each other");
            return Err(Exit::Refused.because(message));
        }
        let limits = Create::new(self.node(LIMITS), Figures::default().to_string());
        create_with_parents(&self.zk, limits, Parents::Persistent).await.map_err(Failure::of_write)?;
        Ok(())
    }

    async fn delete(&self) -> Result {
        let mut nodes = Vec::new();
        for name in [LIMITS, USAGE] {
            nodes.extend(self.zk.exists(self.node(name)).await?.map(|_| Delete::new(self.node(name))));
        }
        self.zk.send(Multi::from_iter(nodes)).await.map_err(Failure::of_write)?;
        let branch = std::iter::successors(Some(self.home.as_str()), |path| path::parent(path));
        for node in branch.take_while(|node| *node != ROOT) {
            match self.zk.delete(node).await {
                Err(error) if error.kind() == ErrorKind::NotEmpty => break,
                deleted => deleted.map_err(Failure::of_write)?,
            }
        }
        Ok(())
    }
}

/// Limit the nodes or bytes in a subtree
#[derive(clap::Args)]
#[command(
    after_help = "A server only logs a soft limit, and enforces a hard one if it has enforceQuota=true."
)]
#[command(group = clap::ArgGroup::new("limit").required(true).multiple(true))]
pub struct SetQuota {
    /// Soft limit on nodes
    #[arg(short = 'n', long, value_name = "N", group = "limit", value_parser = clap::value_parser!(i64).range(0..))]
    nodes: Option<i64>,
    /// Soft limit on bytes
    #[arg(short = 'b', long, value_name = "N", group = "limit", value_parser = clap::value_parser!(i64).range(0..))]
    bytes: Option<i64>,
    /// Hard limit on nodes
    #[arg(short = 'N', long, value_name = "N", group = "limit", value_parser = clap::value_parser!(i64).range(0..))]
    hard_nodes: Option<i64>,
    /// Hard limit on bytes
    #[arg(short = 'B', long, value_name = "N", group = "limit", value_parser = clap::value_parser!(i64).range(0..))]
    hard_bytes: Option<i64>,
    path: String,
}

impl SetQuota {
    pub async fn run(self, cx: &mut Context) -> Result {
        let path = cx.target(&self.path)?;
        let quota = Quota::for_setting(&cx.client().await?, path).await?;
        stat_of(&quota.path, quota.zk.exists(&quota.path).await?)?;
        quota.set([self.nodes, self.bytes, self.hard_nodes, self.hard_bytes]).await?;
        cx.report_change(
            &quota.zk,
            &format!("set the quota of {}", quota.path),
            json!({ "path": quota.path }),
        )
    }
}

/// Print a subtree's quota, and how much of it is used
#[derive(clap::Args)]
pub struct ListQuota {
    path: String,
}

impl ListQuota {
    pub async fn run(self, cx: &mut Context) -> Result {
        let path = cx.path(&self.path)?;
        let quota = Quota::of(&cx.client().await?, path)?;
        let (limits, used) = quota.figures().await?;
        let object = json!({
            "path": quota.path,
            "limits": limits.json(&["nodes", "bytes", "hard_nodes", "hard_bytes"]),
            "used": used.json(&["nodes", "bytes"]),
        });
        let limit = |key| {
            Some(limits.get(key))
                .filter(|limit| *limit != NONE)
                .map_or("none".into(), |limit| limit.to_string())
        };
        let line = |noun, soft, hard| {
            format!("{noun}: {} used, soft limit {}, hard limit {}", used.get(soft), limit(soft), limit(hard))
        };
        cx.out.show(|| object, [line("nodes", KEYS[0], KEYS[2]), line("bytes", KEYS[1], KEYS[3])])
    }
}

/// Remove a subtree's quota, or some of its limits
#[derive(clap::Args)]
pub struct DelQuota {
    /// Only the soft limit on nodes
    #[arg(short = 'n', long)]
    nodes: bool,
    /// Only the soft limit on bytes
    #[arg(short = 'b', long)]
    bytes: bool,
    /// Only the hard limit on nodes
    #[arg(short = 'N', long)]
    hard_nodes: bool,
    /// Only the hard limit on bytes
    #[arg(short = 'B', long)]
    hard_bytes: bool,
    path: String,
}

impl DelQuota {
    pub async fn run(self, cx: &mut Context) -> Result {
        let path = cx.target(&self.path)?;
        let quota = Quota::of(&cx.client().await?, path)?;
        let chosen = [self.nodes, self.bytes, self.hard_nodes, self.hard_bytes];
        quota.remove(quota.existing(LIMITS).await?, chosen).await?;
        cx.report_change(
            &quota.zk,
            &format!("removed limits of {}", quota.path),
            json!({ "path": quota.path }),
        )
    }
}
