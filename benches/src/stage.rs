//! The servers that contenders talk to. Each is started, filled and warmed when a row first needs it.

use std::cell::{OnceCell, RefCell};
use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use actix_zookeeper_testkit::{Authority, Ensemble, Identity, Server, ServerBuilder, Tls};
use anyhow::Result;
use tokio::runtime::Builder;
use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Permission};

use crate::clients::zookeeper_client::ZookeeperClient;
use crate::nodes::{Nodes, value};
use crate::rows::{FAMILIES, SMALL, WRITTEN};
use crate::worker::jobs::repeat;
use crate::worker::{CHILDREN, Call, Client, Runtime, Target};
use crate::{relay, stand_in};

/// Only [`USER`] may read it, so a client that skips authentication fails.
const PRIVATE: Nodes = Nodes { parent: "/private", count: 1, size: 100 };
const USER: &str = "bench";
const PASSWORD: &str = "secret";

/// The arguments of `connect`, and nodes whose first proves that a session works.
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
    filled: RefCell<Vec<Nodes<'static>>>,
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
    relay: OnceCell<SocketAddr>,
    roomy: OnceCell<Warm>,
    secure: OnceCell<Warm>,
    quorum: OnceCell<Warm<Ensemble>>,
    cluster: OnceCell<Cluster>,
}

impl Stage {
    pub fn new(warm_up: Duration) -> Result<Self> {
        Ok(Self {
            runtime: Builder::new_current_thread().enable_all().build()?,
            warm_up,
            stand_in: stand_in::start()?,
            plain: OnceCell::new(),
            relay: OnceCell::new(),
            roomy: OnceCell::new(),
            secure: OnceCell::new(),
            quorum: OnceCell::new(),
            cluster: OnceCell::new(),
        })
    }

    pub fn stand_in(&self) -> Endpoint {
        Endpoint { options: vec!["merge=off".into()], ..Endpoint::new(self.stand_in) }
    }

    /// The plaintext server, holding these nodes.
    pub fn plain(&self, nodes: Nodes<'static>) -> Result<Endpoint> {
        self.holding(self.plain_server()?, nodes)
    }

    pub fn plain_server(&self) -> Result<&Warm> {
        once(&self.plain, || {
            // The C client restores all its watches in one request, which the default limit would refuse.
            let server = tuned().property("jute.maxbuffer", 4 << 20).start()?;
            self.warmed(Endpoint::new(server.address()), server, None)
        })
    }

    /// The plaintext server behind the delaying relay.
    pub fn delayed(&self, nodes: Nodes<'static>) -> Result<Endpoint> {
        self.plain(nodes)?;
        once(&self.relay, || Ok(relay::start(self.plain_server()?.server.address())?)).map(Endpoint::new)
    }

    /// A server keeps several copies of its last 500 writes, which at 1 MB each needs a large heap.
    pub fn roomy(&self, nodes: Nodes<'static>) -> Result<Endpoint> {
        let start = || {
            let server = tuned().heap_megabytes(3072).start()?;
            self.warmed(Endpoint::new(server.address()), server, None)
        };
        self.holding(once(&self.roomy, start)?, nodes)
    }

    /// The same follower for every contender, in an ensemble whose members are never killed.
    pub fn follower(&self, nodes: Nodes<'static>) -> Result<Endpoint> {
        let start = || {
            let ensemble = Ensemble::builder(3).each(tune).start()?;
            let endpoint = Endpoint::new(ensemble.followers()?[0].address());
            self.warmed(endpoint, ensemble, None)
        };
        self.holding(once(&self.quorum, start)?, nodes)
    }

    /// The mutual TLS server, holding these nodes.
    pub fn tls(&self, nodes: Nodes<'static>) -> Result<Endpoint> {
        self.holding(once(&self.secure, || self.start_secure())?, nodes)
    }

    pub fn tls_and_sasl(&self) -> Result<Endpoint> {
        let mut endpoint = Endpoint { probe: PRIVATE, ..self.tls(PRIVATE)? };
        endpoint.options.extend([format!("user={USER}"), format!("password={PASSWORD}")]);
        Ok(endpoint)
    }

    pub fn ensemble(&self) -> Result<&Cluster> {
        once(&self.cluster, || {
            let ensemble = Ensemble::start(3)?;
            let endpoint = Endpoint::new(ensemble.connect_string());
            self.fill(&endpoint, SMALL)?;
            Ok(Cluster { ensemble, endpoint })
        })
    }

