//! Many clients on a real ensemble under random faults; see `README.md` beside this file.
//!
//! This process runs the servers, the faults and the checks. The clients run in a child process, where descriptors,
//! threads and memory are theirs alone.

mod audit;
mod checks;
mod clients;
#[path = "../common/mod.rs"]
mod common;
mod evidence;
mod faults;
mod history;
mod protocol;
mod remote;
mod rivals;
mod server_losses;
mod stage;
mod totals;

use std::{
    env, thread,
    time::{Duration, Instant},
};

use crate::{
    audit::Auditor,
    checks::Violation,
    common::PATIENCE,
    faults::Schedule,
    protocol::{Instruction, Usage},
    remote::Remote,
    stage::Stage,
};

#[test]
fn promises_hold_under_faults() {
    if env::var_os(remote::CHILD).is_some() {
        return clients::serve();
    }
    let duration = env::var("CHAOS_DURATION").map_or(Duration::from_secs(15), |text| {
        humantime::parse_duration(&text).expect("CHAOS_DURATION must be a time, such as 90s or 30m")
    });
    let seed =
        env::var("CHAOS_SEED").map_or(1, |text| text.parse().expect("CHAOS_SEED must be a whole number"));

    let stage = Stage::start();
    let version = stage.ensemble.members()[0].version();
    println!("chaos for {} with seed {seed}, on ZooKeeper {version}", humantime::format_duration(duration));
    let mut run = Run {
        auditor: Auditor::start(&stage.ensemble),
        remote: Remote::start(),
        schedule: Schedule::new(seed),
        stage,
    };
    let verdict = run.for_at_least(duration, seed);
    totals::print(&run.remote.history(), run.schedule.injected());
    if let Err(violations) = verdict {
        evidence::print(&violations);
        evidence::keep(&run.remote.history(), &run.stage.ensemble);
        panic!("a check has failed; the same faults come with: scripts/chaos {}s {seed}", duration.as_secs());
    }
}

struct Run {
    auditor: Auditor,
    remote: Remote,
    schedule: Schedule,
    stage: Stage,
}

type Verdict<T = ()> = Result<T, Vec<Violation>>;

impl Run {
    fn for_at_least(&mut self, duration: Duration, seed: u64) -> Verdict {
        let before = self.remote.usage()?;
        self.remote.instruct(&Instruction::Open(self.stage.plan(seed)));
        let first = self.settle()?;
        let (start, mut checked) = (Instant::now(), 0);
        let last = loop {
            self.remote.instruct(&Instruction::Resume);
            self.schedule.play_round(&self.stage, &self.remote);
            let usage = self.settle()?;
            println!("{:9}{usage}", "");
            let (is_over, mut history) = (start.elapsed() >= duration, self.remote.history());
            // Often enough to stop a long run early, and seldom enough to stay linear.
            if is_over || history.len() > checked + checked / 4 {
                checked = history.len();
                server_losses::note(&mut history, &self.stage.ensemble);
                verdict(checks::of_history(&history))?;
            }
            if is_over {
                break usage;
            }
        };
        println!("faults ended after {:.0?}", start.elapsed());
        self.remote.instruct(&Instruction::Close);
        eventually(|| {
            let after = self.remote.usage()?;
            verdict(checks::resources::check(before, first, last, after))?;
            println!("before: {before}\nfirst audit: {first}\nlast audit: {last}\nclosed: {after}");
            Ok(())
        })
    }

    /// Audits after every round, since the next expiry would sweep an orphan away and reload a wrong cache.
    fn settle(&self) -> Verdict<Usage> {
        self.remote.pause_once_all_work()?;
        eventually(|| {
            let (truth, views) = (self.auditor.read()?, self.remote.views()?);
            verdict(checks::of_audit(&truth, &views))?;
            let is_lost = |id: &str| server_losses::has_lost_job(id, &self.stage.ensemble);
            verdict(checks::jobs::check(&self.remote.history(), &truth, is_lost))?;
            self.auditor.collect_ledger(&mut self.remote.history())
        })?;
        self.remote.usage()
    }
}

fn verdict(violations: Vec<Violation>) -> Verdict {
    if violations.is_empty() { Ok(()) } else { Err(violations) }
}

fn eventually(mut attempt: impl FnMut() -> Verdict) -> Verdict {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => {
                thread::sleep(Duration::from_millis(50) + start.elapsed() / 4)
            }
            verdict => return verdict,
        }
    }
}
