//! A caller cannot tell whether reads were merged.

use std::{
    cell::Cell,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use actix_zookeeper::{
    Acl, Bytes, Client, ErrorKind, Perms, Reply, Stat, Watch,
    config::ArbiterChoice,
    messages::{Create, Exists, GetChildren, GetData, SetAcl, SetData},
};
use actix_zookeeper_testkit::{Server, opcode};
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, join_all},
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    common::{connect, freeze, stop_the_clock},
    property::check,
    support::{Rig, fails, seen, sorted},
};

const SMALL_REPLY: usize = 1024;
/// The largest value whose reply fits that: it also holds a header, a length and a stat.
const FITS: usize = SMALL_REPLY - 16 - 4 - 68;
const LARGE: usize = 150_000;

#[derive(Clone, Copy, Debug)]
enum Action {
    Get,
    Children,
    Exists,
    WatchData,
    WatchChildren,
    WatchRecursive,
    /// With a value of this size, or null.
    Create(Option<usize>),
    Set(Option<usize>),
    Delete,
    Readable(bool),
}

#[derive(Clone, Debug)]
struct Script {
    steps: Vec<(Action, usize)>,
    small_replies: bool,
    chunk_size: usize,
}

/// Two of the long names fit a small reply, and three do not.
fn paths() -> Vec<String> {
    let long = ["x", "y", "z"].map(|letter| format!("/a/{}", letter.repeat(400)));
    ["/a", "/b", "/b/c"].map(String::from).into_iter().chain(long).collect()
}

fn scripts() -> impl Strategy<Value = Script> {
    let size = || proptest::option::weighted(0.85, select(&[0, 1, 100, FITS, FITS + 1, 5000, LARGE][..]));
    let action = prop_oneof![
        40 => Just(Action::Get),
        20 => Just(Action::Children),
        6 => select(&[Action::Exists, Action::WatchData, Action::WatchChildren, Action::WatchRecursive][..]),
        6 => size().prop_map(Action::Create),
        5 => size().prop_map(Action::Set),
        2 => Just(Action::Delete),
        3 => any::<bool>().prop_map(Action::Readable),
    ];
    (vec((action, 0..paths().len()), 20..200), any::<bool>(), select(&[0, 0, 29, 257, 4099][..]))
        .prop_map(|(steps, small_replies, chunk_size)| Script { steps, small_replies, chunk_size })
}

/// The parts that do not depend on when, and under which root, a script ran.
fn counts(stat: Stat) -> [i32; 5] {
    [stat.version, stat.cversion, stat.aversion, stat.data_length, stat.num_children]
}

fn fingerprint(data: Bytes) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(data)
}

type Answer = LocalBoxFuture<'static, (String, Option<Watch>)>;

fn answer<T: 'static>(reply: Reply<T>, show: fn(T) -> (String, Option<Watch>)) -> Answer {
    reply.map(move |result| result.map_or_else(|error| (format!("{error:?}"), None), show)).boxed_local()
}

fn send(zk: &Client, action: Action, path: &str, value: impl Fn(usize) -> Vec<u8>) -> Answer {
    match action {
        Action::Get => answer(zk.send(GetData::new(path).nullable()), |(data, stat)| {
            (format!("{:?} {:?}", counts(stat), data.map(fingerprint)), None)
        }),
        Action::Children => answer(zk.children(path), |names| (sorted(names).join(","), None)),
        Action::Exists => answer(zk.send(Exists::new(path).watch()), |(stat, watch)| {
            (format!("{:?}", stat.map(counts)), Some(watch))
        }),
        Action::WatchData => answer(zk.send(GetData::new(path).watch()), |((_, stat), watch)| {
            (format!("{:?}", counts(stat)), Some(watch))
        }),
        Action::WatchChildren => answer(zk.send(GetChildren::new(path).watch()), |(names, watch)| {
            (sorted(names).join(","), Some(watch))
        }),
        Action::WatchRecursive => answer(zk.watch_recursive(path), |watch| (String::new(), Some(watch))),
        Action::Create(size) => {
            let create = size.map_or(Create::null(path), |size| Create::new(path, value(size)));
            answer(zk.send(create), |path| (path, None))
        }
        Action::Set(size) => {
            let set = size.map_or(SetData::null(path), |size| SetData::new(path, value(size)));
            answer(zk.send(set), |stat| (format!("{:?}", counts(stat)), None))
        }
        Action::Delete => answer(zk.delete(path), |()| (String::new(), None)),
        Action::Readable(readable) => {
            let perms = if readable { Perms::all() } else { Perms::all() - Perms::READ };
            answer(zk.send(SetAcl::new(path, [Acl::world(perms)])), |_| (String::new(), None))
        }
    }
}

