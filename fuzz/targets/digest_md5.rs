//! A server's two DIGEST-MD5 tokens, with a line break between them.

#![no_main]

use actix_zookeeper::{
    sasl::{Exchange, Mechanism, Step},
    transports::Endpoint,
};
use actix_zookeeper_fuzz::fuzz_target;
use futures_util::FutureExt;

fn mechanism() -> Option<Box<dyn Mechanism>> {
    cfg_select! {
        fuzzing => actix_zookeeper::sasl::fuzz_digest_md5("üser", "pässword"),
        _ => None,
    }
}

fn start() -> Box<dyn Exchange> {
    let server = Endpoint { host: "zk".into(), address: ([127, 0, 0, 1], 2181).into() };
    mechanism().unwrap().start(&server).now_or_never().unwrap().unwrap().0
}

fn step(login: &mut dyn Exchange, token: &[u8]) -> Option<Step> {
    login.step(Some(token)).now_or_never().unwrap().ok()
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

fuzz_target!(|input: &[u8]| {
    let mut login = start();
    for token in input.splitn(2, |byte| *byte == b'\n') {
        assert_ne!(step(&mut *login, token), Some(Step::Done), "a server passed without the password");
    }

    // Whatever a realm and a nonce hold comes back whole, and adds no directive.
    let Some((realm, nonce)) = str::from_utf8(input).ok().and_then(|text| text.split_once('\n')) else {
        return;
    };
    let echo = format!("realm={},nonce={}", quote(realm), quote(nonce));
    let challenge = format!("{echo},charset=utf-8,algorithm=md5-sess");
    match step(&mut *start(), challenge.as_bytes()) {
        Some(Step::Send(answer)) => {
            assert!(answer.starts_with(format!("charset=utf-8,username=\"üser\",{echo},nc=").as_bytes()));
        }
        other => assert!(other.is_none() && challenge.len() > 2048),
    }
});
