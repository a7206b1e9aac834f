//! Builds the bring-up image, an ISO that boots it, and the UEFI application.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::{image_catalog, toolchain, tools};

/// The manifest of the image and of the freestanding workspace, from the top of the repository.
pub const MANIFEST: &str = "bare-metal-x86/image/Cargo.toml";
/// The target that the image is built for.
pub const TARGET: &str = "x86_64-unknown-none";
/// The target that the same program is built for as a UEFI application.
pub const UEFI_TARGET: &str = "x86_64-unknown-uefi";
/// Gives the UEFI application its built-in words.
const WORDS_VARIABLE: &str = "TRUECOUNT_IMAGE_WORDS";
/// Tells the image's build script where the generated table of a vendor's events is.
const CATALOG_VARIABLE: &str = "TRUECOUNT_IMAGE_CATALOG";

/// Builds the bring-up image, which boots by PVH and multiboot2, or the UEFI application
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("takes_words").multiple(true))]
pub struct Args {
    /// Also makes an ISO for a USB stick, which boots under BIOS and UEFI
    #[arg(long, group = "takes_words")]
    iso: bool,
    /// Builds the UEFI application, for a FAT stick or the UEFI shell
    #[arg(long, group = "takes_words")]
    uefi: bool,
    /// The command line to build into the ISO or the application, such as "uart=0x2f8 end=poweroff"
    #[arg(long, value_name = "WORDS", requires = "takes_words", default_value = "")]
    append: String,
    /// Builds in the events of a vendor's JSON file or one CPU's folder, for `events=`; repeatable
    #[arg(long, value_name = "PATH")]
    catalog: Vec<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.uefi {
        let application = tools::target_dir().join("truecount.efi");
        put(&build_uefi(&args.catalog, &args.append)?, &application)?;
        println!("{}", application.display());
        if !args.iso {
            return Ok(ExitCode::SUCCESS);
        }
    }
    let image = tools::target_dir().join("truecount.elf");
    put(&build_with(&args.catalog)?, &image)?;
    println!("{}", image.display());
    if args.iso {
        let iso = tools::target_dir().join("truecount.iso");
        Iso { command_line: &args.append, waits: true, ..Iso::default() }.write(&image, &iso)?;
        println!("{}", iso.display());
    }
    Ok(ExitCode::SUCCESS)
}

/// Builds the image, once in a run, and returns the path of its ELF file.
pub fn build() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<PathBuf>> = OnceLock::new();
    tools::once(&BUILT, || compile(TARGET, &[], "")).cloned()
}

/// Likewise, with the events of vendors' files if there are any.
pub fn build_with(catalogs: &[PathBuf]) -> Result<PathBuf> {
    if catalogs.is_empty() { build() } else { compile(TARGET, catalogs, "") }
}

/// Builds the UEFI application with those events and words, and returns the path of its file.
pub fn build_uefi(catalogs: &[PathBuf], words: &str) -> Result<PathBuf> {
    compile(UEFI_TARGET, catalogs, words)
}

/// `cargo SUBCOMMAND` for [`TARGET`]. The image and the example kernels share one build folder.
pub fn cargo<'a>(sh: &'a Shell, subcommand: &str) -> Result<Cmd<'a>> {
    cargo_for(sh, subcommand, TARGET)
}

/// Likewise, for either target.
pub fn cargo_for<'a>(sh: &'a Shell, subcommand: &str, target: &str) -> Result<Cmd<'a>> {
    Ok(toolchain::cargo(sh, subcommand, target)?.arg("--target-dir").arg(tools::cache("image")?))
}

/// Where [`cargo`] puts the release build of a program.
pub fn built(program: &str) -> Result<PathBuf> {
    Ok(tools::cache("image")?.join(TARGET).join("release").join(program))
}

fn compile(target: &str, catalogs: &[PathBuf], words: &str) -> Result<PathBuf> {
    let catalog = (!catalogs.is_empty()).then(|| image_catalog::generate(catalogs)).transpose()?;
    // Builds with different catalogs or words leave their files in one place.
    let _building = tools::lock("image")?;
    let (sh, folder) = (tools::shell()?, tools::cache("image")?);
    let mut build =
        cargo_for(&sh, "build", target)?.env_remove(CATALOG_VARIABLE).env(WORDS_VARIABLE, words);
    let mut hasher = DefaultHasher::new();
    (&catalog, words).hash(&mut hasher);
    let stem = folder.join(format!("truecount-{:x}", hasher.finish()));
    if let Some(catalog) = catalog {
        let source = stem.with_extension("rs");
        if !source.exists() {
            sh.write_file(&source, catalog)?;
        }
        build = build.env(CATALOG_VARIABLE, source);
    }
    build.args(["--quiet", "--release", "--manifest-path", MANIFEST]).run()?;
    let (built, extension) =
        if target == TARGET { ("truecount-image", "elf") } else { ("truecount-image.efi", "efi") };
    let image = stem.with_extension(extension);
    put(&folder.join(target).join("release").join(built), &image).map(|()| image)
}

/// Copies an image by renaming it into place, since another task may be booting the last one.
fn put(image: &Path, place: &Path) -> Result<()> {
    let fresh = place.with_extension(std::process::id().to_string());
    tools::shell()?.copy_file(image, &fresh)?;
    Ok(std::fs::rename(fresh, place)?)
}

/// An ISO in which GRUB boots the image.
#[derive(Default)]
pub struct Iso<'a> {
    pub command_line: &'a str,
    /// An ACPI table of cores to use in place of the machine's own.
    pub madt: Option<&'a [u8]>,
    /// Whether the menu waits a moment, so that someone at the machine can edit the command line.
    pub waits: bool,
    /// Whether the image gets the BIOS's text mode, and not the framebuffer that it asks for.
    pub is_text_mode: bool,
}

impl Iso<'_> {
    pub fn write(&self, image: &Path, iso: &Path) -> Result<()> {
        let menu = self.menu()?;
        tools::need(&[
            ("grub-mkrescue", "grub-common"),
            ("/usr/lib/grub/i386-pc", "grub-pc-bin"),
            ("/usr/lib/grub/x86_64-efi", "grub-efi-amd64-bin"),
            ("xorriso", "xorriso"),
            ("mformat", "mtools"),
        ])?;
        let sh = tools::shell()?;
        let staging = sh.create_temp_dir()?;
        let tree = staging.path();
        sh.write_file(tree.join("boot/grub/grub.cfg"), menu)?;
        sh.copy_file(image, tree.join("boot/truecount.elf"))?;
        if let Some(madt) = self.madt {
            sh.write_file(tree.join("madt"), madt)?;
        }
        let made = cmd!(sh, "grub-mkrescue --fonts= --locales= --themes= --output {iso} {tree}")
            .ignore_status()
            .output()?;
        ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        Ok(())
    }

    /// GRUB's menu.
    fn menu(&self) -> Result<String> {
        ensure!(
            !self.command_line.contains(['\'', '"', '\\']),
            "the command line cannot hold quotes or backslashes: GRUB would change them"
        );
        let words = self.command_line.split_whitespace();
        let words: String = words.map(|word| format!(" '{word}'")).collect();
        let seconds = if self.waits { 2 } else { 0 };
        let tables = if self.madt.is_some() { "acpi --exclude=APIC /madt" } else { "" };
        let mode = if self.is_text_mode { "set gfxpayload=text" } else { "" };
        Ok(format!(
            "set timeout={seconds}
insmod all_video
{tables}
menuentry 'truecount: check the performance counters' {{
    multiboot2 /boot/truecount.elf{words}
    {mode}
}}
"
        ))
    }
}
