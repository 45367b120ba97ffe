//! Faults of the clients and of their links to the servers.

use std::time::Duration;

use actix_zookeeper_testkit::{Direction, Proxy, Verdict, expire_session};
use fastrand::Rng;
use nix::sys::signal::Signal;

use super::wait;
use crate::{clients::member_name, history::Record, protocol::MEMBERS, remote::Remote, stage::Stage};

#[derive(Clone, Copy, Debug)]
pub enum LinkFault {
    Cut,
    /// Only plaintext has frames.
    CutAtFrames,
    StallRequests,
    StallReplies,
    /// Often for longer than a session lasts.
    StallBoth,
    ExpireSession,
    /// The clients' whole process stands still, often for longer than a session lasts.
    StopClients,
}

impl LinkFault {
    pub const ALL: &[Self] = &[
        Self::Cut,
        Self::CutAtFrames,
        Self::StallRequests,
        Self::StallReplies,
        Self::StallBoth,
        Self::ExpireSession,
        Self::StopClients,
    ];

    /// Returns false if there was nothing to strike.
    pub fn inject(self, stage: &Stage, remote: &Remote, rng: &mut Rng) -> bool {
        let mut proxies: Vec<_> = stage.plain.iter().chain(&stage.tls).collect();
        rng.shuffle(&mut proxies);
        proxies.truncate(rng.usize(2..=proxies.len()));
        match self {
            Self::Cut => cut(&proxies, rng),
            Self::CutAtFrames => cut_at_frames(&stage.plain, rng),
            Self::StallRequests => stall(&proxies, &[Direction::ToServer], 3000, rng),
            Self::StallReplies => stall(&proxies, &[Direction::ToClient], 3000, rng),
            Self::StallBoth => stall(&proxies, &[Direction::ToServer, Direction::ToClient], 6000, rng),
            Self::ExpireSession => {
                let server = rng.choice(stage.ensemble.members()).unwrap().address();
                // It fails if that server is down, or the session has ended already.
                return remote.latest_session(&member_name(rng.usize(..MEMBERS))).is_some_and(|session| {
                    remote.history().records.push(Record::ForcedExpiry { session: session.session_id() });
                    expire_session(server, session.session_id(), session.expose_password()).is_ok()
                });
            }
            Self::StopClients => {
                remote.signal(Signal::SIGSTOP);
                wait(rng, 2000..9000);
                remote.signal(Signal::SIGCONT);
            }
        }
        true
    }
}

/// Slows the links first, so that calls are under way in both directions.
fn cut(proxies: &[&Proxy], rng: &mut Rng) {
    proxies.iter().for_each(|proxy| proxy.delay(Duration::from_millis(100)));
    wait(rng, 200..600);
    for proxy in proxies {
        proxy.cut();
        proxy.delay(Duration::ZERO);
    }
}

/// Also strikes handshakes, the restoring of watches, and whatever a recipe does to recover from the last cut.
fn cut_at_frames(proxies: &[Proxy], rng: &mut Rng) {
    for proxy in proxies {
        let mut rng = rng.fork();
        proxy.intercept(move |_| match rng.u8(..40) {
            0 => Verdict::CutBefore,
            1 => Verdict::CutAfter,
            _ => Verdict::Pass,
        });
    }
    wait(rng, 500..2000);
    proxies.iter().for_each(Proxy::stop_intercepting);
}

/// What was held up is either lost, or delivered late: perhaps after its client has moved on.
fn stall(proxies: &[&Proxy], directions: &[Direction], longest_ms: u64, rng: &mut Rng) {
    proxies.iter().for_each(|proxy| directions.iter().for_each(|&direction| proxy.stall(direction)));
    wait(rng, 200..longest_ms);
    for proxy in proxies {
        if rng.bool() {
            proxy.cut();
        }
        proxy.resume_both();
    }
}
