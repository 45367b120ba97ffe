//! Enough writes at once to fill several transactions.

use actix_zookeeper::{ErrorKind, Outcome, messages::SetData};
use actix_zookeeper_testkit::{Verdict, opcode};
use futures_util::future::{join_all, try_join_all};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    common::{rig::Rig, until},
    property::check,
};

#[test]
fn each_write_is_applied_as_its_outcome_says_and_never_twice() {
    let refusals =
        select(&[0.0, 0.002, 0.05, 0.5][..]).prop_flat_map(|share| vec(prop::bool::weighted(share), 600));
    let verdicts = select(vec![Verdict::Pass, Verdict::CutBefore, Verdict::CutAfter]);
    check(12, (refusals, verdicts, 0..6), async |(refusals, verdict, mut spared)| {
        let (rig, cuts) = (Rig::new().await, verdict != Verdict::Pass);
        let paths: Vec<_> = (0..refusals.len()).map(|index| format!("/{index}")).collect();
        try_join_all(paths.iter().map(|path| rig.other.create(path, ""))).await.unwrap();
        rig.proxy.once(
            move |frame| {
                spared -= i32::from(frame.opcode.or(frame.reply_to) == Some(opcode::MULTI));
                spared < 0
            },
            verdict,
        );

        let zk = rig.zk.batched();
        let set = |(path, &refused)| zk.send(SetData::new(path, "new").version(if refused { 7 } else { -1 }));
        let results = join_all(paths.iter().zip(&refusals).map(set)).await;
        rig.proxy.stop_intercepting();
        // Behind this write, nothing of unknown outcome is still on its way.
        until(async || rig.zk.set("/", "").await.is_ok()).await;

        let stats = try_join_all(paths.iter().map(|path| rig.other.exists(path))).await.unwrap();
        for ((result, refused), stat) in results.into_iter().zip(refusals).zip(stats) {
            let stat = stat.unwrap();
            let is_right = match result.as_ref().map_err(|error| (error.outcome(), error.kind())) {
                Ok(reported) => !refused && stat.version == 1 && *reported == stat,
                Err((Outcome::Refused, kind)) => {
                    refused && stat.version == 0 && kind == ErrorKind::BadVersion
                }
                Err((Outcome::Unknown, _)) => cuts && stat.version <= i32::from(!refused),
                Err(_) => cuts && stat.version == 0,
            };
            assert!(is_right, "{result:?} left {stat:?}");
        }
    });
}
