//! Rounds of calls that are outstanding together on a few colliding paths.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use actix_zookeeper::{
    Acl, Client, ErrorKind, Outcome, Perms, Reply, Result,
    config::ArbiterChoice,
    messages::{Create, Delete, SetData},
    path,
};
use actix_zookeeper_testkit::{Direction, Frame, Verdict, opcode};
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, join_all, maybe_done},
};
use proptest::{collection::vec, option, prelude::*, sample::select};

use crate::{
    common::{rig::Rig, until},
    model::{Answer, Call, HIDDEN, Operation, READ_ONLY, Tree},
    property::check,
};

/// What a call does, where, and within how many milliseconds if it has a deadline of its own.
type Planned = (Operation, &'static str, Option<u64>);

#[derive(Clone, Debug)]
struct Round {
    calls: Vec<Planned>,
    /// What happens to the frame with this number in this direction.
    fault: (Verdict, Direction, usize),
}

fn write() -> impl Strategy<Value = (Operation, &'static str)> {
    let version = || select(&[-1, -1, 0, 0, 1, 2][..]);
    let path = || select(&["/a", "/a", "/a", "/a/x", "/a/x", "/b", "/b", "/read-only/x"][..]);
    let create = (prop::bool::weighted(0.3), prop::bool::weighted(0.2), prop::bool::weighted(0.3)).prop_map(
        |(sequential, ephemeral, with_stat)| Operation::Create { sequential, ephemeral, with_stat },
    );
    prop_oneof![
        4 => (create, path()),
        3 => (version().prop_map(Operation::Set), path()),
        1 => (version().prop_map(Operation::Set), select(&["/", READ_ONLY][..])),
        2 => (version().prop_map(Operation::Delete), path()),
    ]
}

fn read() -> impl Strategy<Value = (Operation, &'static str)> {
    let path = |paths: &'static [_]| select(paths);
    prop_oneof![
        // Servers differ on whether `exists` needs the right to read.
        1 => (Just(Operation::Exists), path(&["/", "/a", "/a/x", "/b"])),
        9 => (
            select(&[Operation::Get, Operation::Children][..]),
            path(&["/", "/a", "/a/x", "/b", "/b/x", "/c", "/c/x", READ_ONLY, "/read-only/x", HIDDEN]),
        ),
    ]
}

fn round() -> impl Strategy<Value = Round> {
    let deadline = || option::weighted(0.12, select(&[0, 1, 20][..]));
    let calls = (vec((write(), deadline()), 1..=10), vec((read(), deadline()), 0..50))
        .prop_map(|(writes, reads)| {
            [writes, reads].concat().into_iter().map(|((a, b), c)| (a, b, c)).collect()
        })
        .prop_shuffle();
    let verdicts = vec![
        Verdict::Pass,
        Verdict::Pass,
        Verdict::Hold,
        Verdict::Hold,
        Verdict::CutBefore,
        Verdict::CutAfter,
    ];
    let fault = (
        select(verdicts),
        select(&[Direction::ToServer, Direction::ToClient][..]),
        prop_oneof![0..3usize, 0..16usize],
    );
    (calls, fault).prop_map(|(calls, fault)| Round { calls, fault })
}

fn send(zk: &Client, Call { operation, path, data }: &Call) -> LocalBoxFuture<'static, Result<Answer>> {
    fn answer<T: 'static>(reply: Reply<T>, show: fn(T) -> Answer) -> LocalBoxFuture<'static, Result<Answer>> {
        reply.map(move |result| result.map(show)).boxed_local()
    }
    let (path, data) = (*path, data.clone());
    match *operation {
        Operation::Get => answer(zk.get(path), |(data, stat)| Answer::Data(text(&data), stat.into())),
        Operation::Exists => answer(zk.exists(path), |stat| Answer::Stat(stat.map(Into::into))),
        Operation::Children => answer(zk.children(path), |mut names| {
            names.sort();
            Answer::Names(names)
        }),
        Operation::Create { sequential, ephemeral, with_stat } => {
            let create = Create::new(path, data);
            let create = if sequential { create.sequential() } else { create };
            let create = if ephemeral { create.ephemeral() } else { create };
            match with_stat {
                true => answer(zk.send(create.with_stat()), |(path, stat)| {
                    Answer::Created(path, Some(stat.into()))
                }),
                false => answer(zk.send(create), |path| Answer::Created(path, None)),
            }
        }
        Operation::Set(version) => {
            answer(zk.send(SetData::new(path, data).version(version)), |stat| Answer::Stat(Some(stat.into())))
        }
        Operation::Delete(version) => {
            answer(zk.send(Delete::new(path).version(version)), |()| Answer::Deleted)
        }
    }
}

fn text(data: &[u8]) -> String {
    String::from_utf8(data.to_vec()).unwrap()
}

