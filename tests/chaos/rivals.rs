//! Contenders in this process, which take the locks over while the clients' process is stopped or cut off.

use std::time::Duration;

use actix_zookeeper::Client;
use actix_zookeeper_testkit::Ensemble;
use fastrand::Rng;
use futures_util::future::join_all;

use crate::{clients::hold_for_long, common::config, history::Record, remote::Remote};

/// Runs one client on each member, past the proxies, while `goes_on`.
pub fn contend(ensemble: &Ensemble, remote: &Remote, rng: &mut Rng, goes_on: impl Fn() -> bool) {
    let rival = async |servers: String, mut rng: Rng| {
        let mut config = config(&servers);
        (config.session_timeout, config.connect_timeout) = (Duration::from_secs(4), None);
        let zk = Client::builder(config).start().await.unwrap();
        while goes_on() {
            let tenure = hold_for_long("rival", &zk, &mut rng, &goes_on).await;
            remote.history().records.extend(tenure.map(Record::Tenure));
        }
    };
    let rivals = ensemble.members().iter().map(|member| rival(member.connect_string(), rng.fork()));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(join_all(rivals));
}
