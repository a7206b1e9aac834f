//! Builds modules for the x86 guest, with its kernel's own headers, compiler and objtool.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use anyhow::{Result, ensure};
use walkdir::WalkDir;
use xshell::cmd;

use super::{Arch, KernelVersion, debian, kernel};
use crate::tools;

/// Tells the unpacked programs and makefiles where they are.
const ROOT_VARIABLE: &str = "TRUECOUNT_KBUILD_ROOT";

/// One kernel's build tree.
#[derive(Debug)]
pub struct Kbuild {
    root: PathBuf,
    tree: PathBuf,
}

impl Kbuild {
    /// Downloads it, once.
    pub fn new(version: KernelVersion) -> Result<Self> {
        tools::need(&[("make", "make")])?;
        let release = kernel::release(Arch::X86_64, version)?;
        let tree = PathBuf::from(format!("usr/src/linux-headers-{release}"));
        let adapt = |root: &Path| relocate(root, &tree);
        let root = debian::kernel_headers(&release, version == KernelVersion::Newest, adapt)?;
        Ok(Self { tree: root.join(tree), root })
    }

    /// Builds the modules of a folder in place, and returns the warnings.
    pub fn make(&self, folder: &Path, variables: &[&str]) -> Result<String> {
        let (sh, tree, path) =
            (tools::shell()?, &self.tree, env::var_os("PATH").unwrap_or_default());
        let path = iter::once(self.root.join("usr/bin")).chain(env::split_paths(&path));
        let made = cmd!(sh, "make --silent -C {tree} M={folder} {variables...} modules")
            .env(ROOT_VARIABLE, &self.root)
            .env("PATH", env::join_paths(path)?)
            .quiet()
            .ignore_status()
            .output()?;
        let said = String::from_utf8_lossy(&made.stdout) + String::from_utf8_lossy(&made.stderr);
        ensure!(made.status.success(), "{said}");
        Ok(said.into_owned())
    }
}

/// Lets the packages run where they are unpacked. Their programs were built for another release
/// than this machine's, so each is replaced by a script that starts it with its own loader.
fn relocate(root: &Path, tree: &Path) -> Result<()> {
    let makefile = root.join(tree).join("Makefile");
    let moved = format!("$({ROOT_VARIABLE})/usr/src/");
    fs::write(&makefile, fs::read_to_string(&makefile)?.replace("/usr/src/", &moved))?;

    for entry in WalkDir::new(root).into_iter().collect::<Result<Vec<_>, _>>()? {
        if !entry.file_type().is_file() || !is_program(entry.path())? {
            continue;
        }
        let real = PathBuf::from(format!("{}.elf", entry.path().display()));
        fs::rename(entry.path(), &real)?;
        let script = format!(
            "#!/bin/sh
libraries=\"${ROOT_VARIABLE}/usr/lib/x86_64-linux-gnu\"
exec \"$libraries/ld-linux-x86-64.so.2\" --library-path \"$libraries\" --argv0 \"$0\" \
\"${ROOT_VARIABLE}/{}\" \"$@\"
",
            real.strip_prefix(root)?.display()
        );
        fs::write(entry.path(), script)?;
        fs::set_permissions(entry.path(), fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn is_program(path: &Path) -> Result<bool> {
    let (mut file, mut magic) = (File::open(path)?, [0; 4]);
    let is_library = path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"));
    let is_executable = file.metadata()?.permissions().mode() & 0o111 != 0;
    Ok(is_executable && !is_library && file.read_exact(&mut magic).is_ok() && magic == *b"\x7fELF")
}
