//! Has no code. `cargo install` builds each program with only the features that it asks for, and
//! one that differs rebuilds every crate above it. Through this manifest each asks for those of the
//! whole workspace, so the three builds and the tests share one set of compiled dependencies.
//!
//! To find a feature that is missing here, compare `cargo tree --format '{p} {f}'` for `--workspace`
//! with that for `-p PROGRAM`.
