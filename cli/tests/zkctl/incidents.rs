//! `status`, `top`, `sessions` and `locks`.
