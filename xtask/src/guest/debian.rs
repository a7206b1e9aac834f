//! Debian packages of any architecture, unpacked into the cache and never installed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::Arch;
use crate::tools;

/// The first release with a riscv64 port.
const GUEST_RELEASE: &str = "trixie";
const GUEST_BACKPORTS: &str = "trixie-backports";

/// Unpacks packages of the guest's architecture, without what they depend on.
pub fn guest_package(arch: Arch, package: &str) -> Result<PathBuf> {
    unpacked(&format!("{package}-{}", arch.debian_name()), |sh| {
        let apt = Apt::for_guest(sh, arch)?;
        Ok(apt.command("apt-get").args(["download", package]).run()?)
    })
}

/// Unpacks a package of the guest's architecture, with all that it depends on.
pub fn guest_package_with_dependencies(arch: Arch, package: &str) -> Result<PathBuf> {
    unpacked(&format!("{package}-{}", arch.debian_name()), |sh| {
        Apt::for_guest(sh, arch)?.download_with_dependencies(&[package])
    })
}

/// Unpacks an x86-64 package of the guests' backports, with all that it depends on.
pub fn backport_with_dependencies(package: &str) -> Result<PathBuf> {
    unpacked(&format!("{package}-{GUEST_BACKPORTS}"), |sh| {
        let apt = Apt::with_backports(sh, Arch::X86_64)?;
        apt.download_with_dependencies(&["--target-release", GUEST_BACKPORTS, package])
    })
}

/// Unpacks the kernel that `metapackage` names today. No build is pinned, since old ones leave
/// the mirror.
pub fn guest_kernel(arch: Arch, metapackage: &str, backport: bool) -> Result<PathBuf> {
    let suite = if backport { GUEST_BACKPORTS } else { GUEST_RELEASE };
    unpacked(&format!("{metapackage}-{suite}"), |sh| {
        let apt = if backport { Apt::with_backports(sh, arch)? } else { Apt::for_guest(sh, arch)? };
        let dependency = |package: &str, prefix: &str| -> Result<Option<String>> {
            Ok(apt.dependencies(suite, package)?.into_iter().find(|name| name.starts_with(prefix)))
        };
        let image = dependency(metapackage, "linux-image")?;
        let image = image.with_context(|| format!("{metapackage} names no kernel"))?;
        // Newer releases keep the kernel in a package apart from its modules.
        let package = dependency(&image, "linux-binary")?.unwrap_or(image);
        Ok(apt.command("apt-get").args(["download", &package]).run()?)
    })
}

/// Unpacks the headers of an x86-64 kernel, with its build scripts and its compiler. `adapt` is
/// called once, before anyone else sees them.
pub fn kernel_headers(
    release: &str,
    backport: bool,
    adapt: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let suite = if backport { GUEST_BACKPORTS } else { GUEST_RELEASE };
    let package = format!("linux-headers-{release}");
    let download = |sh: &Shell| {
        let apt = Apt::with_backports(sh, Arch::X86_64)?;
        let wanted = apt.dependencies(suite, &package).with_context(|| {
            format!("if {release} has left the mirror, delete it from target/xtask/guest")
        })?;
        // The kernel itself would bring in all that boots a system.
        let tools = wanted.iter().map(String::as_str).filter(|it| !it.starts_with("linux-image"));
        let arguments = Vec::from_iter(["--target-release", suite].into_iter().chain(tools));
        apt.download_with_dependencies(&arguments)?;
        Ok(apt.command("apt-get").args(["download", &package]).run()?)
    };
    unpacked_and(&package, download, adapt)
}

/// Unpacks the newest build of a package for this machine, with the dependencies that it lacks.
pub fn host_backport(package: &str) -> Result<PathBuf> {
    unpacked(package, |sh| {
        let (mirror, release) = mirror(sh)?;
        let backports = format!("{release}-backports");
        let arch = cmd!(sh, "dpkg --print-architecture").read()?;
        let apt = Apt::new(sh, &mirror, &[&release, &backports], &arch)?;
        sh.copy_file("/var/lib/dpkg/status", apt.folder.join("status"))?;
        apt.download_with_dependencies(&["--reinstall", "--target-release", &backports, package])
    })
}

/// The cached folder `name`. The first call fills it from what `download` leaves in the shell's
/// working directory.
fn unpacked(name: &str, download: impl FnOnce(&Shell) -> Result<()>) -> Result<PathBuf> {
    unpacked_and(name, download, |_| Ok(()))
}

