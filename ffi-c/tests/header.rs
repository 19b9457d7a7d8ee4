//! The committed header is what cbindgen makes of the source. `make header` rewrites it.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_committed_header_matches_the_source() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    config.after_includes = Some(format!(
        "\n#define FLOODWEIR_VERSION \"{}\"\n#define FLOODWEIR_VERSION_MAJOR {}\n#define FLOODWEIR_VERSION_MINOR {}",
        env!("CARGO_PKG_VERSION"),
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
    ));
    let bindings = cbindgen::Builder::new()
        .with_config(config)
        .with_src(root.join("src/lib.rs"))
        .generate()
        .unwrap();
    let path = root.join("../include/floodweir.h");
    if env::var_os("FLOODWEIR_WRITE_HEADER").is_some() {
        bindings.write_to_file(&path);
    }
    let mut generated = Vec::new();
    bindings.write(&mut generated);
    assert!(
        fs::read(path).unwrap() == generated,
        "include/floodweir.h is out of date: run `make header`"
    );
}
