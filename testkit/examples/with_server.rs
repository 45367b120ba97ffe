//! Runs a command with a throwaway server, whose address is in `ZK__SERVERS`, and exits with its status.

use std::{
    env,
    error::Error,
    process::{Command, ExitCode},
};

use actix_zookeeper_testkit::Server;

fn run() -> Result<ExitCode, Box<dyn Error>> {
    let mut arguments = env::args_os().skip(1);
    let program = arguments.next().ok_or("usage: with_server COMMAND...")?;
    let server = Server::start()?;
    eprintln!("a throwaway ZooKeeper {} is at {}", server.version(), server.connect_string());
    let status = Command::new(&program)
        .args(arguments)
        .env("ZK__SERVERS", server.connect_string())
        .status()
        .map_err(|cause| format!("cannot run {program:?}: {cause}"))?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
