//! The ensemble, with the usual tick of 2 s, a relay between its members, and a proxy before each client port.

use std::net::SocketAddr;

use actix_zookeeper_testkit::{Authority, Ensemble, Identity, Proxy, Server, Tls};

use crate::protocol::Plan;

pub struct Stage {
    pub ensemble: Ensemble,
    pub plain: Vec<Proxy>,
    pub tls: Vec<Proxy>,
    identity: Identity,
    authority: Authority,
}

impl Stage {
    pub fn start() -> Self {
        let authority = Authority::new().unwrap();
        let ensemble = Ensemble::builder(3)
            .partitionable()
            .each(|server| server.config("tickTime=2000").config("initLimit=5").config("syncLimit=4"))
            .tls(Tls::new(&authority).unwrap())
            // Frequent snapshots keep a restart cheap, and a forced expiry that fails leaves no long session.
            .each(|server| server.config("snapCount=5000").config("maxSessionTimeout=10000"))
            // Interpreted TLS handshakes are so slow that a restarted server on a busy machine finishes none in time.
            .each(|server| server.jvm_option("-XX:CompileThresholdScaling=1"))
            .start()
            .unwrap();
        let proxies = |address: fn(&Server) -> SocketAddr| {
            ensemble.members().iter().map(|member| Proxy::start(address(member)).unwrap()).collect()
        };
        let (plain, tls) = (proxies(Server::address), proxies(Server::tls_address));
        Self { ensemble, plain, tls, identity: authority.client("chaos").unwrap(), authority }
    }

    pub fn plan(&self, seed: u64) -> Plan {
        let servers =
            |proxies: &[Proxy]| proxies.iter().map(Proxy::connect_string).collect::<Vec<_>>().join(",");
        Plan {
            seed,
            plain_servers: servers(&self.plain),
            tls_servers: servers(&self.tls),
            ca_file: self.authority.ca_file().into(),
            cert_file: self.identity.cert_file().into(),
            key_file: self.identity.key_file().into(),
        }
    }
}
