//! ZooKeeper itself can lose a committed write when members crash. Its transaction logs tell that from a client's lie.

use std::fs;

use actix_zookeeper_testkit::{Ensemble, Server};

use crate::history::{Answer, History};

/// Excuses a missing write only if a server has logged the very name that the caller was given.
pub fn note(history: &mut History, ensemble: &Ensemble) {
    let missing: Vec<_> = history
        .writes()
        .filter(|write| history.applications(write).next().is_none())
        .filter(|write| !history.lost_by_servers.contains(&write.id))
        .filter_map(|write| match &write.answer {
            Answer::Acknowledged(name) => Some((write.id.clone(), name.clone())),
            _ => None,
        })
        .collect();
    if missing.is_empty() {
        return;
    }
    let logs: Vec<_> = ensemble.members().iter().map(transaction_logs).collect();
    for (id, name) in missing {
        let is_logged: Vec<_> = logs.iter().map(|log| log.contains(&name)).collect();
        if is_logged.contains(&true) {
            println!("the servers have lost {name}; in each one's transaction log: {is_logged:?}");
            history.lost_by_servers.insert(id);
        }
    }
}

/// Excuses a missing job only if a server has logged its put, and none has logged a worker's claim on it.
pub fn has_lost_job(id: &str, ensemble: &Ensemble) -> bool {
    let logs: String = ensemble.members().iter().map(transaction_logs).collect();
    logs.contains(&format!("job-{id}-")) && !logs.contains(&format!("claims/{id}"))
}

/// The files are binary, but paths are in them as text.
fn transaction_logs(server: &Server) -> String {
    let files = fs::read_dir(server.directory().join("version-2")).unwrap().map(Result::unwrap);
    let logs = files.filter(|file| file.file_name().to_string_lossy().starts_with("log."));
    logs.map(|log| String::from_utf8_lossy(&fs::read(log.path()).unwrap_or_default()).into_owned()).collect()
}
