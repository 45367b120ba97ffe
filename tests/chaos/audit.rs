//! Reads what the servers really hold, past the proxies, while the load stands still.

use std::collections::BTreeMap;

use actix_zookeeper::{
    Client, ErrorKind, Result, Stat,
    messages::{Delete, Multi},
    path,
    recipes::{Queue, ServiceInstance},
};
use actix_zookeeper_testkit::Ensemble;
use tokio::runtime::{Builder, Runtime};

use crate::{
    Verdict,
    checks::Violation,
    common::connect,
    history::History,
    protocol::{Instances, LEDGER, LOCKS, Nodes, QUEUE, REGISTER, SERVICE, SERVICES, SETTINGS, TREE},
};

const DELETES_AT_ONCE: usize = 500;

pub struct Truth {
    pub tree: Nodes,
    pub instances: Instances,
    pub settings: BTreeMap<String, u32>,
    /// The data of each job in the queue, dead or alive, and how many the queue itself counts.
    pub jobs: Vec<String>,
    pub queue_size: u32,
    /// Each with the session that owns it.
    pub lock_nodes: Vec<(String, i64)>,
}

pub struct Auditor {
    zk: Client,
    runtime: Runtime,
}

impl Auditor {
    pub fn start(ensemble: &Ensemble) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let zk = runtime.block_on(connect(&ensemble.connect_string()));
        let auditor = Self { zk, runtime };
        for path in [LEDGER, REGISTER, TREE] {
            let create = async || match auditor.zk.create(path, "").await {
                Err(error) if error.kind() == ErrorKind::NodeExists => Ok(()),
                created => created.map(drop),
            };
            crate::eventually(|| auditor.run(create())).unwrap();
        }
        auditor
    }

    pub fn read(&self) -> Verdict<Truth> {
        self.run(async {
            self.zk.sync("/").await?;
            let tree = self.subtree(TREE).await?.into_iter();
            let instances = self.subtree(&path::join(SERVICES, SERVICE)).await?.into_iter().skip(1);
            let (settings, queue) = (self.subtree(SETTINGS).await?, self.subtree(QUEUE).await?);
            let jobs = queue.iter().filter(|(path, ..)| path::name(path).starts_with("job-"));
            let jobs = jobs.map(|(_, data, _)| String::from_utf8_lossy(data).into_owned()).collect();
            let locks =
                self.subtree(LOCKS).await?.into_iter().chain(queue).filter(|(.., stat)| stat.is_ephemeral());
            Ok(Truth {
                tree: tree.map(|(path, data, stat)| (path, (data, stat.mzxid))).collect(),
                instances: instances
                    .map(|(_, data, _)| serde_json::from_slice::<ServiceInstance>(&data).unwrap())
                    .map(|instance| (instance.id, instance.port))
                    .collect(),
                settings: (settings.iter().skip(1))
                    .map(|(path, data, _)| (path::name(path).into(), serde_json::from_slice(data).unwrap()))
                    .collect(),
                jobs,
                queue_size: Queue::new(&self.zk, QUEUE).size().await?,
                lock_nodes: locks.map(|(path, _, stat)| (path, stat.ephemeral_owner)).collect(),
            })
        })
    }

    /// Moves the ledger into the history, so that the servers stay small. A write that lands late is found next time.
    pub fn collect_ledger(&self, history: &mut History) -> Verdict {
        self.run(async {
            self.zk.sync(LEDGER).await?;
            let names = self.zk.children(LEDGER).await?;
            names.iter().for_each(|name| history.found_in_ledger(name));
            for names in names.chunks(DELETES_AT_ONCE) {
                let deletes = names.iter().map(|name| Delete::new(path::join(LEDGER, name)));
                self.zk.send(deletes.fold(Multi::new(), Multi::and)).await?;
            }
            Ok(())
        })
    }

    /// One call at a time, so that it shares neither the caches' walk nor their merged reads.
    async fn subtree(&self, root: &str) -> Result<Vec<(String, Vec<u8>, Stat)>> {
        let (mut nodes, mut unread) = (Vec::new(), vec![root.to_owned()]);
        while let Some(node) = unread.pop() {
            let (data, stat) = match self.zk.get(&node).await {
                Err(error) if error.kind() == ErrorKind::NoNode => continue,
                read => read?,
            };
            if stat.num_children > 0 {
                unread.extend(self.zk.children(&node).await?.iter().map(|name| path::join(&node, name)));
            }
            nodes.push((node, data.to_vec(), stat));
        }
        Ok(nodes)
    }

    fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Verdict<T> {
        let unread = |error| vec![Violation::new("the servers can be audited", format!("{error}"))];
        self.runtime.block_on(work).map_err(unread)
    }
}
