//! Runs the bring-up image on the model of a PMU, and reports as `truecount verify` does.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use xshell::cmd;

use self::monitor::Monitor;
use self::qemu::{Ending, Qemu};
use self::stick::Stick;
use crate::{image, tools};

mod kernel;
mod model;
pub mod monitor;
pub mod qemu;
pub mod stick;

pub use model::ModelOptions;

/// The emulator's manifest, from the top of the repository.
pub const MANIFEST: &str = "bare-metal-x86/emulator/Cargo.toml";

/// Sizes that take a few seconds, where the image's own take a minute of real hardware.
const SMALL_SIZES: &str = "sizes=3 repeats=1 retries=1 shrink=10000 period=1000";
const SMALL_TLB: u16 = 512;
const NOTE: &str = "The PMU is a model under an emulator: this says nothing of real hardware.";

/// Runs the bring-up image under an emulator, on a model of a PMU
///
/// The result and the exit status are those of `truecount verify`. The status is also 1 if the
/// image touched an MSR that the processor lacks, or left a register changed.
///
/// With --kernel, the output is the kernel's serial port, and the status is what it wrote to QEMU's
/// exit device: 0 if it halted or powered off, and 2 if it could not be run to its end.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The checks to run [default: all]
    #[arg(value_name = "CHECK")]
    checks: Vec<String>,
    /// Runs under QEMU, which is several times as fast as Unicorn and takes more than one core
    #[arg(long)]
    qemu: bool,
    /// Uses the image's default sizes and period, which takes minutes; implies --qemu
    #[arg(long)]
    default_sizes: bool,
    /// Starts the UEFI application from a USB stick under OVMF, with no serial port; implies --qemu
    #[arg(long)]
    uefi: bool,
    /// Saves the last screen as a PNG file. The image then boots from its ISO; implies --qemu
    #[arg(long, value_name = "FILE")]
    screenshot: Option<PathBuf>,
    /// Boots this multiboot or PVH kernel under QEMU, in place of the image
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["checks", "default_sizes", "uefi", "screenshot", "catalog", "log", "format", "report_options"])]
    kernel: Option<PathBuf>,
    /// More words for the image's command line, such as "sizes=10 repeats=5 apic=x2apic"
    #[arg(long, value_name = "WORDS", default_value = "")]
    append: String,
    /// Builds in the events of a vendor's JSON file or one CPU's folder, for `events=`; repeatable
    #[arg(long, value_name = "PATH")]
    catalog: Vec<PathBuf>,
    /// Also saves the serial log
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// How to print the result: table, json, csv, ktap, junit or keyval
    #[arg(long, default_value = "table")]
    format: String,
    /// More options for `truecount report`, such as --html FILE
    #[arg(last = true, value_name = "OPTION")]
    report_options: Vec<String>,
    #[command(flatten)]
    model: Box<ModelOptions>,
}

