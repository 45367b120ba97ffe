//! Faults of the servers' processes and of the links between them.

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
    /// The leader does not hear one follower, which still hears the leader.
    MuteFollower,
    /// One follower does not hear the leader, which still hears the follower.
    DeafenFollower,
    /// The leader hears no follower.
    DeafenLeader,
}

impl ServerFault {
    pub const ALL: &[Self] = &[
        Self::KillLeader,
        Self::KillFollower,
        Self::PauseLeader,
        Self::PauseFollower,
        Self::LoseQuorum,
        Self::RestartInTurn,
        Self::MuteFollower,
        Self::DeafenFollower,
        Self::DeafenLeader,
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
            Self::MuteFollower => block(ensemble, &[follower], &[leader], rng),
            Self::DeafenFollower => block(ensemble, &[leader], &[follower], rng),
            Self::DeafenLeader => block(ensemble, &members, &[leader], rng),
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

/// It lasts for longer than the shortest sessions, and sometimes until the members give each other up.
fn block(ensemble: &Ensemble, senders: &[&Server], receivers: &[&Server], rng: &mut Rng) -> Result<()> {
    senders.iter().for_each(|from| receivers.iter().for_each(|to| ensemble.block(from, to)));
    wait(rng, 5000..11_000);
    ensemble.unblock();
    Ok(())
}

/// The others give a member up after 8 s, so a paused leader sometimes wakes beside its successor.
fn pause(victim: &Server, rng: &mut Rng) -> Result<()> {
    victim.pause()?;
    wait(rng, 500..11_000);
    victim.resume()
}
