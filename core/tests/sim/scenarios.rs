use lanternfish_core::sim::Scenario;

fn assert_passes(scenario: Scenario) {
    if let Some(violation) = scenario.run().violation {
        let smallest = scenario.shrink();
        panic!("{smallest}\n{}\n{violation}", smallest.run_traced().trace);
    }
}

#[test]
fn the_first_seeds_break_no_rule() {
    (0..300).map(Scenario::from_seed).for_each(assert_passes);
}

#[test]
fn rooms_of_sixteen_break_no_rule() {
    (0..4).for_each(|seed| assert_passes(Scenario::with_room_of(seed, 16)));
}

#[test]
fn clusters_of_three_break_no_rule() {
    (0..20).for_each(|seed| assert_passes(Scenario::with_nodes(seed, 3)));
}

#[test]
fn a_seed_decides_every_byte_and_tracing_changes_none() {
    let mut digests = Vec::new();
    for seed in 0..10 {
        let [first, second] = [(); 2].map(|()| Scenario::from_seed(seed).run_traced());
        assert!(first.sent > 0 && first.trace.lines().count() as u64 > first.sent);
        assert_eq!(first, second);
        assert_eq!(first.digest, Scenario::from_seed(seed).run().digest);
        assert!(!digests.contains(&first.digest));
        digests.push(first.digest);
    }
}
