//! The header beside each kind of C and C++ that includes it.

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::c_programs::{STRICT, is_refused, scratch};
use crate::ffi::Flavor::{self, Freestanding, LinuxKernel, Uefi};
use crate::ffi::HEADER;
use crate::rigs::Case;
use crate::tools;

const OURS: &str = "#include \"truecount.h\"\n";
const STANDARD: &str = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n";
const USES_TYPES: &str = "uint64_t wide; size_t size; bool flag; void *pointer = NULL;\n";
/// These differ from the compiler's own.
const OWN_TYPES: &str = "typedef unsigned long long uint64_t, size_t; typedef long long int64_t;
    typedef unsigned uint32_t; typedef int int32_t; typedef unsigned char uint8_t, bool;\n";
/// What the header meets of EDK II's `Base.h`, and of its flags for GCC.
const EDK_II: &str = "#pragma GCC visibility push(hidden)\n#define MDE_CPU_X64
    #define NULL ((void *)0)\ntypedef unsigned long long UINT64;\n";
const GNU_EFI: &str = "#include <efi.h>\n#include <efilib.h>\n";
const WINDOWS: &str = "clang --target=x86_64-unknown-windows";

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("the C header compiles with the standard headers or without, by GCC", || {
            tools::need(&[("gcc", "gcc")])?;
            ["gcc -std=c99 -pedantic", "gcc -std=gnu2x"].into_iter().try_for_each(suits_c)
        })
        .quick(),
        Case::new("the C header does so by Clang, as C++, and beside gnu-efi", suits_others),
        Case::new("the C header makes a callback of the wrong convention an error", conventions),
        Case::new("the C header sends only generic literals to the small lookup", lookups),
        Case::new("the C header refuses the wrong flavor, and kernels with kCFI", refuses),
    ]
}

/// Compiles the pieces of a file. The error holds what the compiler said.
fn compile(flavor: Flavor, compiler: &str, pieces: &[&str]) -> Result<()> {
    let (sh, _folder) = scratch()?;
    sh.write_file("truecount.h", flavor.header(&sh.read_file(tools::root().join(HEADER))?)?)?;
    sh.write_file("main.c", pieces.concat())?;
    let (program, options) = compiler.split_once(' ').unwrap_or((compiler, ""));
    let command = cmd!(sh, "{program} -fsyntax-only").args(options.split_whitespace());
    let said = tools::without_warnings(command.arg("main.c"));
    said.map(drop).with_context(|| format!("{compiler}:\n{}", pieces.concat()))
}

fn strictly(flavor: Flavor, compiler: &str, pieces: &[&str]) -> Result<()> {
    compile(flavor, &format!("{compiler} {} -Wundef", STRICT.join(" ")), pieces)
}

/// A host whose callback has that convention, and takes a pointer to that type.
fn host(convention: &str, wide: &str) -> String {
    format!(
        "static void {convention} leaf(void *c, unsigned l, unsigned s, unsigned *r) {{
            (void)c; *r = l + s;
        }}
        truecount_host host = {{.cpuid = leaf}};
        truecount_count count; {wide} *value = &count.value;\n"
    )
}

fn suits_c(compiler: &str) -> Result<()> {
    let (bare, host) = (&format!("{compiler} -nostdinc"), |wide| host("TRUECOUNT_CALL", wide));
    strictly(Freestanding, compiler, &[OURS, USES_TYPES, &host("uint64_t")])?;
    strictly(Freestanding, compiler, &[OURS, STANDARD, USES_TYPES])?;
    strictly(Freestanding, compiler, &[STANDARD, OURS, USES_TYPES])?;
    strictly(Freestanding, bare, &[OURS, &host("unsigned long")])?;
    strictly(Freestanding, bare, &[EDK_II, OURS, &host("UINT64")])?;
    // In C23 `bool` is a keyword.
    if !compiler.contains("2x") {
        strictly(Freestanding, bare, &[OURS, OWN_TYPES])?;
        strictly(Freestanding, bare, &[OWN_TYPES, OURS, "uint64_t wide; bool flag;\n"])?;
        let own = ["#define TRUECOUNT_NO_INCLUDES\n", OWN_TYPES, OURS, &host("uint64_t")];
        strictly(Freestanding, compiler, &own)?;
    }
    Ok(())
}

