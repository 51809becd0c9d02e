//! Names the shared library, so that a program finds it by that name and not by the path it was linked from.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let name = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux" | "android") => "-soname,liblanternfish_ffi.so",
        Ok("macos" | "ios") => "-install_name,@rpath/liblanternfish_ffi.dylib",
        _ => return,
    };
    println!("cargo::rustc-link-arg-cdylib=-Wl,{name}");
}
