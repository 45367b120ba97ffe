//! The servers that contenders talk to. Each is started, filled and warmed when a row first needs it.

use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::{Entry, HashMap};
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use actix_zookeeper_testkit::{Authority, Ensemble, Identity, Server, ServerBuilder, Tls};
use anyhow::{Context, Result};
use tokio::runtime::Builder;
use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Permission};

use crate::clients::ours::Handle;
use crate::clients::zookeeper_client::ZookeeperClient;
use crate::nodes::{FAMILIES, Nodes, SMALL, WRITTEN, value};
use crate::worker::jobs::repeat;
use crate::worker::{CHILDREN, Call, Client, Runtime, Target};
use crate::{relay, stand_in, tool};

/// Only [`USER`] may read it, so a client that skips authentication fails.
const PRIVATE: Nodes = Nodes { parent: "/private", count: 1, size: 100 };
const USER: &str = "bench";
const PASSWORD: &str = "secret";

#[derive(Clone, Copy, PartialEq)]
pub enum Site {
    /// A standalone server that does not wait for the disk.
    Plain,
    /// The same with mutual TLS.
    Tls,
    /// One follower in an ensemble of three whose members sync to disk.
    Ensemble,
    /// A server that answers at once, with merging off.
    StandIn,
}

/// The arguments of `connect` without a delay, and nodes whose first proves that a session works.
#[derive(Clone)]
pub struct Endpoint {
    pub servers: String,
    pub options: Vec<String>,
    pub probe: Nodes<'static>,
}

impl Endpoint {
    pub fn new(servers: impl ToString) -> Self {
        Self { servers: servers.to_string(), options: Vec::new(), probe: SMALL }
    }
}

/// A server or an ensemble that is warmed up.
pub struct Warm<S = Server> {
    pub server: S,
    endpoint: Endpoint,
    /// How many children each parent has been given.
    counts: RefCell<HashMap<&'static str, usize>>,
    _certificates: Option<Identity>,
}

pub struct Cluster {
    pub ensemble: Ensemble,
    pub endpoint: Endpoint,
}

pub struct Stage {
    runtime: tokio::runtime::Runtime,
    warm_up: Duration,
    stand_in: SocketAddr,
    plain: OnceCell<Warm>,
    secure: OnceCell<Warm>,
    quorum: OnceCell<Warm<Ensemble>>,
    cluster: OnceCell<Cluster>,
    relays: RefCell<HashMap<(SocketAddr, Duration), SocketAddr>>,
    zkctl: OnceCell<PathBuf>,
}

impl Stage {
    pub fn new(warm_up: Duration, zkctl: Option<PathBuf>) -> Result<Self> {
        Ok(Self {
            runtime: Builder::new_current_thread().enable_all().build()?,
            warm_up,
            stand_in: stand_in::start()?,
            plain: OnceCell::new(),
            secure: OnceCell::new(),
            quorum: OnceCell::new(),
            cluster: OnceCell::new(),
            relays: RefCell::default(),
            zkctl: zkctl.map(OnceCell::from).unwrap_or_default(),
        })
    }

    /// The site, once it has these nodes.
    pub fn holding(&self, site: Site, nodes: Nodes<'static>) -> Result<Endpoint> {
        match site {
            Site::Plain => self.filled(self.plain_server()?, nodes),
            Site::Tls => self.filled(once(&self.secure, || self.start_secure())?, nodes),
            Site::Ensemble => self.filled(once(&self.quorum, || self.start_quorum())?, nodes),
            Site::StandIn => {
                Ok(Endpoint { options: vec!["merge=off".into()], ..Endpoint::new(self.stand_in) })
            }
        }
    }

    pub fn plain_server(&self) -> Result<&Warm> {
        once(&self.plain, || {
            // The C client restores all its watches in one request, which the default limit would refuse.
            // The heap is for a million nodes, and for the server's copies of its last 500 writes of 1 MB.
            let server =
                tune(Server::builder()).property("jute.maxbuffer", 4 << 20).heap_megabytes(3072).start()?;
            self.warmed(Endpoint::new(server.address()), server, None, self.warm_up)
        })
    }