/// On the caller's arbiter, calls made without a pause are all waiting when the Connection looks.
async fn rig(merge_reads: bool, small_replies: bool) -> Rig {
    Rig::with(|config| {
        (config.arbiter, config.merge_reads) = (ArbiterChoice::Caller, merge_reads);
        if small_replies {
            config.limits.reply_size = SMALL_REPLY;
        }
    })
    .await
}

/// Each call's result and events, and how many reads were merged.
async fn transcript(script: &Script, merge_reads: bool) -> (Vec<(String, Vec<String>)>, u64) {
    let (Rig { zk, proxy, .. }, paths) = (rig(merge_reads, script.small_replies).await, paths());
    let _stopped = stop_the_clock();
    proxy.split(script.chunk_size);
    // In small pieces, a large value would take too long.
    let largest = if script.chunk_size == 0 { LARGE } else { 40 * script.chunk_size + FITS };
    // Only nodes that were small a moment ago are merged.
    join_all(paths.iter().map(|path| zk.get(path))).await;
    join_all(paths.iter().map(|path| zk.children(path))).await;
    let setup = (0..paths.len() - 1).map(|index| (Action::Create(Some(index)), index));
    let answers = setup.chain(script.steps.iter().copied()).zip((b'a'..=b'z').cycle()).map(
        |((action, index), letter)| send(&zk, action, &paths[index], |size| vec![letter; size.min(largest)]),
    );
    let answers = join_all(answers.collect::<Vec<_>>()).await;
    let counters = zk.counters().await.unwrap();
    assert_eq!(counters.reconnects, 0);
    let with_events = |(result, mut watch): (_, Option<_>)| (result, watch.as_mut().map_or(Vec::new(), seen));
    (answers.into_iter().map(with_events).collect(), counters.reads_merged)
}

#[test]
fn results_errors_and_events_are_the_same_with_merging_on_and_off() {
    let merged = Cell::new(0);
    check(16, scripts(), async |script| {
        let (on, off) = (transcript(&script, true).await, transcript(&script, false).await);
        for (index, (on, off)) in on.0.iter().zip(&off.0).enumerate() {
            assert_eq!(on, off, "call {index}");
        }
        assert_eq!(off.1, 0);
        merged.set(merged.get() + on.1);
    });
    assert!(merged.get() > 300, "only {} reads were merged", merged.get());
}

#[test]
fn one_request_carries_every_kind_of_result() {
    actix::System::new().block_on(async {
        let Rig { zk, other, proxy } = rig(true, true).await;
        let _stopped = stop_the_clock();
        let reads = ["/large", "/fits", "/secret", "/null", "/missing", "/fits"];
        join_all(reads.map(|path| zk.get(path))).await;
        zk.children("/").await.unwrap();
        other.create("/fits", [1; FITS]).await.unwrap();
        other.create("/large", [2; FITS + 1]).await.unwrap();
        other.send(Create::null("/null")).await.unwrap();
        other.send(Create::new("/secret", "").acl([Acl::world(Perms::WRITE)])).await.unwrap();
        let recording = proxy.record();
        proxy.split(1);

        let [large, fits, secret, null, missing, again] =
            reads.map(|path| zk.send(GetData::new(path).nullable()));
        assert_eq!(zk.children("/").await.unwrap().len(), 4);
        fails(large.await, ErrorKind::ReplyTooLarge { size: SMALL_REPLY + 1, limit: SMALL_REPLY });
        fails(secret.await, ErrorKind::NoAuth);
        fails(missing.await, ErrorKind::NoNode);
        assert_eq!(null.await.unwrap().0, None);
        for read in [fits, again] {
            assert_eq!(read.await.unwrap().0.unwrap(), [1; FITS][..]);
        }
        zk.get("/null").await.unwrap();
        let requests: Vec<_> = recording.opcodes().into_iter().filter(|sent| *sent != opcode::PING).collect();
        assert_eq!(requests, [opcode::MULTI_READ, opcode::GET_DATA]);
    });
}

#[tokio::test]
async fn a_crowd_that_turns_to_a_large_value_leaves_a_small_server_persistent() {
    let server =
        Server::builder().heap_megabytes(256).jvm_option("-XX:+ExitOnOutOfMemoryError").start().unwrap();
    let zk = connect(&server.connect_string()).await;
    let crowd = async |size, at_once: bool| {
        zk.set("/hot", vec![1; size]).await.unwrap();
        // Only reads that wait side by side are sure to be merged.
        let frozen = at_once.then(|| freeze(&zk));
        let reads: Vec<_> = (0..300).map(|_| zk.get("/hot")).collect();
        drop(frozen);
        for read in reads {
            assert_eq!(read.await.unwrap().0.len(), size);
        }
    };
    zk.create("/hot", "").await.unwrap();
    for (size, at_once) in [(10, true), (10, false), (1_000_000, false)] {
        crowd(size, at_once).await;
    }
    let counters = zk.counters().await.unwrap();
    assert!(counters.reads_merged > 0 && counters.reconnects == 0, "{counters:?}");
}
