use std::net::SocketAddr;
use std::time::Duration;

use crate::peer_links::PeerLinks;
use crate::port::retry_if_taken;
use crate::wait::{poll, probe_timeout};
use crate::{Error, Mode, Port, Result, Server, ServerBuilder, Tls};

/// With ticks of 200 ms, a silent member is given up after 5 s: long enough for a busy machine.
const CONFIG: &[&str] = &["initLimit=100", "syncLimit=25", "reconfigEnabled=true", "standaloneEnabled=false"];

/// Several real servers that replicate each other. [`Server::SUPER_USER`] may reconfigure them.
///
/// Each member is a [`Server`], and is stopped, killed, paused and restarted as one.
///
/// ```
/// # use actix_zookeeper_testkit::Ensemble;
/// let ensemble = Ensemble::start(3)?;
/// let old_leader = ensemble.leader()?;
/// old_leader.kill();
/// assert_ne!(ensemble.leader()?.address(), old_leader.address());
/// old_leader.restart()?;
/// ensemble.wait_for_quorum()?;
/// # Ok::<(), actix_zookeeper_testkit::Error>(())
/// ```
#[derive(Debug)]
pub struct Ensemble {
    members: Vec<Server>,
    config_lines: Vec<String>,
    peer_links: Option<PeerLinks>,
    _peer_ports: Vec<Port>,
}

/// The settings of an [`Ensemble`].
#[derive(Clone, Debug)]
#[must_use]
pub struct EnsembleBuilder {
    size: usize,
    member: ServerBuilder,
    is_partitionable: bool,
}

impl EnsembleBuilder {
    /// Changes the settings of every member: `.each(|server| server.config("syncLimit=5"))`.
    pub fn each(self, change: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        Self { member: change(self.member), ..self }
    }

    /// Gives every member a TLS port for clients.
    pub fn tls(self, tls: Tls) -> Self {
        self.each(|server| server.tls(tls))
    }

    /// Lets a member without a quorum serve reads.
    ///
    /// ZooKeeper needs local sessions for that, so a session without ephemeral nodes cannot move to
    /// another member. Test failover on an ensemble without this.
    pub fn read_only_mode(self) -> Self {
        self.each(|server| {
            server
                .property("readonlymode.enabled", true)
                .config("localSessionsEnabled=true")
                .config("localSessionsUpgradingEnabled=true")
        })
    }

    /// Puts a relay between each follower and its leader, for [`Ensemble::block`].
    ///
    /// Each member then knows the others by other addresses, so the ensemble cannot be reconfigured.
    pub fn partitionable(self) -> Self {
        Self { is_partitionable: true, ..self.each(|server| server.config("reconfigEnabled=false")) }
    }

    /// Starts every member, and waits until all of them serve.
    pub fn start(&self) -> Result<Ensemble> {
        if self.size == 0 {
            return Err(Error::Invalid("an ensemble needs at least one member".into()));
        }
        retry_if_taken(|| {
            let ensemble = self.prepare()?;
            ensemble.members.iter().try_for_each(Server::launch)?;
            ensemble.members.iter().try_for_each(Server::wait_until_up)?;
            ensemble.wait_for_quorum()?;
            // One that exited is not waited for above, and must be reported.
            ensemble.members.iter().try_for_each(Server::wait_until_up)?;
            Ok(ensemble)
        })
    }

    fn prepare(&self) -> Result<Ensemble> {
        let (mut client_ports, mut peer_ports, mut config_lines) = (Vec::new(), Vec::new(), Vec::new());
        for id in 1..=self.size {
            let (client, quorum, election) = (Port::reserve()?, Port::reserve()?, Port::reserve()?);
            let peer = format!("{}:{}", quorum.address(), election.address().port());
            config_lines.push(format!("server.{id}={peer}:participant;{}", client.address()));
            client_ports.push(client);
            peer_ports.extend([quorum, election]);
        }
        let mut peer_links = self.is_partitionable.then(PeerLinks::default);
        let mut members = Vec::new();
        for (id, port) in (1..).zip(client_ports) {
            let mut lines = config_lines.clone();
            if let Some(links) = &mut peer_links {
                let quorum_ports = peer_ports.iter().step_by(2).map(Port::address);
                for (other, quorum) in (1..).zip(quorum_ports).filter(|(other, _)| *other != id) {
                    let relay = links.relay((id, other), quorum)?;
                    lines[other - 1] = lines[other - 1].replace(&quorum.to_string(), &relay.to_string());
                }
            }
            members.push(self.member.prepare(port, Some(id), &lines)?);
        }
        Ok(Ensemble { members, config_lines, peer_links, _peer_ports: peer_ports })
    }
}

