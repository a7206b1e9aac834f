//! Builds the C library and its header.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::tools;

mod coff;
mod compile;
mod elf;

/// The header that is kept with the source, from the top of the repository.
pub const HEADER: &str = "bare-metal-x86/ffi/include/truecount.h";

/// The one line in which the flavors' headers differ.
const FLAVOR_LINE: &str = "#define TRUECOUNT_FLAVOR_FREESTANDING 1";

/// Builds the static library and truecount.h, for C code in ring 0 of an x86-64 machine
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What the library will be linked into
    #[arg(long, default_value = "freestanding")]
    flavor: Flavor,
    /// Includes only these vendor catalogs, such as haswell,amdzen4 [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    cpu: Vec<String>,
}

/// What the library will be linked into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Flavor {
    /// Your own kernel or firmware: position-independent ELF, with the System V convention
    Freestanding,
    /// A Linux module: the kernel's code model, return thunks, retpolines and ENDBR
    LinuxKernel,
    /// A UEFI application or driver: COFF, with the Microsoft convention
    Uefi,
}

impl Flavor {
    /// As `--flavor` takes it.
    pub fn name(self) -> String {
        self.to_possible_value().expect("every flavor has a name").get_name().to_owned()
    }

    /// This flavor's header, from the generated one.
    pub fn header(self, generated: &str) -> Result<String> {
        ensure!(generated.contains(FLAVOR_LINE), "the header lacks `{FLAVOR_LINE}`");
        let name = self.name().to_uppercase().replace('-', "_");
        Ok(generated.replace(FLAVOR_LINE, &format!("#define TRUECOUNT_FLAVOR_{name} 1")))
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let library = Library::build(args.flavor, &args.cpu)?;
    tools::shell()?.write_file(HEADER, generate_header()?)?;
    println!("{}\n{}", library.archive.display(), library.header.display());
    Ok(ExitCode::SUCCESS)
}

/// The text of the freestanding header, from the library's source.
pub fn generate_header() -> Result<String> {
    static GENERATED: OnceLock<Result<String>> = OnceLock::new();
    let generate = || Ok(tools::shell()?.cmd(tools::example("header")?).read()? + "\n");
    tools::once(&GENERATED, generate).cloned()
}

/// The built files.
#[derive(Debug)]
pub struct Library {
    pub folder: PathBuf,
    pub archive: PathBuf,
    pub header: PathBuf,
}

impl Library {
    /// The freestanding flavor with all catalogs, built once in a run.
    pub fn shared() -> Result<&'static Self> {
        Self::of(Flavor::Freestanding)
    }

    /// Likewise, for any flavor.
    pub fn of(flavor: Flavor) -> Result<&'static Self> {
        static BUILT: [OnceLock<Result<Library>>; 3] = [const { OnceLock::new() }; 3];
        tools::once(&BUILT[flavor as usize], || Self::build(flavor, &[]))
    }

    /// With these catalogs, or with all if none is named.
    fn build(flavor: Flavor, catalogs: &[String]) -> Result<Self> {
        let (sh, mut folder) = (tools::shell()?, tools::target_dir().join("ffi"));
        if flavor != Flavor::Freestanding {
            folder.push(flavor.name());
        }
        let name = if flavor == Flavor::Uefi { "truecount.lib" } else { "libtruecount.a" };
        let (archive, header) = (folder.join(name), folder.join("truecount.h"));
        let whole = compile::archive(flavor, catalogs)?;
        sh.write_file(&header, flavor.header(&generate_header()?)?)?;

        // Rust's archive also defines memcpy, and float routines that pass their arguments in
        // integer registers. They must not meet the host's.
        sh.remove_path(&archive)?;
        match flavor {
            Flavor::Freestanding | Flavor::LinuxKernel => elf::isolate(flavor, &whole, &archive)?,
            Flavor::Uefi => coff::isolate(&whole, &archive)?,
        }
        Ok(Self { folder, archive, header })
    }
}
