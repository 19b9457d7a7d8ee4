//! Gives the shared library the name that it is installed under.

use std::env;

fn main() {
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    let name = if cfg!(feature = "full") { "floodweir" } else { "floodweir-engine" };
    if env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/lib{name}.{major}.dylib");
    } else if env::var_os("CARGO_CFG_UNIX").is_some() {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,lib{name}.so.{major}");
        // Thread-local destructors live in the library, so dlclose must leave it mapped.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
