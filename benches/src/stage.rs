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
use crate::rows::{SMALL, WRITTEN};
use crate::stand_in;
use crate::worker::jobs::{Call, repeat};
use crate::worker::{Client, Runtime, Target};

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

pub struct Standalone {
    pub server: Server,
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
    plain: OnceCell<Standalone>,
    secure: OnceCell<Standalone>,
    cluster: OnceCell<Cluster>,
}

impl Stage {
    pub fn new(warm_up: Duration) -> Result<Self> {
        Ok(Self {
            runtime: Builder::new_current_thread().enable_all().build()?,
            warm_up,
            stand_in: stand_in::start()?,
            plain: OnceCell::new(),
            secure: OnceCell::new(),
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

    pub fn plain_server(&self) -> Result<&Standalone> {
        once(&self.plain, || {
            // The C client restores all its watches in one request, which the default limit would refuse.
            let server = tuned().property("jute.maxbuffer", 4 << 20).start()?;
            let endpoint = Endpoint::new(server.address());
            self.warmed(Standalone { server, endpoint, filled: RefCell::default(), _certificates: None })
        })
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
            self.runtime.block_on(fill(&endpoint, SMALL))?;
            Ok(Cluster { ensemble, endpoint })
        })
    }

    fn start_secure(&self) -> Result<Standalone> {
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
        self.warmed(Standalone {
            server,
            endpoint,
            filled: RefCell::default(),
            _certificates: Some(identity),
        })
    }

    fn holding(&self, standalone: &Standalone, nodes: Nodes<'static>) -> Result<Endpoint> {
        if !standalone.filled.borrow().contains(&nodes) {
            self.runtime.block_on(fill(&standalone.endpoint, nodes))?;
            standalone.filled.borrow_mut().push(nodes);
        }
        Ok(standalone.endpoint.clone())
    }

    /// Gives the server's compiler single reads, multi-reads and writes to work on.
    fn warmed(&self, standalone: Standalone) -> Result<Standalone> {
        self.holding(&standalone, SMALL)?;
        self.holding(&standalone, WRITTEN)?;
        self.runtime.block_on(async {
            let single = connect(&standalone.endpoint).await?;
            let (batched, runtime) = (ZookeeperClient::<32>(single.0.clone()), Runtime::CurrentThread);
            tokio::try_join!(
                repeat(Call::Get, single.clone(), runtime, SMALL, 64, self.warm_up),
                repeat(Call::Get, batched, runtime, SMALL, 512, self.warm_up),
                repeat(Call::Set, single.clone(), runtime, WRITTEN, 16, self.warm_up),
            )?;
            single.close().await
        })?;
        Ok(standalone)
    }
}

fn tuned() -> ServerBuilder {
    Server::builder().full_jit().heap_megabytes(1024)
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

async fn fill(endpoint: &Endpoint, nodes: Nodes<'_>) -> Result<()> {
    let client = connect(endpoint).await?;
    client.0.create(nodes.parent, &[], &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
    let owner = [Acl::new(Permission::ALL, AuthId::new("sasl", USER))];
    let acls = if nodes == PRIVATE { Acls::new(&owner) } else { Acls::anyone_all() };
    let options = CreateMode::Persistent.with_acls(acls);
    for paths in nodes.paths().chunks((200_000 / nodes.size).max(1)) {
        let mut writer = client.0.new_multi_writer();
        paths.iter().try_for_each(|path| writer.add_create(path, &value(path, nodes.size), &options))?;
        writer.commit().await?;
    }
    client.close().await
}
