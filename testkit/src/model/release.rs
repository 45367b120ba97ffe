//! What differs between ZooKeeper's releases.

use crate::{Version, opcode::*};

#[derive(Clone, Copy)]
pub(super) struct Release(pub Version);

impl Release {
    fn since(self, minor: u32, patch: u32) -> bool {
        self.0 >= Version::new(3, minor, patch)
    }

    /// Whether it has a fix that was released in 3.8.`in_8` and 3.9.`in_9`.
    fn has_fix(self, in_8: u32, in_9: u32) -> bool {
        self.since(9, in_9) || (self.since(8, in_8) && !self.since(9, 0))
    }

    pub fn knows(self, opcode: i32) -> bool {
        match opcode {
            CREATE..=SYNC | PING | GET_CHILDREN2 | MULTI | AUTH | SET_WATCHES | SASL | CLOSE_SESSION => true,
            CREATE2..=CREATE_CONTAINER | CREATE_TTL => self.since(5, 0),
            MULTI_READ | GET_EPHEMERALS..=ADD_WATCH => self.since(6, 0),
            WHO_AM_I => self.since(7, 0),
            _ => false,
        }
    }

    pub fn has_config_node(self) -> bool {
        self.since(5, 0)
    }

    /// Before, a connection has one mode of watch for each path, and the last one set wins.
    pub fn has_independent_watch_modes(self) -> bool {
        self.since(9, 0)
    }

    pub fn malformed_write_uses_zxid(self) -> bool {
        !self.since(9, 0)
    }

    pub fn multi_refuses_unknown_flags_whole(self) -> bool {
        self.since(9, 0)
    }

    pub fn events_carry_zxid(self) -> bool {
        self.since(9, 0)
    }

    /// Apache added this check in 3.8.4 and 3.9.2, and Debian to its 3.8.0.
    pub fn events_need_read_permission(self) -> bool {
        self.has_fix(0, 2)
    }

    pub fn exists_needs_read_permission(self) -> bool {
        self.has_fix(4, 2)
    }

    pub fn multi_answers_create2_with_stat(self) -> bool {
        self.has_fix(2, 0)
    }
}
