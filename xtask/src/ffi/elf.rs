//! Makes an ELF archive that defines only the library's own functions.

use std::path::Path;

use anyhow::Result;
use xshell::cmd;

use super::Flavor;
use crate::tools;

/// The checks need about twice the 16 KiB of stack that Linux gives a task. Their workloads also
/// count bare returns and indirect branches, which a thunk would change.
const NOT_FOR_LINUX: &str = "truecount_verify";

/// Binds all that the library calls into one object, and hides it there. Each function and
/// constant keeps its own section, so that the host's linker can drop it.
pub fn isolate(flavor: Flavor, whole: &Path, archive: &Path) -> Result<()> {
    tools::need(&[("ld", "binutils")])?;
    let (sh, is_for_linux) = (tools::shell()?, flavor == Flavor::LinuxKernel);
    let scratch = sh.create_temp_dir()?;
    let object = scratch.path().join("truecount.o");

    let symbols = cmd!(sh, "nm --extern-only --defined-only --just-symbols {whole}");
    let symbols = symbols.quiet().ignore_stderr().read()?;
    let ours = symbols.lines().filter(|name| name.starts_with("truecount_"));
    let offered = ours.filter(|name| !(is_for_linux && *name == NOT_FOR_LINUX));
    let roots = offered.map(|name| format!("--undefined={name}"));
    cmd!(sh, "ld --relocatable --gc-sections --force-group-allocation {roots...}")
        .args([whole.as_os_str(), "-o".as_ref(), object.as_os_str()])
        .quiet()
        .run()?;

    // objtool finds functions by their symbols, and an oops shows them. The list of patchable
    // entries, which Linux does not read, would keep every function in a module.
    let strip = if is_for_linux {
        "--remove-section=__patchable_function_entries"
    } else {
        "--strip-unneeded"
    };
    cmd!(sh, "objcopy --strip-debug {strip} --wildcard {object}")
        .args(["--keep-global-symbol=truecount_*", "--remove-section=.llvm*"])
        .quiet()
        .run()?;
    Ok(cmd!(sh, "ar crsD {archive} {object}").quiet().run()?)
}
