//! Whole scenarios, through every check of the simulator. The input picks the peers and the script.

use lanternfish_core::sim::Scenario;

/// On a violation, prints the smallest scenario that shows it and the trace of that.
pub fn run(input: &[u8]) {
    let scenario = Scenario::from_bytes(input);
    if let Some(violation) = scenario.run().violation {
        let smallest = scenario.shrink();
        panic!("{smallest}\n{}\n{violation}", smallest.run_traced().trace);
    }
}
