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

const ROOT: &str = "/zookeeper/quota";
const LIMITS: &str = "zookeeper_limits";
const USAGE: &str = "zookeeper_stats";
/// In the order of the options `-n`, `-b`, `-N` and `-B`.
const KEYS: [&str; 4] = ["count", "bytes", "countHardLimit", "byteHardLimit"];
const NONE: i64 = -1;

/// The content of either node.
#[derive(Default)]
struct Figures(BTreeMap<String, i64>);

impl Figures {
    fn parse(data: &[u8]) -> Option<Self> {
        let pairs =
            str::from_utf8(data).ok()?.split([',', ';']).filter(|pair| !pair.is_empty()).map(|pair| {
                let (key, value) = pair.trim_end_matches('=').split_once('=')?;
                Some((key.to_owned(), value.parse().ok()?))
            });
        pairs.collect::<Option<_>>().map(Self)
    }

    fn get(&self, key: &str) -> i64 {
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
struct Quota {
    zk: Client,
    path: String,
    /// The parent of its two nodes.
    home: String,
}

impl Quota {
    async fn of(cx: &mut Context, path: String) -> Result<Self> {
        let zk = cx.client().await?.with_default_acl([Acl::open()]);
        if zk.root() != "/" {
            return Err(Exit::Usage.because(format!("quotas lie in {ROOT}; connect without a chroot")));
        }
        if path == "/" || path::strip_root(&path, "/zookeeper").is_some() {
            return Err(Exit::Usage.because(format!("{path:?} cannot have a quota")));
        }
        Ok(Self { zk, home: paths::below(ROOT, &path), path })
    }

    fn node(&self, name: &str) -> String {
        path::join(&self.home, name)
    }

    /// The figures in one of the two nodes, and its version.
    async fn read(&self, name: &str) -> Result<Option<(Figures, i32)>> {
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

    /// The server counts a node towards one quota only.
    async fn refuse_nesting(&self) -> Result {
        let (zk, ancestors) =
            (self.zk.batched(), std::iter::successors(path::parent(&self.path), |path| path::parent(path)));
        let above = ancestors.map(|ancestor| path::join(&paths::below(ROOT, ancestor), LIMITS));
        let above = above.map(|limits| zk.exists(&limits).map_ok(|stat| stat.map(|_| limits)));
        let mut others: Vec<_> = try_join_all(above).await?.into_iter().flatten().collect();
        if self.zk.exists(&self.home).await?.is_some() {
            let below: Vec<_> = tree::walk(&self.zk, &self.home).with_system_nodes().try_collect().await?;
            others.extend(below.into_iter().map(|node| node.path).filter(|node| path::name(node) == LIMITS));
        }
        let Some(other) = others.first().and_then(|limits| path::parent(limits)) else { return Ok(()) };
        let other = paths::relative(other, ROOT);
        Err(Exit::Refused.because(format!("{other:?} has a quota, and quotas cannot lie inside each other")))
    }

    async fn create(&self) -> Result {
        self.refuse_nesting().await?;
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
        let quota = Quota::of(cx, cx.target(&self.path)?).await?;
        // A quota that was just set through another server must count as one.
        quota.zk.quorum_sync().await?;
        stat_of(&quota.path, quota.zk.exists(&quota.path).await?)?;
        if self.hard_nodes.or(self.hard_bytes).is_some() {
            quota.require_hard_limits().await?;
        }
        if quota.read(LIMITS).await?.is_none() {
            quota.create().await?;
        }
        if quota.read(USAGE).await?.is_none() {
            // Creating it makes the server count what is there.
            quota.zk.create(quota.node(USAGE), "count=0,bytes=0").await.map_err(Failure::of_write)?;
        }
        quota
            .update(quota.existing(LIMITS).await?, [self.nodes, self.bytes, self.hard_nodes, self.hard_bytes])
            .await?;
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
        let quota = Quota::of(cx, cx.path(&self.path)?).await?;
        let ((limits, _), (used, _)) = (quota.existing(LIMITS).await?, quota.existing(USAGE).await?);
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
        let quota = Quota::of(cx, cx.target(&self.path)?).await?;
        let limits = quota.existing(LIMITS).await?;
        match [self.nodes, self.bytes, self.hard_nodes, self.hard_bytes] {
            [false, false, false, false] => quota.delete().await?,
            chosen => quota.update(limits, chosen.map(|is_chosen| is_chosen.then_some(NONE))).await?,
        }
        cx.report_change(
            &quota.zk,
            &format!("removed limits of {}", quota.path),
            json!({ "path": quota.path }),
        )
    }
}