impl Ensemble {
    /// Starts `size` members with default settings, and waits until all of them serve.
    pub fn start(size: usize) -> Result<Self> {
        Self::builder(size).start()
    }

    /// Settings for an ensemble of `size` members. Needs ZooKeeper 3.5.
    pub fn builder(size: usize) -> EnsembleBuilder {
        let member = CONFIG.iter().fold(Server::builder().super_user(), |server, line| server.config(*line));
        EnsembleBuilder { size, member, is_partitionable: false }
    }

    /// Every member, up or down, in the order of their ids.
    pub fn members(&self) -> &[Server] {
        &self.members
    }

    /// The member that has this plaintext client address.
    pub fn member_at(&self, address: SocketAddr) -> Option<&Server> {
        self.members.iter().find(|member| member.address() == address)
    }

    /// The `server.N=...` line that each member started with, as `reconfig` takes it.
    pub fn config_lines(&self) -> &[String] {
        &self.config_lines
    }

    /// The plaintext addresses of all members, as clients take them.
    pub fn connect_string(&self) -> String {
        self.members.iter().map(Server::connect_string).collect::<Vec<_>>().join(",")
    }

    /// The TLS addresses of all members, as clients take them.
    ///
    /// # Panics
    ///
    /// If the ensemble was built without [`EnsembleBuilder::tls`].
    pub fn tls_connect_string(&self) -> String {
        self.members.iter().map(Server::tls_connect_string).collect::<Vec<_>>().join(",")
    }

    /// Holds up all that `from` sends to `to` as its leader or its follower, until [`unblock`](Self::unblock).
    ///
    /// The other direction stays open, and so do the links for elections.
    ///
    /// # Panics
    ///
    /// If the ensemble was built without [`EnsembleBuilder::partitionable`], or a server is not a member.
    pub fn block(&self, from: &Server, to: &Server) {
        let id = |server: &Server| server.member_id().expect("this server is no member of an ensemble");
        self.peer_links.as_ref().expect("this ensemble is not partitionable").block((id(from), id(to)));
    }

    /// Ends every [`block`](Self::block). What was held up is delivered.
    pub fn unblock(&self) {
        self.peer_links.iter().for_each(PeerLinks::unblock_all);
    }

    /// Waits until one member leads, and every other that is neither down nor paused follows.
    pub fn wait_for_quorum(&self) -> Result<()> {
        self.leader().map(drop)
    }

    /// [Waits for a quorum](Self::wait_for_quorum), and returns its leader.
    pub fn leader(&self) -> Result<&Server> {
        let timeout = probe_timeout();
        poll("a quorum", || Ok(self.settled_leader(timeout()))).map_err(|timeout| Error::Process {
            problem: timeout.to_string(),
            log: self
                .members
                .iter()
                .map(|member| format!("--- {}\n{}", member.name(), member.log()))
                .collect(),
        })
    }

    /// [Waits for a quorum](Self::wait_for_quorum), and returns the running members that do not lead it.
    pub fn followers(&self) -> Result<Vec<&Server>> {
        let leader = self.leader()?.address();
        Ok(self.running().filter(|member| member.address() != leader).collect())
    }

    fn running(&self) -> impl Iterator<Item = &Server> {
        self.members.iter().filter(|member| member.is_running())
    }

    fn settled_leader(&self, timeout: Duration) -> Option<&Server> {
        let mut leader = None;
        for member in self.running() {
            match member.mode_within(timeout)? {
                Mode::Leader if leader.is_none() => leader = Some(member),
                Mode::Follower | Mode::Observer => {}
                _ => return None,
            }
        }
        leader
    }
}