    pub fn tls_and_sasl(&self) -> Result<Endpoint> {
        let mut endpoint = Endpoint { probe: PRIVATE, ..self.holding(Site::Tls, PRIVATE)? };
        endpoint.options.extend([format!("user={USER}"), format!("password={PASSWORD}")]);
        Ok(endpoint)
    }

    /// An ensemble whose members may be killed. It is not warmed up.
    pub fn expendable(&self) -> Result<&Cluster> {
        once(&self.cluster, || {
            let ensemble = Ensemble::start(3)?;
            let endpoint = Endpoint::new(ensemble.connect_string());
            self.renew(&endpoint, SMALL)?;
            Ok(Cluster { ensemble, endpoint })
        })
    }

    /// Where `server` is that much further away.
    pub fn delayed(&self, server: SocketAddr, delay: Duration) -> Result<SocketAddr> {
        Ok(match self.relays.borrow_mut().entry((server, delay)) {
            _ if delay.is_zero() => server,
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => *entry.insert(relay::start(server, delay)?),
        })
    }

    pub fn zkctl(&self) -> Result<&Path> {
        Ok(once(&self.zkctl, tool::build_zkctl)?)
    }

    /// Puts these nodes in the place of whatever their parent holds.
    pub fn renew(&self, endpoint: &Endpoint, nodes: Nodes) -> Result<()> {
        self.in_session(endpoint, async |zk| {
            if zk.check_stat(nodes.parent).await?.is_none() {
                zk.create(nodes.parent, &[], &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
            }
            for names in zk.list_children(nodes.parent).await?.chunks(2000) {
                let mut writer = zk.new_multi_writer();
                names
                    .iter()
                    .try_for_each(|name| writer.add_delete(&format!("{}/{name}", nodes.parent), None))?;
                writer.commit().await?;
            }
            create(zk, nodes, 0).await
        })
    }

    /// Creates all but the first `present` of these nodes.
    pub fn extend(&self, endpoint: &Endpoint, nodes: Nodes, present: usize) -> Result<()> {
        self.in_session(endpoint, async |zk| create(zk, nodes, present).await)
    }

    /// Creates nodes with these paths and values on the plaintext server.
    pub fn create_all(&self, nodes: &[(String, &[u8])]) -> Result<()> {
        let options = CreateMode::Persistent.with_acls(Acls::anyone_all());
        self.in_session(&self.holding(Site::Plain, SMALL)?, async |zk| {
            for nodes in nodes.chunks(2000) {
                let mut writer = zk.new_multi_writer();
                nodes.iter().try_for_each(|(path, value)| writer.add_create(path, value, &options))?;
                writer.commit().await?;
            }
            Ok(())
        })
    }

    /// A node's value on the plaintext server.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.in_session(&self.holding(Site::Plain, SMALL)?, async |zk| Ok(zk.get_data(path).await?.0))
    }

    pub fn count_children(&self, endpoint: &Endpoint, path: &str) -> Result<usize> {
        self.in_session(endpoint, async |zk| {
            Ok(zk.check_stat(path).await?.context("no node")?.num_children.try_into()?)
        })
    }

    fn in_session<T>(
        &self,
        endpoint: &Endpoint,
        work: impl AsyncFnOnce(&zookeeper_client::Client) -> Result<T>,
    ) -> Result<T> {
        self.runtime.block_on(async {
            let client: ZookeeperClient<1> = connect(endpoint).await?;
            let result = work(&client.0).await;
            client.close().await.and(result)
        })
    }

    fn start_quorum(&self) -> Result<Warm<Ensemble>> {
        let syncing = |server| {
            tune(server).property("zookeeper.forceSync", "yes").property("zookeeper.preAllocSize", 65_536)
        };
        let ensemble = Ensemble::builder(3).each(syncing).start()?;
        let endpoint = Endpoint::new(ensemble.followers()?[0].address());
        // Three compilers share the machine.
        self.warmed(endpoint, ensemble, None, self.warm_up * 3)
    }

