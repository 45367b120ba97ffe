//! The session and the registry, joined to a model server under a made-up clock.

mod hostile;
mod model;
mod oracle;
mod scenarios;
mod simulation;
mod world;
