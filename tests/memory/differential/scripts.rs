//! Random scripts, on so few paths that their calls meet.

use actix_zookeeper_testkit::opcode::*;
use proptest::{collection::vec, prelude::*, sample::select};

use super::{
    calls::{Acl, Call, Path},
    script::{CLIENTS, Step},
};

const ALICE: &str = "alice:aYXlLOpEooaV1cRAvUL1fp9Qt7E=";
const OPEN: (i32, &str, &str) = (31, "world", "anyone");

pub fn create(opcode: i32, path: Path, flags: i32, ttl: i64) -> Call {
    Call::Create { opcode, path, data: Some("data"), acl: vec![OPEN], flags, ttl }
}

fn valid_path() -> impl Strategy<Value = Path> {
    const USUAL: &[Path] = &["~/r/a", "~/r/a", "~/r/b", "~/r/a/b"];
    const RARE: &[Path] =
        &["~/r", "~/r/ab", "~/r/a/b/c", "~/r/b/a", "~/r/a0000000001", "~/r/a/0000000000", "~/r/é"];
    prop_oneof![3 => select(USUAL), 1 => select(RARE)]
}

fn path() -> BoxedStrategy<Path> {
    const INVALID: &[Path] =
        &["~/r/", "~/r/a/", "~//r", "~/.", "~/r/..", "~/r\0", "~/\u{1f}", "~/\u{e000}", "~/😀", "a", "a/b"];
    prop_oneof![30 => valid_path(), 1 => select(INVALID)].boxed()
}

fn data() -> impl Strategy<Value = Option<&'static str>> {
    select(&[None, Some(""), Some("one"), Some("another")][..])
}

fn version() -> impl Strategy<Value = i32> {
    prop_oneof![3 => Just(-1), 2 => -2..3]
}

fn acl() -> impl Strategy<Value = Acl> {
    const VALID: &[(&str, &str)] = &[
        ("world", "anyone"),
        ("auth", ""),
        ("digest", ALICE),
        ("digest", "bob:nobody's"),
        ("ip", "127.0.0.1"),
        ("ip", "127.9.9.9/8"),
        ("ip", "127.0.0.2/31"),
    ];
    const ODD: &[(&str, &str)] = &[
        ("world", "someone"),
        ("digest", "alice"),
        ("digest", "alice:"),
        ("digest", "a:b:c"),
        ("digest", ":b:"),
        ("ip", "10.0.0.1/0"),
        ("ip", "10.0.0.1/33"),
        ("ip", "256.0.0.1"),
        ("ip", "10.0.1"),
        ("ip", "::1"),
        ("sasl", "alice"),
        ("super", ""),
        ("", ""),
    ];
    let entry = (prop_oneof![Just(31), 0..32], prop_oneof![10 => select(VALID), 1 => select(ODD)]);
    let entry = entry.prop_map(|(perms, (scheme, id))| (perms, scheme, id));
    prop_oneof![20 => Just(vec![OPEN]), 1 => Just(vec![OPEN, OPEN]), 8 => vec(entry, 0..4)]
}

fn any_create() -> impl Strategy<Value = Call> {
    let kind = prop_oneof![
        12 => (select(&[CREATE, CREATE2][..]), select(&[0, 0, 0, 1, 2, 3][..])),
        2 => Just((CREATE_CONTAINER, 4)),
        2 => (Just(CREATE_TTL), 5..=6),
        1 => (select(&[CREATE, CREATE2, CREATE_CONTAINER, CREATE_TTL][..]), -1..8),
    ];
    // No TTL is negative: a real server accepts one with a flag for another kind of node, and then cannot apply it.
    let ttl = prop_oneof![5 => Just(86_400_000), 1 => select(&[0, (1 << 40) - 1, 1 << 40][..])];
    (kind, path(), data(), acl(), ttl).prop_map(|((opcode, flags), path, data, acl, ttl)| Call::Create {
        opcode,
        path,
        data,
        acl,
        flags,
        ttl,
    })
}

fn write() -> BoxedStrategy<Call> {
    prop_oneof![
        4 => any_create(),
        3 => (path(), data(), version()).prop_map(|(path, data, version)| Call::SetData(path, data, version)),
        2 => (path(), version()).prop_map(|(path, version)| Call::Numbered(DELETE, path, version)),
    ]
    .boxed()
}

