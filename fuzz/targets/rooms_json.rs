#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| harness::rooms_json::run(input));