fn suits_others() -> Result<()> {
    tools::need(&[("g++", "g++"), ("clang", "clang"), ("/usr/include/efi/efi.h", "gnu-efi")])?;
    suits_c("clang -std=c11 -pedantic")?;
    for compiler in ["g++ -xc++ -std=c++11 -pedantic", "clang -xc++ -std=c++20"] {
        strictly(Freestanding, compiler, &[OURS, USES_TYPES])?;
        strictly(Freestanding, &format!("{compiler} -nostdinc"), &[OURS])?;
    }
    for options in ["-ffreestanding", "-nostdinc", "-xc++ -nostdinc"] {
        strictly(Uefi, &format!("{WINDOWS} {options}"), &[OURS])?;
    }
    let gnu_efi = "gcc -ffreestanding -fshort-wchar -DGNU_EFI_USE_MS_ABI \
        -isystem /usr/include/efi -isystem /usr/include/efi/x86_64";
    let host = host("TRUECOUNT_CALL", "UINT64");
    strictly(Freestanding, gnu_efi, &[GNU_EFI, OURS, &host])?;
    strictly(Freestanding, gnu_efi, &[OURS, GNU_EFI, &host])
}

/// With no option that turns a warning into an error.
fn conventions() -> Result<()> {
    tools::need(&[("gcc", "gcc"), ("clang", "clang")])?;
    for (flavor, compiler, wrong) in [
        (Freestanding, "gcc -mabi=ms", ""),
        (Freestanding, "gcc", "__attribute__((ms_abi))"),
        (Freestanding, "clang", "__attribute__((ms_abi))"),
        (Uefi, &format!("{WINDOWS} -ffreestanding"), "__attribute__((sysv_abi))"),
    ] {
        compile(flavor, compiler, &[OURS, &host("TRUECOUNT_CALL", "uint64_t")])?;
        is_refused(compile(flavor, compiler, &[OURS, &host(wrong, "uint64_t")]), "incompatible")?;
    }
    Ok(())
}

fn lookups() -> Result<()> {
    tools::need(&[("gcc", "gcc"), ("clang", "clang"), ("nm", "binutils")])?;
    let (sh, _folder) = scratch()?;
    sh.copy_file(tools::root().join(HEADER), "truecount.h")?;
    for (spec, called) in [
        ("\"branch-misses\"", "truecount_lookup_generic"),
        ("CYCLES", "truecount_lookup_generic"),
        ("\"cycles:k\"", "truecount_lookup"),
        ("\"cycles\" \":k\"", "truecount_lookup"),
        ("*specs++", "truecount_lookup"),
        ("NULL", "truecount_lookup"),
    ] {
        let source = format!(
            "{OURS}#define CYCLES \"cycles\"
            const char **specs;
            void call(void) {{ truecount_lookup(NULL, {spec}, NULL); }}"
        );
        sh.write_file("main.c", source)?;
        for (compiler, level) in
            [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2")]
        {
            let compile =
                cmd!(sh, "{compiler} {STRICT...} {level} -ffreestanding -fno-pie -c main.c");
            tools::without_warnings(compile)?;
            let needed = cmd!(sh, "nm --undefined-only --just-symbols main.o").quiet().read()?;
            ensure!(needed == called, "with {spec}, {compiler} {level} needs {needed}");
        }
    }
    Ok(())
}

fn refuses() -> Result<()> {
    tools::need(&[("gcc", "gcc"), ("clang", "clang")])?;
    for (flavor, compiler, words) in [
        (Freestanding, WINDOWS, "--flavor uefi"),
        (Freestanding, "gcc -D__KERNEL__ -DKBUILD_MODNAME -DMODULE", "--flavor linux-kernel"),
        (Uefi, "gcc", "--flavor freestanding"),
        (LinuxKernel, "gcc", "--flavor freestanding"),
        (LinuxKernel, "gcc -D__KERNEL__ -DCONFIG_CFI_CLANG", "kCFI"),
        (LinuxKernel, "gcc -D__KERNEL__ -DCONFIG_CFI", "kCFI"),
        (LinuxKernel, "gcc -D__KERNEL__", "CONFIG_MITIGATION_RETHUNK"),
    ] {
        is_refused(compile(flavor, compiler, &[OURS]), words)?;
    }
    // Other kernels define this too.
    compile(Freestanding, "gcc -D__KERNEL__", &[OURS, USES_TYPES])
}