async fn snapshot(zk: &Client) -> Tree {
    let (mut tree, mut unread) = (Tree::default(), vec!["/".to_owned()]);
    while let Some(path) = unread.pop() {
        if path == HIDDEN {
            tree.0.insert(path, Default::default());
            continue;
        }
        let (data, stat) = zk.get(&path).await.unwrap();
        if stat.num_children > 0 {
            unread.extend(zk.children(&path).await.unwrap().iter().map(|name| path::join(&path, name)));
        }
        tree.0.insert(path, (text(&data), stat.into()));
    }
    tree
}

/// Makes the calls under the round's fault. Returns their results, and whether the link was cut.
async fn play(rig: &Rig, round: &Round, calls: &[Call]) -> (Vec<Result<Answer>>, bool) {
    let ((verdict, direction, number), mut passed) = (round.fault.clone(), 0);
    let cuts = matches!(verdict, Verdict::CutBefore | Verdict::CutAfter);
    let is_chosen = move |frame: &Frame| {
        passed += usize::from(frame.direction == direction);
        passed > number
    };
    let (trap, batched) = (rig.proxy.once(is_chosen, verdict), rig.zk.batched());
    let deadlines = || round.calls.iter().map(|(_, _, deadline)| deadline.map(Duration::from_millis));
    let handles = deadlines().map(|deadline| deadline.map_or(batched.clone(), |it| batched.with_timeout(it)));
    let mut replies: Vec<_> = handles.zip(calls).map(|(zk, call)| maybe_done(send(&zk, call))).collect();
    // A held frame stays held until the short deadlines have passed.
    join_all(replies.iter_mut().zip(deadlines()).filter_map(|(reply, deadline)| deadline.map(|_| reply)))
        .await;
    if !cuts {
        rig.proxy.stop_intercepting();
        rig.proxy.release();
    }
    join_all(&mut replies).await;
    rig.proxy.stop_intercepting();
    // Behind this write, nothing of unknown outcome is still on its way.
    until(async || rig.zk.delete("/absent").await.is_err_and(|error| error.kind() == ErrorKind::NoNode))
        .await;
    let results = replies.iter_mut().map(|reply| std::pin::Pin::new(reply).take_output().unwrap());
    (results.collect(), cuts && trap.has_sprung())
}

#[test]
fn every_result_is_one_that_some_order_of_the_outstanding_calls_allows() {
    let (opcodes, endings) = (RefCell::new(BTreeSet::new()), RefCell::new(Vec::new()));
    check(36, (any::<bool>(), vec(round(), 1..6)), async |(shares_thread, rounds)| {
        // On the caller's thread, the client sees all of a round's calls before it sends the first.
        let rig = Rig::with(|config| {
            if shares_thread {
                config.arbiter = ArbiterChoice::Caller
            }
        })
        .await;
        for (path, perms) in [(READ_ONLY, Perms::READ), (HIDDEN, Perms::ADMIN)] {
            rig.other.send(Create::new(path, "").acl([Acl::world(perms)])).await.unwrap();
        }
        let (recording, mut before) = (rig.proxy.record(), snapshot(&rig.other).await);
        for (number, round) in rounds.iter().enumerate() {
            let call =
                |(index, &(operation, path, _))| Call { operation, path, data: format!("{number}.{index}") };
            let calls: Vec<_> = round.calls.iter().enumerate().map(call).collect();
            let (results, was_cut) = play(&rig, round, &calls).await;
            let mut history = Vec::new();
            for ((call, result), (_, _, deadline)) in calls.into_iter().zip(results).zip(&round.calls) {
                let error = match result {
                    Ok(answer) => {
                        history.push((call, Some(answer)));
                        continue;
                    }
                    Err(error) => error,
                };
                let is_timeout = error.kind() == ErrorKind::RequestTimeout;
                let has_cause = if is_timeout { deadline.is_some() } else { was_cut };
                assert!(error.outcome() == Outcome::Refused || has_cause, "{call:?} failed: {error}");
                assert_eq!((error.path(), error.multi_index()), (Some(call.path), None), "{error}");
                endings.borrow_mut().push((call.operation.writes(), error.kind(), error.outcome()));
                match error.outcome() {
                    Outcome::Refused => history.push((call, Some(Answer::Refused(error.kind())))),
                    Outcome::Unknown => history.push((call, None)),
                    _ => {}
                }
            }
            let after = snapshot(&rig.other).await;
            assert!(
                before.leads_to(&after, &history),
                "no order explains\n{before:?}\n{history:#?}\n{after:?}"
            );
            before = after;
        }
        opcodes.borrow_mut().extend(recording.opcodes());
        rig.zk.close().await.unwrap();
    });
    for opcode in [opcode::MULTI, opcode::MULTI_READ] {
        assert!(opcodes.borrow().contains(&opcode), "no request had the opcode {opcode}");
    }
    for ending in
        [(true, ErrorKind::NoAuth, Outcome::Refused), (true, ErrorKind::ConnectionLoss, Outcome::Unknown)]
    {
        assert!(endings.borrow().contains(&ending), "no call ended as {ending:?}");
    }
}