fn read(opcodes: &'static [i32]) -> impl Strategy<Value = Call> {
    (select(opcodes), path(), prop::bool::weighted(0.7))
        .prop_map(|(opcode, path, watch)| Call::Read(opcode, path, watch))
}

fn numbered(opcode: i32, number: impl Strategy<Value = i32>) -> impl Strategy<Value = Call> {
    (path(), number).prop_map(move |(path, number)| Call::Numbered(opcode, path, number))
}

fn set_watches() -> impl Strategy<Value = Call> {
    (select(&[SET_WATCHES, SET_WATCHES2][..]), 0..8_i64, [(); 5].map(|()| vec(valid_path(), 0..3)))
        .prop_map(|(opcode, behind, lists)| Call::SetWatches { opcode, behind, lists })
}

/// A call that is answered in its turn.
fn call() -> BoxedStrategy<Call> {
    // A real server meets this create with an exception, and forgets to undo the operations before it.
    let lacks_ttl =
        |call: &Call| matches!(call, Call::Create { opcode, flags: 5 | 6, .. } if *opcode != CREATE_TTL);
    let sound_write = write().prop_filter("a TTL flag without a TTL", move |call| !lacks_ttl(call));
    let in_multi = prop_oneof![30 => sound_write, 8 => numbered(CHECK, version()), 1 => read(&[GET_DATA])];
    let in_multi_read =
        prop_oneof![30 => read(&[GET_DATA, GET_CHILDREN]), 1 => read(&[EXISTS]), 1 => write()];
    prop_oneof![
        36 => write(),
        20 => read(&[EXISTS, GET_DATA, GET_CHILDREN, GET_CHILDREN2]),
        4 => (path(), acl(), version()).prop_map(|(path, acl, version)| Call::SetAcl(path, acl, version)),
        10 => (select(&[GET_ACL, GET_ACL, GET_EPHEMERALS, GET_ALL_CHILDREN_NUMBER][..]), path())
            .prop_map(|(opcode, path)| Call::Path(opcode, path)),
        1 => valid_path().prop_map(|path| Call::Path(SYNC, path)),
        8 => vec(in_multi, 0..4).prop_map(|calls| Call::Multi(MULTI, calls)),
        3 => vec(in_multi_read, 0..4).prop_map(|calls| Call::Multi(MULTI_READ, calls)),
        8 => numbered(ADD_WATCH, prop_oneof![20 => 0..2, 1 => Just(2)]),
        5 => (valid_path(), 0..7).prop_map(|(path, kind)| Call::Numbered(CHECK_WATCHES, path, kind)),
        5 => numbered(REMOVE_WATCHES, 1..6),
        4 => set_watches(),
        2 => select(&[WHO_AM_I, WHO_AM_I, GET_DATA, CREATE][..]).prop_map(Call::Bare),
    ]
    .boxed()
}

/// The steps of one client.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    const LOGINS: &[(&str, &str)] = &[
        ("digest", "alice:secret"),
        ("digest", "alice:secret"),
        ("digest", "bob:a:b"),
        ("digest", "eve"),
        ("ip", ""),
        ("other", ""),
    ];
    let alone = |call| vec![Step::Calls(vec![call])];
    prop_oneof![
        800 => call().prop_map(alone),
        80 => vec(call(), 2..6).prop_map(|calls| vec![Step::Calls(calls)]),
        50 => select(LOGINS).prop_map(move |(scheme, credential)| alone(Call::Auth(scheme, credential))),
        20 => set_watches().prop_map(|restore| vec![Step::Reconnect, Step::Calls(vec![restore])]),
        15 => Just(vec![Step::Close]),
        6 => select(vec![Step::ResumeWithWrongPassword, Step::ConnectFromTheFuture]).prop_map(|step| vec![step]),
        3 => Just(alone(Call::Bare(999))),
        1 => Just(vec![Step::Expire]),
    ]
}

pub fn script() -> impl Strategy<Value = Vec<(usize, Step)>> {
    vec((prop_oneof![Just(0), 0..CLIENTS], steps()), 0..120).prop_map(|turns| {
        let root = (0, Step::Calls(vec![create(CREATE, "~", 0, 0), create(CREATE, "~/r", 0, 0)]));
        let steps = turns.into_iter().flat_map(|(who, steps)| steps.into_iter().map(move |step| (who, step)));
        [root].into_iter().chain(steps).collect()
    })
}
