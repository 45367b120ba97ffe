use actix_zookeeper::{
    Acl, ErrorKind, Perms,
    messages::{Create, SetAcl},
    recipes::{Candidate, Changes, Election, Hold, HoldState, Leadership, Observed, Participant},
};
use actix_zookeeper_testkit::Server;
use futures_util::StreamExt;

use crate::{
    common::{PATIENCE, expire, neighbour, next, rig::Rig, sandbox, soon, until},
    support::{line, until_children, until_item, until_watches},
};

pub async fn elected(candidate: &Candidate) -> Hold {
    let mut changes = candidate.changes();
    loop {
        if let Leadership::Leader(hold) = next(&mut changes).await {
            return hold;
        }
    }
}

pub async fn until_leader(leaders: &mut Changes<Observed<Option<Participant>>>, id: Option<&str>) {
    let names = |leader: &Option<Participant>| leader.as_ref().map(|leader| leader.id.as_str()) == id;
    until_item(leaders, |seen| matches!(seen, Observed::Current(leader) if names(leader))).await;
}

#[tokio::test]
async fn an_onlooker_sees_each_leader_in_turn() {
    let zk = sandbox().await;
    let election = Election::latch(&zk, "/election");
    let mut leaders = election.leaders();
    assert_eq!(next(&mut leaders).await, Observed::Current(None));
    assert_eq!((election.leader().await, election.participants().await), (Ok(None), Ok(Vec::new())));

    let first = election.campaign("first", PATIENCE).await.unwrap();
    let second = election.join("zweiter ü");
    until_children(&zk, "/election", 2).await;
    let participants = election.participants().await.unwrap();
    assert_eq!(participants.iter().map(|each| &each.id).collect::<Vec<_>>(), ["first", "zweiter ü"]);
    assert_eq!((participants[0].token, &*participants[0].path), (first.token(), first.path()));
    assert_eq!(election.leader().await.unwrap().as_ref(), participants.first());
    assert_eq!(next(&mut leaders).await, Observed::Current(Some(participants[0].clone())));
    assert_eq!(second.term(), None);

    first.release().await.unwrap();
    assert_eq!(elected(&second).await.token(), participants[1].token);
    assert_eq!(next(&mut leaders).await, Observed::Current(Some(participants[1].clone())));
    second.leave().await.unwrap();
    assert_eq!(next(&mut leaders).await, Observed::Current(None));

    // The server removes the empty container under the stream.
    until(async || zk.exists("/election").await.unwrap().is_none()).await;
    let _third = election.join("third");
    until_leader(&mut leaders, Some("third")).await;
}

#[tokio::test]
async fn a_leader_steps_down_in_doubt_and_resumes_the_same_term() {
    let rig = Rig::new().await;
    let election = Election::latch(&rig.zk, "/election");
    let (candidate, mut leaders) = (election.join("a"), election.leaders());
    let term = elected(&candidate).await;
    let rival = Election::latch(&rig.other, "/election").join("b");
    until_leader(&mut leaders, Some("a")).await;

    rig.unplug();
    until_item(&mut candidate.changes(), |state| *state == Leadership::Follower).await;
    assert_eq!((candidate.term(), rival.term()), (None, None));
    assert_eq!(next(&mut leaders).await, Observed::Disconnected);
    rig.proxy.accept().unwrap();
    assert_eq!(elected(&candidate).await, term);
    until_leader(&mut leaders, Some("a")).await;
}

#[tokio::test]
async fn a_consumer_that_falls_behind_still_hears_of_a_doubt() {
    let rig = Rig::new().await;
    let candidate = Election::latch(&rig.zk, "/election").join("a");
    let (term, mut changes) = (elected(&candidate).await, candidate.changes());
    assert_eq!(next(&mut changes).await, Leadership::Leader(term.clone()));
    rig.unplug();
    assert_eq!(soon(term.run(std::future::pending::<()>())).await, Err(HoldState::InDoubt));
    rig.proxy.accept().unwrap();
    until(async || term.is_held()).await;
    assert_eq!(next(&mut changes).await, Leadership::Follower);
    assert_eq!(next(&mut changes).await, Leadership::Leader(term));
}

#[tokio::test]
async fn a_deposed_leader_stands_again_at_the_back() {
    let zk = sandbox().await;
    let other = neighbour(&zk).await;
    let mut leaders = Election::selector(&zk, "/election").leaders();
    let a = Election::selector(&zk, "/election").join("a");
    let first = elected(&a).await;
    let b = Election::selector(&other, "/election").join("b");
    until_children(&other, "/election", 2).await;

    expire(&zk, Server::shared()).await;
    let second = elected(&b).await;
    until_leader(&mut leaders, Some("b")).await;
    until_children(&other, "/election", 2).await;
    assert_eq!(a.term(), None);

    other.delete(second.path()).await.unwrap();
    let third = elected(&a).await;
    soon(second.lost()).await;
    assert!(first.token() < second.token() && second.token() < third.token());
    until_children(&other, "/election", 2).await;
    assert_eq!(b.term(), None);

    // A follower that has yet to read the reply to its create deletes its node only in the background.
    until_watches(&other, 1).await;
    b.leave().await.unwrap();
    assert_eq!(line(&other, "/election").await.len(), 1);
}

#[tokio::test]
async fn a_refusal_is_reported_and_outlived() {
    let zk = sandbox().await;
    zk.send(Create::new("/election", "").acl([Acl::world(Perms::ADMIN)])).await.unwrap();
    let election = Election::latch(&zk, "/election");
    let (candidates, mut leaders) = ([election.join("a"), election.join("a")], election.leaders());
    let mut streams = candidates.each_ref().map(Candidate::changes);
    for changes in &mut streams {
        until_item(changes, |state| matches!(state, Leadership::Failed(e) if e.kind() == ErrorKind::NoAuth))
            .await;
    }
    until_item(&mut leaders, |seen| matches!(seen, Observed::Failed(e) if e.kind() == ErrorKind::NoAuth))
        .await;

    zk.send(SetAcl::new("/election", [Acl::open()])).await.unwrap();
    until_leader(&mut leaders, Some("a")).await;
    let mut leading = 0;
    for changes in &mut streams {
        let state = until_item(changes, |state| !matches!(state, Leadership::Failed(_))).await;
        leading += usize::from(state != Leadership::Follower);
    }
    assert!(leading <= 1);
    until(async || candidates.iter().any(|candidate| candidate.term().is_some())).await;
}

#[tokio::test]
async fn streams_end_with_the_reason() {
    let zk = sandbox().await;
    let misplaced = Election::latch(&zk, "election").join("a");
    let last = soon(misplaced.changes().collect::<Vec<_>>()).await.pop();
    assert!(
        matches!(&last, Some(Leadership::Failed(error)) if matches!(error.kind(), ErrorKind::InvalidPath(_))),
        "{last:?}"
    );

    let election = Election::latch(&zk, "/election");
    let (candidate, leaders) = (election.join("a"), election.leaders());
    elected(&candidate).await;
    zk.close().await.unwrap();
    assert_eq!(candidate.term(), None);
    let Some(Leadership::Failed(error)) = soon(candidate.changes().collect::<Vec<_>>()).await.pop() else {
        panic!()
    };
    assert_eq!(error.kind(), ErrorKind::Closed);
    let Some(Observed::Failed(error)) = soon(leaders.collect::<Vec<_>>()).await.pop() else { panic!() };
    assert_eq!(error.kind(), ErrorKind::Closed);
}
