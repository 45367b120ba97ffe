use actix::System;
use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::common::soon;

/// Runs `test` under actix on `cases` seeded inputs. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.
pub fn check<S: Strategy>(cases: u32, inputs: S, test: impl AsyncFn(S::Value)) {
    let config = proptest::test_runner::contextualize_config(Config {
        cases,
        rng_seed: RngSeed::Fixed(2181),
        max_shrink_time: 20_000,
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        System::new().block_on(soon(test(input)));
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
