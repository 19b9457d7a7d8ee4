//! Keeps the library mapped when its class loader is collected.

fn main() {
    // A thread may still have to run one of the library's thread-local destructors.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
