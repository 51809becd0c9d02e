//! The `lanternfish` command.

fn main() {}
