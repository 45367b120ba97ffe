//! Runs the clients' process, and keeps its history.

use std::{
    collections::BTreeSet,
    env,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::{Child, Command, Stdio},
    sync::{Arc, mpsc},
    thread,
};

use actix_zookeeper::messages::SavedSession;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use parking_lot::{Mutex, MutexGuard};

use crate::{
    Verdict,
    checks::Violation,
    clients::member_name,
    common::PATIENCE,
    eventually,
    history::{Answer, History, Record, Write},
    protocol::{self, Instruction, MEMBERS, Report, Usage, View},
};

/// Set in the child's environment.
pub const CHILD: &str = "CHAOS_CLIENTS";

pub struct Remote {
    child: Child,
    socket: UnixStream,
    answers: Mutex<mpsc::Receiver<Report>>,
    history: Arc<Mutex<History>>,
}

impl Remote {
    pub fn start() -> Self {
        let (socket, theirs) = UnixStream::pair().unwrap();
        let child = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
            .env(CHILD, "1")
            // One heap, and buffers that go back to the system: resident memory then follows what is in use.
            .env("MALLOC_ARENA_MAX", "1")
            .env("MALLOC_MMAP_THRESHOLD_", "16384")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let history = Arc::new(Mutex::new(History::default()));
        let (answer, answers) = mpsc::channel();
        let (reports, recorder) = (protocol::receive(socket.try_clone().unwrap()), history.clone());
        thread::spawn(move || {
            reports.for_each(|report| match report {
                Report::Record(record) => recorder.lock().records.push(record),
                report => drop(answer.send(report)),
            })
        });
        Self { child, socket, answers: Mutex::new(answers), history }
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub fn instruct(&self, instruction: &Instruction) {
        protocol::send(&self.socket, instruction);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    pub fn usage(&self) -> Verdict<Usage> {
        let Report::Usage(usage) = self.ask(&Instruction::Measure, "measuring")? else { unreachable!() };
        Ok(usage)
    }

    pub fn views(&self) -> Verdict<Vec<View>> {
        let Report::Views(views) = self.ask(&Instruction::Show, "reading counters")? else { unreachable!() };
        Ok(views)
    }

    /// Waits until each member has had another write acknowledged, and then until all stand still.
    pub fn pause_once_all_work(&self) -> Verdict {
        let since = self.history().len();
        eventually(|| {
            let mut stuck: BTreeSet<_> = (0..MEMBERS).map(member_name).collect();
            for record in &self.history().records[since..] {
                if let Record::Write(Write { client, answer: Answer::Acknowledged(_), .. }) = record {
                    stuck.remove(client);
                }
            }
            let views = self.views()?.into_iter().filter(|view| stuck.contains(&view.name));
            let evidence = views.map(|view| format!("{} gets no write through: {}", view.name, view.status));
            crate::verdict(
                evidence.map(|evidence| Violation::new("every client recovers", evidence)).collect(),
            )
        })?;
        self.ask(&Instruction::Pause, "a step of the load").map(drop)
    }

    pub fn latest_session(&self, name: &str) -> Option<SavedSession> {
        self.history().records.iter().rev().find_map(|record| match record {
            Record::Connected { client, session } if client == name => Some(session.clone()),
            _ => None,
        })
    }

    fn ask(&self, instruction: &Instruction, what: &str) -> Verdict<Report> {
        self.instruct(instruction);
        let answer = self.answers.lock().recv_timeout(PATIENCE);
        answer.map_err(|error| vec![Violation::new("every call ends", format!("{what}: {error}"))])
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
