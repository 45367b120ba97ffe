//! A pseudo-terminal with a keyboard and a screen.

use std::{fs::File, io::Write};

use nix::pty::{Winsize, openpty};

use crate::running::{Capture, Place, Process, ZKCTL};

pub struct Terminal {
    keyboard: File,
    pub screen: Capture,
    pub process: Process,
}

impl Terminal {
    pub fn open(place: &Place, arguments: &[&str]) -> Self {
        Self::run(place, ZKCTL, arguments)
    }

    pub fn run(place: &Place, program: &str, arguments: &[&str]) -> Self {
        let pair = openpty(&Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let end = || pair.slave.try_clone().unwrap();
        // `setsid` makes it the controlling terminal, so that Ctrl-C becomes a signal.
        let mut command = place.program("setsid");
        command.args(["--ctty", "env", "--default-signal", program]).args(arguments).env("TERM", "xterm");
        let process = Process(command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap());
        let keyboard = File::from(pair.master);
        Self { screen: Capture::new(keyboard.try_clone().unwrap()), keyboard, process }
    }

    pub fn shell(place: &Place) -> Self {
        let mut terminal = Self::open(place, &[]);
        terminal.screen.expect(" connected] /> ");
        terminal
    }

    /// Types `keys`, and returns what the screen shows before `wanted`.
    #[track_caller]
    pub fn press(&mut self, keys: &str, wanted: &str) -> String {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self.screen.expect(wanted)
    }

    /// Finishes a line, and returns what is printed before the next prompt.
    #[track_caller]
    pub fn enter(&mut self, keys: &str) -> String {
        self.press(&format!("{keys}\r"), "\n");
        let printed = self.screen.expect("] /");
        self.screen.expect("> ");
        printed
    }
}
