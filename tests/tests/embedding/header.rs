use std::{env, fs};

#[test]
fn the_header_is_what_cbindgen_writes() {
    let ffi = concat!(env!("CARGO_MANIFEST_DIR"), "/../ffi");
    let config = cbindgen::Config::from_file(format!("{ffi}/cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let mut generated = Vec::new();
    let bindings = builder.with_src(format!("{ffi}/src/lib.rs")).generate();
    bindings.unwrap().write(&mut generated);
    let path = format!("{ffi}/include/lanternfish.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read(path).unwrap() == generated,
        "the header is stale: run this test with UPDATE_HEADER=1"
    );
}
