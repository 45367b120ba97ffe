//! Runs a link's SASL exchange, and reads its credentials afresh.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::LocalBoxFuture};

use super::Setup;
use crate::{
    Config, ConfigError,
    messages::Credential,
    sasl::{Exchange, SaslError, Step},
    session::LoginStep,
    transports::Endpoint,
};

/// A step, and the exchange that waits for the server's answer to it.
type Turn = Result<(LoginStep, Option<Box<dyn Exchange>>), SaslError>;

pub(super) struct Login {
    config: Arc<Config>,
    turn: Option<LocalBoxFuture<'static, Turn>>,
    exchange: Option<Box<dyn Exchange>>,
}

impl Login {
    pub fn start(setup: &Setup, server: Endpoint) -> Self {
        let (config, mechanism) = (setup.config.clone(), setup.mechanism.clone());
        let turn = async move {
            let Some(mechanism) = mechanism else { return finish(config, false).await };
            let (exchange, token) = mechanism.start(&server).await?;
            Ok((LoginStep::Token(token), Some(exchange)))
        };
        Self { config: setup.config.clone(), turn: Some(turn.boxed_local()), exchange: None }
    }

    pub fn answer(&mut self, challenge: Option<Vec<u8>>) {
        let (config, Some(mut exchange)) = (self.config.clone(), self.exchange.take()) else { return };
        self.turn = Some(Box::pin(async move {
            match exchange.step(challenge.as_deref()).await? {
                Step::Send(token) => Ok((LoginStep::Token(token), Some(exchange))),
                Step::Done => finish(config, true).await,
            }
        }));
    }

    pub fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<LoginStep, SaslError>> {
        let Some(turn) = &mut self.turn else { return Poll::Pending };
        let turn = ready!(turn.poll_unpin(cx));
        self.turn = None;
        Poll::Ready(turn.map(|(step, exchange)| {
            self.exchange = exchange;
            step
        }))
    }
}

async fn finish(config: Arc<Config>, sasl: bool) -> Turn {
    let mut credentials = Vec::new();
    if !config.auth.is_empty() {
        let read =
            tokio::task::spawn_blocking(move || read_credentials(&config).map_err(|error| error.to_string()));
        credentials =
            read.await.unwrap_or_else(|error| Err(error.to_string())).map_err(SaslError::Unavailable)?;
    }
    Ok((LoginStep::Done { sasl, credentials }, None))
}

fn read_credentials(config: &Config) -> Result<Vec<Credential>, ConfigError> {
    let read = |auth: &crate::config::AuthConfig| {
        Ok(Credential { scheme: auth.scheme.clone(), secret: Arc::new(auth.read_credential()?) })
    };
    config.auth.iter().map(read).collect()
}
