//! Questions to the user at a terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    os::fd::AsFd,
};

use actix_zookeeper::tree::Approval;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, poll},
    sys::termios::{LocalFlags, SetArg, Termios, tcgetattr, tcsetattr},
    unistd::{getpgrp, read, tcgetpgrp},
};

use crate::{
    context::Context,
    failure::{Doing, Exit, Result},
    input::in_background,
    output::for_terminal,
};

const ASKING: &str = "cannot use the terminal";

/// Whether someone can see a question and answer it. That is never so in a script, whose input is its commands.
pub fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The option of commands that ask before they do what cannot be undone.
#[derive(clap::Args)]
pub struct Confirmation {
    /// Do not ask first on a terminal
    #[arg(short, long)]
    yes: bool,
}

impl Confirmation {
    pub fn is_waived(&self) -> bool {
        self.yes
    }

    pub fn is_needed(&self) -> bool {
        !self.yes && is_attended()
    }

    /// If a question is needed, what holds the job to the nodes that were counted for it.
    pub fn approval(&self) -> Option<Approval> {
        self.is_needed().then(Approval::default)
    }
}

/// Fails unless the user answers yes.
pub async fn confirm(cx: &Context, question: impl Display) -> Result {
    // The system would stop a background job at its read, and a job under `timeout` would stay stopped.
    if tcgetpgrp(io::stdin()).is_ok_and(|foreground| foreground != getpgrp()) {
        return Err(Exit::Usage.because(format!("cannot ask in the background: {question} Add --yes")));
    }
    let answer = cx.signals.interrupt(ask(&format!("{question} [y/N] "))).await?;
    match &answer.trim_ascii().to_ascii_lowercase()[..] {
        b"y" | b"yes" => Ok(()),
        _ => Err(Exit::Refused.because("not confirmed; nothing was changed")),
    }
}

/// Reads a line that the terminal does not show.
pub async fn ask_for_password(prompt: &str) -> Result<Vec<u8>> {
    let _hidden = HiddenInput::start()?;
    ask(prompt).await
}

async fn ask(prompt: &str) -> Result<Vec<u8>> {
    io::stderr().write_all(for_terminal(prompt).as_bytes()).doing(ASKING)?;
    let mut prompt = OpenLine { is_ended: false };
    // The thread only waits. One that read would outlive Ctrl-C and take the shell's next line.
    while !in_background(has_input).await? {}
    // A terminal gives one whole line to each read, and holds lines of at most this size.
    let mut line = [0; 4096];
    let length = read(io::stdin(), &mut line).doing(ASKING)?;
    prompt.is_ended = line[..length].ends_with(b"\n");
    Ok(line[..length].strip_suffix(b"\n").unwrap_or(&line[..length]).to_vec())
}

/// Ends the line of a prompt if the user's Enter key has not, as after Ctrl-C or Ctrl-D.
struct OpenLine {
    is_ended: bool,
}

impl Drop for OpenLine {
    fn drop(&mut self) {
        if !self.is_ended {
            let _ = writeln!(io::stderr());
        }
    }
}

/// Waits up to a second for a line.
fn has_input() -> Result<bool> {
    match poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], 1000u16) {
        Err(Errno::EINTR) => Ok(false),
        ready => Ok(ready.doing(ASKING)? > 0),
    }
}

/// Turns the terminal's echo off until it is dropped.
struct HiddenInput(Termios);

impl HiddenInput {
    fn start() -> Result<Self> {
        let before = tcgetattr(io::stdin()).doing(ASKING)?;
        let mut hidden = before.clone();
        hidden.local_flags.remove(LocalFlags::ECHO);
        hidden.local_flags.insert(LocalFlags::ECHONL);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &hidden).doing(ASKING)?;
        Ok(Self(before))
    }
}

impl Drop for HiddenInput {
    fn drop(&mut self) {
        // After a hangup there is no terminal to restore.
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}
