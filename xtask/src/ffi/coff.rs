//! Makes a COFF archive whose symbols are all the library's own.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::tools;

/// Bitcode, unwind tables, and a directive that has the linker look for `_fltused`.
const UNWANTED: [&str; 3] = [".llvm*", ".eh_frame", ".drectve"];

/// COFF has no partial link to hide symbols in. So this keeps the members that the library calls,
/// and renames all that they define.
pub fn isolate(whole: &Path, archive: &Path) -> Result<()> {
    tools::need(&[("llvm-objcopy", "llvm")])?;
    let sh = tools::shell()?;
    let scratch = sh.create_temp_dir()?;
    sh.change_dir(scratch.path());
    cmd!(sh, "llvm-ar x {whole}").quiet().run()?;
    let members = called(&members(&sh)?)?;

    let mut objects = Vec::new();
    for (index, (file, member)) in members.iter().enumerate() {
        let object = format!("truecount{index}.obj");
        let names = member.defined.iter().chain(&member.undefined);
        let renames = names.map(|name| format!("--redefine-sym={name}={}", member.renamed(name)));
        cmd!(sh, "llvm-objcopy --strip-debug {renames...} {file} {object}")
            .args(UNWANTED.map(|sections| format!("--remove-section={sections}")))
            .quiet()
            .run()?;
        let mut bytes = sh.read_binary_file(&object)?;
        make_droppable(&mut bytes).with_context(|| format!("{file} is no COFF object"))?;
        sh.write_file(&object, bytes)?;
        objects.push(object);
    }
    Ok(cmd!(sh, "llvm-ar crsD {archive} {objects...}").quiet().run()?)
}

fn is_ours(name: &str) -> bool {
    name.starts_with("truecount_")
}

/// An object's external symbols.
#[derive(Clone, Default)]
struct Member {
    defined: Vec<String>,
    undefined: Vec<String>,
}

impl Member {
    /// What this object will call a symbol. The header gives the library's functions their suffix too.
    ///
    /// A weak symbol, such as `memcpy`, is an alias of `.weak.memcpy.default`. GNU ld cannot follow
    /// that from another object, so the definition takes the alias's place.
    fn renamed(&self, name: &str) -> String {
        fn alias_of(name: &str) -> Option<&str> {
            Some(name.strip_prefix(".weak.")?.split_once(".default")?.0)
        }
        if is_ours(name) {
            format!("{name}_uefi")
        } else if self.defined.iter().any(|other| alias_of(other) == Some(name)) {
            format!("truecount_private_weak_{name}")
        } else {
            format!("truecount_private_{}", alias_of(name).unwrap_or(name))
        }
    }
}

type Members = BTreeMap<String, Member>;

/// The objects in the shell's working directory.
fn members(sh: &Shell) -> Result<Members> {
    let files = sh.read_dir(".")?;
    let names = files.iter().filter_map(|path| path.file_name());
    // Prebuilt objects carry bitcode, which an older LLVM cannot read.
    let symbols = cmd!(sh, "llvm-nm --no-llvm-bc --extern-only --portability --print-file-name");
    let mut members = Members::new();
    for line in tools::without_warnings(symbols.args(names))?.lines() {
        if let [file, name, kind, ..] = line.split(' ').collect::<Vec<_>>()[..] {
            let member = members.entry(file.trim_end_matches(':').to_owned()).or_default();
            if kind == "U" { &mut member.undefined } else { &mut member.defined }.push(name.into());
        }
    }
    Ok(members)
}

/// Those that a linker would take for the library's functions.
fn called(members: &Members) -> Result<Members> {
    let defined = members.values().flat_map(|member| &member.defined);
    let mut wanted = Vec::from_iter(defined.filter(|name| is_ours(name)));
    ensure!(!wanted.is_empty(), "Rust's archive has none of the library's functions");
    let mut called = Members::new();
    while let Some(name) = wanted.pop() {
        let found = members.iter().find(|(_, member)| member.defined.contains(name));
        let (file, member) = found.with_context(|| format!("the library needs {name}"))?;
        if called.insert(file.clone(), member.clone()).is_none() {
            wanted.extend(&member.undefined);
        }
    }
    Ok(called)
}

/// Makes a COMDAT of each section that holds a naked function. rustc does not, and /OPT:REF drops
/// nothing else. The offsets are those of Microsoft's "PE Format".
fn make_droppable(object: &mut [u8]) -> Option<()> {
    const FILE_HEADER_BYTES: usize = 20;
    const SECTION_BYTES: usize = 40;
    const SYMBOL_BYTES: usize = 18;
    const SCN_CNT_CODE: u32 = 0x20;
    const SCN_LNK_COMDAT: u32 = 0x1000;
    const SYM_CLASS_STATIC: u8 = 3;
    const COMDAT_SELECT_NODUPLICATES: u8 = 1;
    let word = |bytes: &[u8], at| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));

    let (table, symbols) = (word(object, 8)? as usize, word(object, 12)? as usize);
    let mut symbol = table;
    while symbol < table + symbols * SYMBOL_BYTES {
        let &[.., low, high, _, _, class, auxiliaries] =
            object.get(symbol..)?.first_chunk::<SYMBOL_BYTES>()?;
        let (section, auxiliary) = (i16::from_le_bytes([low, high]), symbol + SYMBOL_BYTES);
        // Only a section's own symbol is static and has an auxiliary record.
        if class == SYM_CLASS_STATIC && auxiliaries == 1 && section > 0 {
            let flags_at = FILE_HEADER_BYTES + (section as usize - 1) * SECTION_BYTES + 36;
            let (flags, length) = (word(object, flags_at)?, word(object, auxiliary)?);
            if flags & (SCN_CNT_CODE | SCN_LNK_COMDAT) == SCN_CNT_CODE && length > 0 {
                object[flags_at..][..4].copy_from_slice(&(flags | SCN_LNK_COMDAT).to_le_bytes());
                *object.get_mut(auxiliary + 14)? = COMDAT_SELECT_NODUPLICATES;
            }
        }
        symbol = auxiliary + usize::from(auxiliaries) * SYMBOL_BYTES;
    }
    Some(())
}
