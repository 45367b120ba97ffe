//! A node's stat, under the names that zkCli gives it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use actix_zookeeper::Stat;
use serde_json::{Value, json};

/// The end of the year 9999, past which RFC 3339 has no form.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

/// A session id or zxid, as servers log it.
pub fn hex(number: i64) -> String {
    format!("{number:#x}")
}

pub fn stat_json(stat: &Stat) -> Value {
    let mut object = json!(stat);
    // Readers that keep numbers as doubles would round a session id.
    object["ephemeral_owner"] = hex(stat.ephemeral_owner).into();
    object
}

pub fn stat_lines(stat: &Stat) -> [String; 11] {
    [
        format!("cZxid = {:#x}", stat.czxid),
        format!("ctime = {}", time(stat.ctime)),
        format!("mZxid = {:#x}", stat.mzxid),
        format!("mtime = {}", time(stat.mtime)),
        format!("pZxid = {:#x}", stat.pzxid),
        format!("cversion = {}", stat.cversion),
        format!("dataVersion = {}", stat.version),
        format!("aclVersion = {}", stat.aversion),
        format!("ephemeralOwner = {:#x}", stat.ephemeral_owner),
        format!("dataLength = {}", stat.data_length),
        format!("numChildren = {}", stat.num_children),
    ]
}

pub fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

/// A time of a stat, in UTC.
pub fn time(milliseconds: i64) -> String {
    match u64::try_from(milliseconds) {
        Ok(since @ ..=LAST_MILLISECOND) => {
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(since)).to_string()
        }
        _ => milliseconds.to_string(),
    }
}