/// The emulator that runs the image, and the sizes that it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Unicorn,
    Qemu,
    QemuAtDefaultSizes,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let cores = args.model.cores()?.len();
    if let Some(kernel) = &args.kernel {
        return kernel::run(kernel, &args.model, &args.append);
    }
    let engine = match (args.default_sizes, args.qemu || cores > 1) {
        (true, _) => Engine::QemuAtDefaultSizes,
        (false, true) => Engine::Qemu,
        (false, false) => Engine::Unicorn,
    };
    if !args.default_sizes {
        args.model.tlb_entries.get_or_insert(SMALL_TLB);
    }
    let emulator = Emulator::with_catalogs(&args.catalog)?;
    let mut words = args.append;
    if !args.checks.is_empty() {
        words = format!("checks={} {words}", args.checks.join(","));
    }
    let boot = if args.uefi || args.screenshot.is_some() {
        let words = format!("{} end=poweroff", command_line(engine, &args.model, &words));
        let application = args.uefi.then(|| image::build_uefi(&args.catalog, "")).transpose()?;
        emulator.boot_with_screen(
            application.as_deref(),
            &args.model,
            &words,
            args.screenshot.as_deref(),
        )?
    } else {
        emulator.boot(engine, &args.model, &words)?
    };
    if let Some(path) = &args.log {
        std::fs::write(path, &boot.log)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    eprint!("{}", boot.errors);
    if boot.log.is_empty() {
        return Ok(ExitCode::from(2));
    }
    let (mut result, _) = emulator.read(&boot.log)?;
    let mut notes = result["notes"].as_array().cloned().unwrap_or_default();
    notes.push(NOTE.into());
    if let Some(cycles) = boot.cycles.filter(|_| args.default_sizes) {
        let (bytes, seconds) = (boot.log.len(), boot.seconds().unwrap_or_default());
        notes.push(format!("The model took {cycles} cycles, and the log has {bytes} bytes: {seconds:.0} s at 3 GHz and 115200 baud.").into());
    }
    result["notes"] = notes.into();
    // On a hybrid processor this fact was the first core's type.
    if let Some(core_type) = result["machine"].get("pmu").cloned() {
        result["machine"]["cpu0.pmu"] = core_type;
    }
    result["machine"]["pmu"] = "model".into();

    let sh = tools::shell()?;
    let folder = sh.create_temp_dir()?;
    let saved = folder.path().join("result.json");
    sh.write_file(&saved, result.to_string())?;
    let mut report = Command::new(emulator.truecount);
    report.arg("report").arg(saved).args(["--format", &args.format]).args(args.report_options);
    report.args(args.catalog.iter().flat_map(|path| ["--catalog".as_ref(), path.as_os_str()]));
    let status = report.status()?.code().map_or(2, |code| code as u8);
    Ok(ExitCode::from(if status == 0 { boot.status } else { status }))
}

/// Builds the emulator, and returns its path.
pub fn program() -> Result<PathBuf> {
    tools::need(&[
        ("cmake", "cmake"),
        ("make", "make"),
        ("pkg-config", "pkg-config"),
        ("/usr/share/doc/libclang-dev", "libclang-dev"),
    ])?;
    build("truecount-emulator", "truecount-emulator")
}

/// Builds a package of the emulator's workspace, and returns the path of the file that it makes.
fn build(package: &str, file: &str) -> Result<PathBuf> {
    let (sh, build_dir) = (tools::shell()?, tools::cache("emulator")?);
    let built = build_dir.join("release").join(file);
    if !built.exists() {
        eprintln!("building {package}, which takes a few minutes the first time");
    }
    cmd!(sh, "cargo build --quiet --release --manifest-path {MANIFEST} --target-dir {build_dir}")
        .args(["--package", package])
        .quiet()
        .run()?;
    Ok(built)
}

/// The image and the command, both built.
#[derive(Debug)]
pub struct Emulator {
    image: PathBuf,
    truecount: &'static Path,
}

/// The output of one boot.
#[derive(Debug)]
pub struct Boot {
    /// What the image sent to its serial port.
    pub log: Vec<u8>,
    /// The emulator's messages: what the image did wrong, or why it could not run.
    pub errors: String,
    /// The emulator's exit status, which is 0 if it found no error.
    pub status: u8,
    /// Under QEMU, the model's cycles as if the cores had run at once.
    pub cycles: Option<u64>,
}

impl Boot {
    pub fn of(ending: Ending, log: Vec<u8>) -> Self {
        let Ending { misuses, cycles, .. } = ending;
        let errors = misuses.iter().map(|misuse| format!("error: the image {misuse}\n")).collect();
        Self { log, errors, status: (!misuses.is_empty()).into(), cycles: Some(cycles) }
    }

    /// The time of its cycles at 3 GHz, and then of its log at 115200 baud.
    pub fn seconds(&self) -> Option<f64> {
        Some(self.cycles? as f64 / 3e9 + self.log.len() as f64 * 10.0 / 115_200.0)
    }
}

/// The sizes that suit the engine, and then `words`, which so win.
pub fn command_line(engine: Engine, model: &ModelOptions, words: &str) -> String {
    let sizes = if engine == Engine::QemuAtDefaultSizes { "" } else { SMALL_SIZES };
    let pages = model.tlb_entries.map(|entries| format!("pages={}", 4 * entries));
    format!("{sizes} {} {words}", pages.unwrap_or_default())
}

