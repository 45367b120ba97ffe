//! JKS stores. Every entry is read before the checksum is, so the fuzzer need not forge one.

#![no_main]

use actix_zookeeper::transports::{Password, Roots, Tls, TlsOptions};
use actix_zookeeper_fuzz::{file_with, fuzz_target};

fuzz_target!(|data: &[u8]| {
    let file = file_with(&[&[0xfe, 0xed, 0xfe, 0xed], data].concat());
    let mut options = TlsOptions::default();
    options.roots = Roots::TrustStore { path: file.path().into(), password: Some(Password::new("changeit")) };
    // The seed's checksum is spoilt.
    assert!(Tls::new(options).load().is_err());
});
