//! `lanternfish serve`, run as a user runs it.

mod check;
mod configuration;
mod process;
#[cfg(unix)]
mod running;
mod watching;
#[cfg(target_os = "linux")]
mod xdp;
