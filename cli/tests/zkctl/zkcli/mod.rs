//! zkctl in the place of zkCli.sh.

mod compared;
mod effects;
mod mode;
mod real;
mod security;