    fn start_secure(&self) -> Result<Warm> {
        let authority = Authority::new()?;
        let server = tune(Server::builder()).tls(Tls::new(&authority)?).sasl_user(USER, PASSWORD).start()?;
        let identity = authority.client(USER)?;
        // Java wants the key and the certificate in one file.
        let both = server.directory().join("client.pem");
        fs::write(&both, [identity.key_pem(), identity.cert_pem()].concat())?;
        let files = [
            ("ca", authority.ca_file()),
            ("cert", identity.cert_file()),
            ("key", identity.key_file()),
            ("identity", &both),
        ];
        let options = files.map(|(key, file)| format!("{key}={}", file.display())).into();
        let endpoint = Endpoint { options, ..Endpoint::new(server.tls_address()) };
        self.warmed(endpoint, server, Some(identity), self.warm_up)
    }

    fn filled<S>(&self, warm: &Warm<S>, nodes: Nodes<'static>) -> Result<Endpoint> {
        let mut counts = warm.counts.borrow_mut();
        match counts.get(nodes.parent) {
            None => self.renew(&warm.endpoint, nodes)?,
            Some(&present) if present < nodes.count => self.extend(&warm.endpoint, nodes, present)?,
            Some(_) => return Ok(warm.endpoint.clone()),
        }
        counts.insert(nodes.parent, nodes.count);
        Ok(warm.endpoint.clone())
    }

    /// Gives the server's compiler reads and writes to work on, both alone and many to a request.
    fn warmed<S>(
        &self,
        endpoint: Endpoint,
        server: S,
        certificates: Option<Identity>,
        time: Duration,
    ) -> Result<Warm<S>> {
        let warm = Warm { server, endpoint, counts: RefCell::default(), _certificates: certificates };
        self.filled(&warm, SMALL)?;
        self.filled(&warm, WRITTEN)?;
        let mut batching = warm.endpoint.clone();
        batching.options.push("batched=on".into());
        self.runtime.block_on(async {
            let single: ZookeeperClient<1> = connect(&warm.endpoint).await?;
            let (batched, runtime): (Handle, _) = (connect(&batching).await?, Runtime::CurrentThread);
            tokio::try_join!(
                repeat(Call::Mix50, single.clone(), runtime, SMALL, 64, time),
                repeat(Call::Mix90, batched.clone(), runtime, SMALL, 512, time),
            )?;
            single.close().await.and(batched.close().await)
        })?;
        Ok(warm)
    }
}

fn tune(server: ServerBuilder) -> ServerBuilder {
    server.full_jit().heap_megabytes(1024)
}

fn once<T>(cell: &OnceCell<T>, start: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(started) => Ok(started),
        None => start().map(|started| cell.get_or_init(|| started)),
    }
}

async fn connect<C: Client>(endpoint: &Endpoint) -> Result<C> {
    let options: Vec<_> = endpoint.options.iter().map(String::as_str).collect();
    C::connect(&Target { servers: &endpoint.servers, options: &options }).await
}

async fn create(zk: &zookeeper_client::Client, nodes: Nodes<'_>, present: usize) -> Result<()> {
    let owner = [Acl::new(Permission::ALL, AuthId::new("sasl", USER))];
    let acls = if nodes == PRIVATE { Acls::new(&owner) } else { Acls::anyone_all() };
    let options = CreateMode::Persistent.with_acls(acls);
    let mut paths = nodes.paths().split_off(present);
    if nodes == FAMILIES {
        let children = |parent: String| Nodes { parent: &parent, count: CHILDREN, ..nodes }.paths();
        paths.extend(nodes.paths().into_iter().flat_map(children));
    }
    for paths in paths.chunks((200_000 / nodes.size.max(100)).max(1)) {
        // The server would keep one more copy of a large value that came in a multi.
        if let [path] = paths {
            zk.create(path, &value(path, nodes.size), &options).await?;
            continue;
        }
        let mut writer = zk.new_multi_writer();
        paths.iter().try_for_each(|path| writer.add_create(path, &value(path, nodes.size), &options))?;
        writer.commit().await?;
    }
    Ok(())
}
