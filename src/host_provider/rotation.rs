use std::{collections::HashMap, net::SocketAddr, time::Duration};

use fastrand::Rng;

use crate::{backoff::Backoff, config::Host, transports::Endpoint};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A starting server or a load balancer can take a connection and never answer it. So there must be time for another
/// attempt before the session ends, also when there is only one address.
const FEWEST_ATTEMPTS_TO_RESUME: usize = 3;

/// One pass over every server.
#[derive(Debug)]
pub(crate) struct Round {
    /// How long to wait first.
    pub pause: Duration,
    pub hosts: Vec<Host>,
}

/// The server list, and whose turn it is. No I/O.
pub(super) struct Rotation {
    /// Shuffled, with the next to try at the front.
    hosts: Vec<Host>,
    address_counts: HashMap<Host, usize>,
    current: Option<Endpoint>,
    /// `None` until a round has begun since the last link.
    backoff: Option<Backoff>,
    random: Rng,
}

fn serves(host: &Host, endpoint: &Endpoint) -> bool {
    host.port == endpoint.address.port()
        && (host.name == endpoint.host || host.name.parse() == Ok(endpoint.address.ip()))
}

impl Rotation {
    pub fn new(mut hosts: Vec<Host>, mut random: Rng) -> Self {
        random.shuffle(&mut hosts);
        Self { hosts, address_counts: HashMap::new(), current: None, backoff: None, random }
    }

    /// Asking again without [`connected`](Self::connected) means that the last round failed.
    pub fn next_round(&mut self, session_timeout: Duration) -> Round {
        let pause = match &mut self.backoff {
            Some(backoff) => {
                self.hosts.rotate_left(1);
                backoff.next_pause()
            }
            None => {
                self.backoff = Some(Backoff::new(FIRST_PAUSE, LONGEST_PAUSE.min(session_timeout / 6)));
                Duration::ZERO
            }
        };
        Round { pause, hosts: self.hosts.clone() }
    }

    /// When this link breaks, its server is the last to be tried.
    pub fn connected(&mut self, endpoint: Endpoint) {
        if let Some(index) = self.hosts.iter().position(|host| serves(host, &endpoint)) {
            self.hosts.rotate_left(index + 1);
        }
        self.current = Some(endpoint);
        self.backoff = None;
    }

    /// Puts the addresses of one name in the order in which to try them.
    pub fn resolved(&mut self, host: Host, mut addresses: Vec<SocketAddr>) -> Vec<Endpoint> {
        addresses.sort_unstable();
        addresses.dedup();
        self.random.shuffle(&mut addresses);
        addresses
            .sort_by_key(|address| self.current.as_ref().is_some_and(|current| current.address == *address));
        let endpoints =
            addresses.iter().map(|&address| Endpoint { host: host.name.clone(), address }).collect();
        self.address_counts.insert(host, addresses.len());
        endpoints
    }

    /// How many addresses the list stands for, as far as is known.
    pub fn address_count(&self) -> usize {
        self.hosts.iter().map(|host| self.address_counts.get(host).map_or(1, |count| *count.max(&1))).sum()
    }

    /// How many attempts to connect share the time of a round.
    pub fn attempt_count(&self) -> usize {
        self.address_count().max(if self.current.is_some() { FEWEST_ATTEMPTS_TO_RESUME } else { 1 })
    }

    pub fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// Takes a new list. Returns whether this client should move, so that each server ends with an equal share
    /// of a fleet and no more clients move than that needs.
    pub fn replace(&mut self, hosts: Vec<Host>) -> bool {
        let is_current = |host: &Host| self.current.as_ref().is_some_and(|current| serves(host, current));
        let (before, after) = (self.hosts.len() as f64, hosts.len() as f64);
        let listed = hosts.iter().any(is_current);
        let (mut kept, mut added): (Vec<_>, Vec<_>) =
            hosts.into_iter().partition(|host| is_current(host) || self.hosts.contains(host));
        self.random.shuffle(&mut kept);
        self.random.shuffle(&mut added);
        kept.sort_by_key(is_current);

        let stays = listed && (added.is_empty() || self.random.f64() < before / after);
        // In a shorter list the kept servers have room for some of the clients of those that left.
        let kept_count = kept.len() as f64;
        let to_kept =
            !listed && self.random.f64() * after * (before - kept_count) < kept_count * (before - after);
        self.hosts = if to_kept { [kept, added].concat() } else { [added, kept].concat() };
        self.address_counts.retain(|host, _| self.hosts.contains(host));
        self.backoff = None;
        !stays
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    fn hosts(ports: impl IntoIterator<Item = u16>) -> Vec<Host> {
        ports.into_iter().map(|port| Host { name: "127.0.0.1".into(), port }).collect()
    }

    fn connect(rotation: &mut Rotation) -> u16 {
        let port = rotation.next_round(TIMEOUT).hosts[0].port;
        rotation.connected(Endpoint { host: "127.0.0.1".into(), address: ([127, 0, 0, 1], port).into() });
        port
    }

    #[test]
    fn pauses_follow_only_failed_rounds_and_saturate() {
        let mut rotation = Rotation::new(hosts(1..=3), Rng::with_seed(1));
        assert_eq!(rotation.next_round(TIMEOUT).pause, Duration::ZERO);
        assert!(rotation.next_round(TIMEOUT).pause <= FIRST_PAUSE);
        let rounds: Vec<_> = (0..10_000).map(|_| rotation.next_round(TIMEOUT)).collect();
        assert!(rounds.iter().all(|round| round.hosts.len() == 3 && round.pause <= LONGEST_PAUSE));
        assert!(rounds[10..].iter().all(|round| round.pause >= LONGEST_PAUSE / 2));
        assert_ne!(rounds[9_998].pause, rounds[9_999].pause, "no jitter");
        let port = connect(&mut rotation);
        let round = rotation.next_round(TIMEOUT);
        assert_eq!((round.pause, round.hosts[2].port), (Duration::ZERO, port));
    }

    #[test]
    fn a_new_list_ends_balanced_and_moves_no_more_clients_than_needed() {
        const FLEET: u64 = 6000;
        for (old, new, share_moved) in [
            (1..=3, 1..=5, 0.4),
            (1..=5, 1..=3, 0.4),
            (1..=4, 3..=5, 0.5),
            (1..=3, 3..=6, 0.75),
            (1..=3, 1..=3, 0.0),
        ] {
            let mut load = HashMap::<u16, f64>::new();
            let mut moved = 0.0;
            for seed in 0..FLEET {
                let mut rotation = Rotation::new(hosts(old.clone()), Rng::with_seed(seed));
                let mut port = connect(&mut rotation);
                if rotation.replace(hosts(new.clone())) {
                    port = connect(&mut rotation);
                    moved += 1.0 / FLEET as f64;
                }
                *load.entry(port).or_default() += 1.0 / FLEET as f64;
            }
            assert!((moved - share_moved).abs() < 0.03, "{old:?} to {new:?}: {moved} moved");
            assert!(
                load.values().all(|share| (share - 1.0 / new.len() as f64).abs() < 0.03),
                "{old:?} to {new:?}: {load:?}"
            );
        }
    }
}
