//! The progress of long work, on a terminal only.

use std::time::{Duration, Instant};

use actix_zookeeper::{Client, messages::CountDescendants};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows no bar.
const QUIET_START: Duration = Duration::from_millis(300);

/// Counts nodes, and takes its bar off the screen when it is dropped.
pub struct Meter {
    bar: ProgressBar,
    started: Instant,
    is_wanted: bool,
}

impl Meter {
    pub fn new(verb: &'static str, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => "{msg} [{bar:30}] {human_pos}/{human_len} nodes, {eta} left",
            None => "{msg} {human_pos} nodes",
        };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style.progress_chars("=> ")).with_message(verb);
        Self { bar, started: Instant::now(), is_wanted: !ProgressDrawTarget::stderr().is_hidden() }
    }

    /// For work on each node of a subtree. Counting them costs the server a scan, so only a terminal gets a total.
    pub async fn over(verb: &'static str, zk: &Client, path: &str) -> Self {
        let meter = Self::new(verb, None);
        if meter.is_wanted
            && let Ok(descendants) = zk.send(CountDescendants::new(path)).await
        {
            return Self::new(verb, Some(descendants as u64 + 1));
        }
        meter
    }

    /// Only counts, for when results go to the same screen.
    pub fn hide(&mut self) {
        self.is_wanted = false;
    }

    pub fn set(&self, nodes: u64) {
        self.bar.set_position(nodes);
        if self.is_wanted && self.started.elapsed() > QUIET_START && self.bar.is_hidden() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }

    pub fn nodes(&self) -> u64 {
        self.bar.position()
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
