//! Keeps what a snippet prints, for its test to look at.

use std::cell::RefCell;

use crate::common::until;

thread_local! {
    pub static LINES: RefCell<Vec<String>> = RefCell::default();
}

macro_rules! println {
    ($($format:tt)*) => {{
        let line = format!($($format)*);
        std::println!("{line}");
        $crate::printed::LINES.with_borrow_mut(|lines| lines.push(line))
    }};
}

/// What this test has printed so far.
pub fn printed() -> Vec<String> {
    LINES.with_borrow(Vec::clone)
}

/// Waits until the last line begins with `start`.
pub async fn prints(start: &str) {
    until(async || printed().last().is_some_and(|line| line.starts_with(start))).await;
}
