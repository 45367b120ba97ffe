use std::time::Duration;

use actix_zookeeper::Client;
use actix_zookeeper_testkit::{MemoryServer, model::Settings};

/// The member of a three-member ensemble that leads first.
pub const LEADER: usize = 2;

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn three_members() -> MemoryServer {
    MemoryServer::start_with(Settings::default().members(3))
}

/// A client that knows only this member.
pub async fn client_of(server: &MemoryServer, member: usize) -> Client {
    server.client_with(server.config_for([member])).await.unwrap()
}

pub fn session(zk: &Client) -> i64 {
    zk.status().session_id.unwrap()
}

pub fn is_alive(server: &MemoryServer, session: i64) -> bool {
    server.with(|model| model.tree().sessions().contains_key(&session))
}
