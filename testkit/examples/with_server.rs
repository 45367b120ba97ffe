//! Runs a command with a throwaway server, whose address is in `ZK__SERVERS`, and exits with its status.

use std::{
    env,
    error::Error,
    ffi::OsString,
    process::{Command, ExitCode},
    time::UNIX_EPOCH,
};

use actix_zookeeper_testkit::{MemoryServer, Server, model::Settings};
use tokio::runtime::Runtime;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn run(server: &str, address: &str, program: &OsString, arguments: &[OsString]) -> Result<ExitCode> {
    eprintln!("a throwaway {server} is at {address}");
    let status = Command::new(program)
        .args(arguments)
        .env("ZK__SERVERS", address)
        .status()
        .map_err(|cause| format!("cannot run {program:?}: {cause}"))?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

fn serve(arguments: &[OsString]) -> Result<ExitCode> {
    match arguments {
        [flag, program, arguments @ ..] if flag == "--in-memory" => {
            let (runtime, settings) = (Runtime::new()?, Settings::default().unix_time(UNIX_EPOCH.elapsed()?));
            let loopback = runtime.block_on(async { MemoryServer::start_with(settings).listen().await })?;
            run("in-memory ZooKeeper", &loopback.connect_string(), program, arguments)
        }
        [program, arguments @ ..] if !program.to_string_lossy().starts_with('-') => {
            let server = Server::start()?;
            run(&format!("ZooKeeper {}", server.version()), &server.connect_string(), program, arguments)
        }
        _ => Err("usage: with-server [--in-memory] COMMAND...".into()),
    }
}

fn main() -> ExitCode {
    serve(&Vec::from_iter(env::args_os().skip(1))).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
