//! Stages `hyperparams/` and `zoo/` in the build folder, from where maturin puts them inside the package.

use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    let out_dir = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    for name in ["hyperparams", "zoo"] {
        let source = Path::new("..").join(name);
        println!("cargo::rerun-if-changed={}", source.display());
        let staged = Path::new(&out_dir).join(name);
        if staged.exists() {
            fs::remove_dir_all(&staged)?;
        }
        copy_folder(&source, &staged)?;
    }
    Ok(())
}

fn copy_folder(source: &Path, copy: &Path) -> io::Result<()> {
    fs::create_dir(copy)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let target = copy.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
