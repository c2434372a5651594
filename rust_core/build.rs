//! Stages `hyperparams/` in the build folder, from where maturin puts it inside the package.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    let source = Path::new("../hyperparams");
    println!("cargo::rerun-if-changed={}", source.display());
    let out_dir = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let staged = Path::new(&out_dir).join("hyperparams");
    if staged.exists() {
        fs::remove_dir_all(&staged)?;
    }
    fs::create_dir(&staged)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        fs::copy(entry.path(), staged.join(entry.file_name()))?;
    }
    Ok(())
}
