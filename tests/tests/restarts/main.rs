//! `lanternfish --state`, stopped, killed and started again.
#![cfg(all(feature = "outside", target_os = "linux"))]

mod faults;
mod games;
mod kept;
