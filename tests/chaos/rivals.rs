//! Contenders in this process, which take the locks over while the clients' process is stopped or cut off.

use std::{sync::mpsc, time::Duration};

use actix_zookeeper::Client;
use actix_zookeeper_testkit::Ensemble;
use fastrand::Rng;
use futures_util::future::{join, join_all};

use crate::{
    clients::{hold_for_long, own_for_long},
    common::config,
    history::Record,
    protocol::MEMBERS,
    remote::Remote,
};

/// Runs one client on each server, past the proxies, while `goes_on`.
///
/// Each waits for the lock of every member. It also starts out with one more lock, which the other rivals wait for,
/// and takes its share of the partitions.
pub fn contend(ensemble: &Ensemble, remote: &Remote, rng: &mut Rng, goes_on: impl Fn() -> bool) {
    let (servers, goes_on) = (ensemble.members(), &goes_on);
    let contend_for = async |zk: &Client, lock: usize, is_first: bool, mut rng: Rng| {
        tokio::time::sleep(Duration::from_millis(if is_first { 0 } else { 600 })).await;
        while goes_on() {
            let tenure = hold_for_long("rival", zk, lock, &mut rng, goes_on).await;
            remote.history().records.extend(tenure.map(Record::Tenure));
        }
    };
    let (reports, tenures) = mpsc::channel();
    let own = async |zk: &Client, index: usize, mut rng: Rng| {
        while goes_on() {
            let reports = reports.clone();
            let report = move |tenure| reports.send(tenure).unwrap();
            own_for_long(&format!("rival{index}"), zk, &mut rng, goes_on, report).await;
        }
    };
    let rival = async |index: usize, mut rng: Rng| {
        let mut config = config(&servers[index].connect_string());
        (config.session_timeout, config.connect_timeout) = (Duration::from_secs(4), None);
        let zk = Client::builder(config).start().await.unwrap();
        let locks = 0..MEMBERS + servers.len();
        let holds = join_all(locks.map(|lock| contend_for(&zk, lock, lock == MEMBERS + index, rng.fork())));
        join(holds, own(&zk, index, rng)).await;
    };
    let rivals = (0..servers.len()).map(|index| rival(index, rng.fork()));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(join_all(rivals));
    remote.history().records.extend(tenures.try_iter().map(Record::Tenure));
}
