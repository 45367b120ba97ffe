//! Connecting with the Java client's own files.
