//! Faults of the servers' processes.

use actix_zookeeper_testkit::{Ensemble, Result, Server};
use fastrand::Rng;

use super::wait;

#[derive(Clone, Copy, Debug)]
pub enum ServerFault {
    KillLeader,
    KillFollower,
    PauseLeader,
    PauseFollower,
    LoseQuorum,
    RestartInTurn,
}

impl ServerFault {
    pub const ALL: &[Self] = &[
        Self::KillLeader,
        Self::KillFollower,
        Self::PauseLeader,
        Self::PauseFollower,
        Self::LoseQuorum,
        Self::RestartInTurn,
    ];

    pub fn inject(self, ensemble: &Ensemble, rng: &mut Rng) -> Result<()> {
        let leader = ensemble.leader()?;
        let mut members: Vec<_> = ensemble.members().iter().collect();
        rng.shuffle(&mut members);
        let follower = members[usize::from(members[0].address() == leader.address())];
        match self {
            Self::KillLeader => kill(&[leader], rng),
            Self::KillFollower => kill(&[follower], rng),
            Self::PauseLeader => pause(leader, rng),
            Self::PauseFollower => pause(follower, rng),
            Self::LoseQuorum => kill(&members[..2], rng),
            Self::RestartInTurn => members.iter().try_for_each(|member| {
                member.stop();
                member.restart()?;
                ensemble.wait_for_quorum()
            }),
        }
    }
}

fn kill(victims: &[&Server], rng: &mut Rng) -> Result<()> {
    victims.iter().for_each(|victim| victim.kill());
    wait(rng, 0..4000);
    victims.iter().try_for_each(|victim| victim.restart())
}

/// The others give a member up after 5 s, so a paused leader sometimes wakes beside its successor.
fn pause(victim: &Server, rng: &mut Rng) -> Result<()> {
    victim.pause()?;
    wait(rng, 500..8000);
    victim.resume()
}