/// Likewise, and lets `adapt` change the files.
fn unpacked_and(
    name: &str,
    download: impl FnOnce(&Shell) -> Result<()>,
    adapt: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    // One lock for all, since downloads share apt's lists.
    let _downloading = tools::lock("guest-download")?;
    let root = tools::cache("guest")?.join(name);
    if root.exists() {
        return Ok(root);
    }
    eprintln!("downloading {name}");
    let sh = tools::shell()?;
    let scratch = tools::cache("guest")?.join(format!("{name}.partial"));
    sh.remove_path(&scratch)?;
    sh.create_dir(scratch.join("partial"))?;
    sh.change_dir(&scratch);
    download(&sh).with_context(|| format!("cannot download {name}"))?;
    for file in sh.read_dir(".")? {
        if file.extension().is_some_and(|extension| extension == "deb") {
            cmd!(sh, "dpkg-deb --extract {file} root").quiet().run()?;
        }
    }
    adapt(&scratch.join("root"))?;
    // Renaming last means that an interrupted download is never mistaken for a complete one.
    std::fs::rename(scratch.join("root"), &root)?;
    sh.remove_path(&scratch)?;
    Ok(root)
}

/// The Debian mirror that this machine uses, and the release that it runs.
fn mirror(sh: &Shell) -> Result<(String, String)> {
    let release = sh.read_file("/etc/os-release")?;
    let release = release.lines().find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    let release = release.context("/etc/os-release names no release")?;
    let mirrors = cmd!(sh, "apt-get indextargets --no-release-info --format '$(REPO_URI)'")
        .arg(format!("Release: {release}"))
        .read()?;
    let mirror =
        mirrors.lines().next().context("the guests need a Debian mirror in apt's sources")?;
    Ok((mirror.to_owned(), release.to_owned()))
}

/// apt with its own sources, lists and package database, so that the machine's stay as they are.
struct Apt<'a> {
    sh: &'a Shell,
    folder: PathBuf,
    arch: String,
}

impl<'a> Apt<'a> {
    fn for_guest(sh: &'a Shell, arch: Arch) -> Result<Self> {
        Self::new(sh, &mirror(sh)?.0, &[GUEST_RELEASE], arch.debian_name())
    }

    fn with_backports(sh: &'a Shell, arch: Arch) -> Result<Self> {
        Self::new(sh, &mirror(sh)?.0, &[GUEST_RELEASE, GUEST_BACKPORTS], arch.debian_name())
    }

    fn new(sh: &'a Shell, mirror: &str, suites: &[&str], arch: &str) -> Result<Self> {
        let folder = tools::cache("guest")?.join(format!("apt-{}-{arch}", suites.join("+")));
        sh.create_dir(folder.join("lists/partial"))?;
        let sources = suites.iter().map(|suite| format!("deb {mirror} {suite} main\n"));
        sh.write_file(folder.join("sources.list"), sources.collect::<String>())?;
        sh.write_file(folder.join("status"), "")?;
        let apt = Self { sh, folder, arch: arch.to_owned() };
        apt.command("apt-get").arg("update").run()?;
        Ok(apt)
    }

    fn command(&self, program: &str) -> Cmd<'a> {
        let inside = |name: &str| Path::join(&self.folder, name).display().to_string();
        let options = [
            ("Dir::Etc::SourceList", inside("sources.list")),
            ("Dir::Etc::SourceParts", "/dev/null".into()),
            ("Dir::State::Lists", inside("lists")),
            ("Dir::State::status", inside("status")),
            ("Dir::State::extended_states", inside("extended_states")),
            ("Dir::Cache", inside("")),
            ("Dir::Cache::Archives", self.sh.current_dir().display().to_string()),
            ("APT::Architecture", self.arch.clone()),
            ("APT::Architectures", self.arch.clone()),
            ("Acquire::Languages", "none".into()),
            ("Acquire::IndexTargets::deb::DEP-11::DefaultEnabled", "false".into()),
            // The `_apt` user may be unable to reach the cache, and apt would warn of it.
            ("APT::Sandbox::User", "root".into()),
        ];
        let options = options.map(|(name, value)| format!("-o{name}={value}"));
        let quiet = (program == "apt-get").then_some("-qq");
        self.sh.cmd(program).args(options).args(quiet).env("LC_ALL", "C").quiet()
    }

    fn dependencies(&self, suite: &str, package: &str) -> Result<Vec<String>> {
        let depends = self.command("apt-cache").args(["depends", "-t", suite, package]).read()?;
        let names = depends.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        Ok(names.map(str::to_owned).collect())
    }

    fn download_with_dependencies(&self, arguments: &[&str]) -> Result<()> {
        let command = self.command("apt-get").args(["install", "--download-only"]);
        Ok(command.arg("--no-install-recommends").args(arguments).ignore_stdout().run()?)
    }
}