    pub fn fill(&self, endpoint: &Endpoint, nodes: Nodes) -> Result<()> {
        self.in_session(endpoint, async |zk| fill(zk, nodes).await)
    }

    /// Puts these nodes in the place of whatever their parent holds on the plaintext server.
    pub fn renew(&self, nodes: Nodes) -> Result<()> {
        self.in_session(&self.plain(SMALL)?, async |zk| {
            if zk.check_stat(nodes.parent).await?.is_some() {
                for names in zk.list_children(nodes.parent).await?.chunks(2000) {
                    let mut writer = zk.new_multi_writer();
                    names
                        .iter()
                        .try_for_each(|name| writer.add_delete(&format!("{}/{name}", nodes.parent), None))?;
                    writer.commit().await?;
                }
                zk.delete(nodes.parent, None).await?;
            }
            fill(zk, nodes).await
        })
    }

    /// A node's value on the plaintext server.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.in_session(&self.plain(SMALL)?, async |zk| Ok(zk.get_data(path).await?.0))
    }

    pub fn count_children(&self, path: &str) -> Result<usize> {
        self.in_session(&self.plain(SMALL)?, async |zk| Ok(zk.count_descendants_number(path).await?))
    }

    fn in_session<T>(
        &self,
        endpoint: &Endpoint,
        work: impl AsyncFnOnce(&zookeeper_client::Client) -> Result<T>,
    ) -> Result<T> {
        self.runtime.block_on(async {
            let client = connect(endpoint).await?;
            let result = work(&client.0).await;
            client.close().await.and(result)
        })
    }

    fn start_secure(&self) -> Result<Warm> {
        let authority = Authority::new()?;
        let server = tuned().tls(Tls::new(&authority)?).sasl_user(USER, PASSWORD).start()?;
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
        self.warmed(endpoint, server, Some(identity))
    }

    fn holding<S>(&self, warm: &Warm<S>, nodes: Nodes<'static>) -> Result<Endpoint> {
        if !warm.filled.borrow().contains(&nodes) {
            self.fill(&warm.endpoint, nodes)?;
            warm.filled.borrow_mut().push(nodes);
        }
        Ok(warm.endpoint.clone())
    }

    /// Gives the server's compiler single reads, multi-reads and writes to work on.
    fn warmed<S>(&self, endpoint: Endpoint, server: S, certificates: Option<Identity>) -> Result<Warm<S>> {
        let warm = Warm { server, endpoint, filled: RefCell::default(), _certificates: certificates };
        self.holding(&warm, SMALL)?;
        self.holding(&warm, WRITTEN)?;
        self.runtime.block_on(async {
            let single = connect(&warm.endpoint).await?;
            let (batched, runtime) = (ZookeeperClient::<32>(single.0.clone()), Runtime::CurrentThread);
            tokio::try_join!(
                repeat(Call::Get, single.clone(), runtime, SMALL, 64, self.warm_up),
                repeat(Call::Get, batched, runtime, SMALL, 512, self.warm_up),
                repeat(Call::Set, single.clone(), runtime, WRITTEN, 16, self.warm_up),
            )?;
            single.close().await
        })?;
        Ok(warm)
    }
}

fn tuned() -> ServerBuilder {
    tune(Server::builder())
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

async fn connect(endpoint: &Endpoint) -> Result<ZookeeperClient<1>> {
    let options: Vec<_> = endpoint.options.iter().map(String::as_str).collect();
    ZookeeperClient::connect(&Target { servers: &endpoint.servers, options: &options }).await
}

async fn fill(zk: &zookeeper_client::Client, nodes: Nodes<'_>) -> Result<()> {
    zk.create(nodes.parent, &[], &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
    let owner = [Acl::new(Permission::ALL, AuthId::new("sasl", USER))];
    let acls = if nodes == PRIVATE { Acls::new(&owner) } else { Acls::anyone_all() };
    let options = CreateMode::Persistent.with_acls(acls);
    let mut paths = nodes.paths();
    if nodes == FAMILIES {
        let children = |parent: String| Nodes { parent: &parent, count: CHILDREN, ..nodes }.paths();
        paths.extend(nodes.paths().into_iter().flat_map(children));
    }
    for paths in paths.chunks((200_000 / nodes.size.max(100)).max(1)) {
        let mut writer = zk.new_multi_writer();
        paths.iter().try_for_each(|path| writer.add_create(path, &value(path, nodes.size), &options))?;
        writer.commit().await?;
    }
    Ok(())
}