impl Emulator {
    pub fn build() -> Result<Self> {
        Self::with_catalogs(&[])
    }

    /// With the events of vendors' files in the image.
    pub fn with_catalogs(catalogs: &[PathBuf]) -> Result<Self> {
        Ok(Self { image: image::build_with(catalogs)?, truecount: tools::truecount()? })
    }

    /// Boots the image. `words` go last on its command line, so they win.
    pub fn boot(&self, engine: Engine, model: &ModelOptions, words: &str) -> Result<Boot> {
        let command_line = format!("end=exit {}", command_line(engine, model, words));
        match engine {
            Engine::Unicorn => self.boot_unicorn(model, &command_line),
            Engine::Qemu | Engine::QemuAtDefaultSizes => self.boot_qemu(model, &command_line),
        }
    }

    fn boot_qemu(&self, model: &ModelOptions, command_line: &str) -> Result<Boot> {
        let mut qemu = Qemu::new(model, false)?;
        qemu.command.arg("-kernel").arg(&self.image).args(["-append", command_line]);
        let mut ending = qemu.run()?;
        let log = std::mem::take(&mut ending.serial);
        Ok(Boot::of(ending, log))
    }

    /// Boots the UEFI application from a stick, or else the image from its ISO, until it powers off.
    pub fn boot_with_screen(
        &self,
        application: Option<&Path>,
        model: &ModelOptions,
        command_line: &str,
        screenshot: Option<&Path>,
    ) -> Result<Boot> {
        let (mut qemu, stick, sh) = (Qemu::with_screen(model)?, Stick::new()?, tools::shell()?);
        let folder = sh.create_temp_dir()?;
        let [iso, serial] = ["boot.iso", "serial.log"].map(|name| folder.path().join(name));
        if let Some(application) = application {
            stick.add(stick::BOOT_FILE, &sh.read_binary_file(application)?)?;
            stick.add("EFI/BOOT/truecount.cfg", command_line.as_bytes())?;
            stick.boot_under_ovmf(&mut qemu.command)?;
        } else {
            image::Iso { command_line, ..Default::default() }.write(&self.image, &iso)?;
            qemu.command
                .arg("-cdrom")
                .arg(iso)
                .arg("-serial")
                .arg(format!("file:{}", serial.display()));
        }
        let output = Monitor::drive(&mut qemu.command, |monitor| {
            monitor.wait_for_power_off()?;
            screenshot.map_or(Ok(()), |path| monitor.save_screen(&std::path::absolute(path)?))
        })?;
        let ending = qemu.ending(output)?;
        let log = if application.is_some() {
            stick.read("EFI/BOOT/truecount-001.log")?
        } else {
            sh.read_binary_file(serial)?
        };
        Ok(Boot::of(ending, log))
    }

    fn boot_unicorn(&self, model: &ModelOptions, command_line: &str) -> Result<Boot> {
        static PROGRAM: OnceLock<Result<PathBuf>> = OnceLock::new();
        let Output { status, stdout, stderr } = Command::new(tools::once(&PROGRAM, program)?)
            .arg(&self.image)
            .arg(format!("--append={command_line}"))
            .args(model.settings().iter().map(|setting| format!("--{setting}")))
            .stdin(Stdio::null())
            .output()?;
        let errors = String::from_utf8_lossy(&stderr).into_owned();
        let Some(status) = status.code() else { bail!("the emulator ended by {status}: {errors}") };
        Ok(Boot { log: stdout, errors, status: status as u8, cycles: None })
    }

    /// The JSON result and the exit status that `truecount report` gives for a serial log.
    pub fn read(&self, log: &[u8]) -> Result<(Value, i32)> {
        let (sh, truecount) = (tools::shell()?, self.truecount);
        let report = cmd!(sh, "{truecount} report - --format json").stdin(log);
        let output = report.quiet().ignore_status().output()?;
        let why = || String::from_utf8_lossy(&output.stderr).trim().to_owned();
        let result = serde_json::from_slice(&output.stdout).ok().with_context(why)?;
        Ok((result, output.status.code().context("`truecount report` was killed")?))
    }
}
