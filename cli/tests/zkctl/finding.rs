//! `find`, `du`, and the options of `ls` and `watch` that help to look around.
