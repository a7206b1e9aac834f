//! The flavor for Linux in modules, built by kbuild and loaded in the x86 guest.

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempPath};
use xshell::{Shell, cmd};

use super::c_programs::{self, EXAMPLES, LOOP, has_lines, is_refused, is_small, scratch};
use crate::emulate::ModelOptions;
use crate::ffi::{Flavor, Library};
use crate::guest::KernelVersion::{self, Newest, Stable};
use crate::guest::{Arch, Guest, Kbuild};
use crate::rigs::Case;
use crate::tools;

/// Each has the kernel patch the module in another way, which its log must confirm.
const MACHINES: [(&str, KernelVersion, &str, &str); 4] = [
    ("skylake", Stable, "spectre_v2=retpoline retbleed=stuff", "Mitigation: Stuffing"),
    ("amdzen2", Stable, "spectre_v2=retpoline retbleed=unret", "untrained return thunk"),
    ("sapphirerapids", Newest, "mitigations=off", "Intel PMU driver"),
    ("amdzen4", Newest, "spectre_v2=retpoline,lfence", "Mitigation: Safe RET"),
];
/// What the kernel says of a module that is badly built or that upsets the PMU, in lower case.
const COMPLAINTS: [&str; 7] = [
    "warning:",
    "call trace",
    "unpatched return",
    "invalid padding",
    "not compiled with retpoline",
    "unchecked msr",
    "nmi received for unknown",
];
/// The most stack that a call may take, of a task's 16 KiB.
const MAX_STACK_BYTES: u64 = 8 * 1024;
const LOAD: &str = "insmod count_loop.ko && rmmod count_loop && ! grep count_loop /proc/modules";

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for machine @ (cpu, version, ..) in MACHINES {
        let claim = format!("the Linux module counts exactly and unloads as {cpu} on {version}");
        cases.push(Case::new(claim, move || counts(machine)).takes_seconds(100));
    }
    for version in [Stable, Newest] {
        let claim = format!("a Linux module with all of the library passes objtool on {version}");
        cases.push(Case::new(claim, move || passes_objtool(version)));
    }
    cases.extend([
        Case::new("the Linux module shows no number without a PMU", || {
            let logs = run(guest("no-pmu", Stable)?, &[LOAD])?;
            has_lines(
                &logs[1],
                &["instructions: this machine has no PMU", "branches: this machine has no PMU"],
            )
        })
        .takes_seconds(30),
        Case::new("a Linux module carries only what it calls", || {
            is_small(&build(Stable, &[], calling("truecount_status_text(0)[0]"))?)?;
            is_refused(is_small(&build(Stable, &[], |_| Ok(()))?), "too large")
        }),
        Case::new("a Linux module cannot call the checks", || {
            is_refused(build(Stable, &[], calling("truecount_verify(0, 0, 0)")), "more stack")
        }),
        Case::new("a Linux module's thunks are listed for patching without IBT too", without_ibt),
    ]);
    cases
}

/// Builds the example, after `edit` has changed its folder. A warning is an error.
fn build(
    version: KernelVersion,
    variables: &[&str],
    edit: impl FnOnce(&Shell) -> Result<()>,
) -> Result<TempPath> {
    let ((sh, scratch), library) = (scratch()?, Library::of(Flavor::LinuxKernel)?);
    for file in ["Kbuild", "main.c"] {
        sh.copy_file(tools::root().join(EXAMPLES).join("linux-module").join(file), file)?;
    }
    edit(&sh)?;
    let folder = format!("TRUECOUNT={}", library.folder.display());
    let said = Kbuild::new(version)?.make(scratch.path(), &[&[&*folder], variables].concat())?;
    ensure!(said.is_empty(), "{said}");
    let module = NamedTempFile::new()?.into_temp_path();
    sh.copy_file("count_loop.ko", &module)?;
    Ok(module)
}

