//! Finds a leader for the members that look for one. The votes are counted in one step, without messages.

use super::{Context, member::Member};

/// Lets one member join a leader, or one quorum elect one. Says whether either happened.
pub(super) fn run(members: &mut [Member], cx: &mut Context) -> bool {
    let looking = Vec::from_iter((0..members.len()).filter(|id| members[*id].is_ready_to_vote(cx.now())));
    let Some((leader, followers)) = join(members, &looking, cx).or_else(|| elect(members, &looking, cx))
    else {
        return false;
    };
    for follower in followers {
        if let Ok([follower, leader]) = members.get_disjoint_mut([follower, leader]) {
            follower.follow(leader, cx);
        }
    }
    true
}

/// The newest epoch's leader takes those that can reach it, while it has a quorum.
fn join(members: &mut [Member], looking: &[usize], cx: &Context) -> Option<(usize, Vec<usize>)> {
    let epoch = members.iter().map(Member::epoch).max()?;
    let leader = members.iter_mut().position(|member| {
        member.epoch() == epoch && member.running_leader().is_some_and(|leader| leader.has_quorum(cx))
    })?;
    let followers = Vec::from_iter(looking.iter().copied().filter(|id| cx.network.joins(*id, leader)));
    (!followers.is_empty()).then_some((leader, followers))
}

/// The winner has the longest log of a quorum, so it has every committed transaction.
fn elect(members: &mut [Member], looking: &[usize], cx: &mut Context) -> Option<(usize, Vec<usize>)> {
    let rank = |id: usize| (members[id].last_logged(), id);
    let voters = |candidate: usize| {
        let agrees = |voter: &usize| rank(*voter) <= rank(candidate) && cx.network.joins(*voter, candidate);
        Vec::from_iter(looking.iter().copied().filter(agrees))
    };
    let (winner, voters) = looking
        .iter()
        .map(|candidate| (*candidate, voters(*candidate)))
        .filter(|(_, voters)| voters.len() >= cx.settings.quorum())
        .max_by_key(|(candidate, _)| rank(*candidate))?;
    let epoch = members.iter().map(Member::epoch).max()? + 1;
    members[winner].lead(epoch, cx);
    Some((winner, voters))
}