/// Replaces the example's code by one expression.
fn calling(expression: &str) -> impl FnOnce(&Shell) -> Result<()> {
    let source = format!(
        "#include <linux/module.h>\n#include \"truecount.h\"
        static int __init start(void) {{ return {expression}; }}
        module_init(start); MODULE_DESCRIPTION(\"A test\"); MODULE_LICENSE(\"Dual MIT/GPL\");"
    );
    move |sh| Ok(sh.write_file("main.c", source)?)
}

/// A guest that has the example.
fn guest(cpu: &str, version: KernelVersion) -> Result<(Guest, TempPath)> {
    let model = ModelOptions { cpu: Some(cpu.to_owned()), ..ModelOptions::default() };
    let mut guest = Guest::new(Arch::X86_64, version)?.on(model);
    let module = build(version, &["W=1"], |_| Ok(()))?;
    guest.add_file("work/count_loop.ko", &module);
    Ok((guest, module))
}

/// The kernel's log of its boot, and then the output and the log of each script.
fn run((guest, _module): (Guest, TempPath), scripts: &[&str]) -> Result<Vec<String>> {
    let scripts = ["true"].iter().chain(scripts).map(|it| format!("({it}) 2>&1 && dmesg -c"));
    let mut logs = Vec::new();
    for output in guest.run(&Vec::from_iter(scripts))? {
        let log = String::from_utf8(output.stdout)?;
        let complaint = COMPLAINTS.into_iter().find(|words| log.to_lowercase().contains(words));
        // Of the boot's own warnings, some are about the mitigations that were asked for.
        let is_quiet = logs.is_empty() || complaint.is_none();
        ensure!(output.status == 0 && is_quiet, "status {}, {complaint:?}:\n{log}", output.status);
        ensure!(output.misuses.is_empty(), "the kernel {:?}", output.misuses);
        logs.push(log);
    }
    Ok(logs)
}

fn counts(
    (cpu, version, mitigations, confirmation): (&str, KernelVersion, &'static str, &str),
) -> Result<()> {
    let (mut guest, module) = guest(cpu, version)?;
    let every_call = build(version, &[], c_programs::every_call)?;
    guest.add_file("work/every_call.ko", &every_call);
    guest.add_perf()?;
    let scripts = [
        LOAD,
        // This leaves an event in every counter.
        &format!("perf stat -e {} true", ["branches"; 12].join(",")),
        &format!("perf stat -x, -e branches:k sh -c '{LOAD}'"),
        &format!("perf record -q -a -e cycles -c 150000 -o /dev/null sh -c '{LOAD}'"),
        LOAD,
        "insmod every_call.ko",
    ];
    let logs = run((guest.with_mitigations(mitigations), module), &scripts)?;
    let [boot, alone, _, beside_perf, sampled, after, every_call] = &logs[..] else {
        unreachable!("each script has a log");
    };
    for words in [confirmation, "NMI watchdog: Enabled"] {
        ensure!(boot.contains(words), "the kernel does not say `{words}`:\n{boot}");
    }
    [alone, beside_perf, after].into_iter().try_for_each(|log| has_lines(log, &LOOP))?;
    has_lines(sampled, &["instructions: disturbed by an NMI", "branches: disturbed by an NMI"])?;

    // perf's counter must have run on through both sizes of the loop.
    let counted =
        beside_perf.lines().find_map(|line| line.split_once(",,branches:k")?.0.parse().ok());
    ensure!(counted.is_some_and(|branches: u64| branches > 300_000), "{beside_perf}");

    c_programs::every_call_is_right(every_call, Flavor::LinuxKernel)?;
    let stack =
        every_call.lines().find_map(|line| line.split_once("stack_bytes: ")?.1.parse().ok());
    let stack: u64 = stack.context("the module did not measure its stack")?;
    ensure!(stack <= MAX_STACK_BYTES, "the calls took {stack} bytes of stack");
    Ok(())
}

/// It must also find fault with the freestanding flavor, or it has not looked.
fn passes_objtool(version: KernelVersion) -> Result<()> {
    let (sh, _folder) = scratch()?;
    let Library { archive, header, .. } = Library::of(Flavor::LinuxKernel)?;
    let names =
        cmd!(sh, "nm --extern-only --defined-only --just-symbols {archive}").quiet().read()?;
    let sum = Vec::from_iter(names.lines().map(|name| format!("(long){name}"))).join(" ^ ");
    build(version, &[], calling(&sum))?;

    sh.copy_file(header, "truecount.h")?;
    sh.copy_file(&Library::shared()?.archive, "libtruecount.a")?;
    let mixed = format!("TRUECOUNT={}", sh.current_dir().display());
    is_refused(build(version, &[&mixed], calling(&sum)), "objtool: ")
}

/// Without IBT, kbuild runs objtool on each object that it compiles, and not on the whole module.
fn without_ibt() -> Result<()> {
    let sites = |variables: &[&str]| -> Result<String> {
        let (sh, module) = (tools::shell()?, build(Stable, variables, |_| Ok(()))?);
        let table = cmd!(sh, "size --format=sysv").arg(&module).quiet().read()?;
        let row = table.lines().find_map(|line| line.strip_prefix(".return_sites"));
        let bytes = row.and_then(|row| row.split_whitespace().next());
        Ok(bytes.context("the module lists no returns")?.to_owned())
    };
    // The headers still have IBT's attributes.
    let without = sites(&["CONFIG_X86_KERNEL_IBT=", "KCFLAGS=-Wno-attributes"])?;
    let with = sites(&[])?;
    ensure!(with == without, "the list has {without} bytes, and {with} with IBT");
    Ok(())
}
