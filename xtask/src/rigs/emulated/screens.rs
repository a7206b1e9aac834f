//! The UEFI application under OVMF, and the image's screen, on machines with no serial port.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::cores::machine;
use super::{Case, emulator};
use crate::emulate::monitor::Monitor;
use crate::emulate::qemu::Qemu;
use crate::emulate::stick::{BOOT_FILE, OVMF, Stick};
use crate::emulate::{Engine, ModelOptions, command_line};
use crate::image::{self, Iso};
use crate::rigs::outcome::Outcome;
use crate::tools;

const FIRST_LOG: &str = "EFI/BOOT/truecount-001.log";
/// These use ring 3 and NMIs.
const FEW_CHECKS: &str = "checks=instructions,privilege,interrupt,lbr-filters";

pub fn cases() -> Vec<Case> {
    let case = |claim, run: fn() -> Result<()>| Case::new(claim, run).takes_seconds(60);
    vec![
        case(
            "UEFI passes on four cores, overwrites no log, and keeps the verdict on the screen",
            passes,
        )
        .quick(),
        case("UEFI catches one counter of one core", catches_a_fault),
        case("UEFI on a read-only stick says so, and shows the verdict", read_only),
        case("UEFI's log survives a hang up to the running check", hangs),
        case("UEFI returns to the shell with every core as it was", returns),
        case("the image shows its verdict on BIOS's framebuffer", || framebuffer(&[], false)),
        case("the image shows its verdict in text mode", || framebuffer(&[], true)),
        case("the image shows its verdict on UEFI's framebuffer", || {
            framebuffer(&["-bios", OVMF], false)
        }),
    ]
}

/// A stick that starts the application by itself, with these words in its options file.
fn stick_for(model: &ModelOptions, words: &str) -> Result<Stick> {
    let stick = Stick::new()?;
    stick.add(BOOT_FILE, &fs::read(image::build_uefi(&[], "")?)?)?;
    stick.add("EFI/BOOT/truecount.cfg", command_line(Engine::Qemu, model, words).as_bytes())?;
    Ok(stick)
}

/// Boots, lends the monitor to `drive`, and fails if the PMU was misused or left changed.
fn boot(
    model: &ModelOptions,
    stick: &Stick,
    drive: impl FnOnce(&mut Monitor) -> Result<()>,
) -> Result<()> {
    let mut qemu = Qemu::with_screen(model)?;
    stick.boot_under_ovmf(&mut qemu.command)?;
    let output = Monitor::drive(&mut qemu.command, drive)?;
    let misuses = qemu.ending(output)?.misuses;
    ensure!(misuses.is_empty(), "{misuses:?}");
    Ok(())
}

fn outcome(log: &[u8]) -> Result<Outcome> {
    let (result, status) = emulator()?.read(log)?;
    Outcome::parse(result, status)
}

/// Which of red, green and blue are bright in a pixel.
type Colour = [bool; 3];
const RED: Colour = [true, false, false];
const GREEN: Colour = [false, true, false];
const YELLOW: Colour = [true, true, false];

/// The longest run of that colour in a row of the screen, in pixels.
fn longest_run(monitor: &mut Monitor, colour: Colour) -> Result<usize> {
    let folder = TempDir::new()?;
    let path = folder.path().join("screen.ppm");
    monitor.save_screen(&path)?;
    let file = fs::read(path)?;
    let pixels = file.splitn(4, |&byte| byte == b'\n').last().context("the screen is empty")?;
    let is_lit = Vec::from_iter(
        pixels.as_chunks::<3>().0.iter().map(|it| it.map(|level| level > 0x80) == colour),
    );
    Ok(is_lit.split(|lit| !lit).map(<[_]>::len).max().unwrap_or(0))
}

/// Waits for the verdict's banner, and gives its colour. QEMU's time limit ends a hang.
fn banner(monitor: &mut Monitor) -> Result<Colour> {
    loop {
        for colour in [GREEN, RED] {
            if longest_run(monitor, colour)? >= 600 {
                return Ok(colour);
            }
        }
        sleep(Duration::from_secs(1));
    }
}

fn passes() -> Result<()> {
    let model = machine("skylake", 4, &[]);
    let stick = stick_for(&model, "")?;
    stick.add(FIRST_LOG, b"an earlier log")?;
    boot(&model, &stick, |monitor| {
        ensure!(banner(monitor)? == GREEN, "the verdict is no pass");
        sleep(Duration::from_secs(3));
        ensure!(longest_run(monitor, GREEN)? >= 600, "it did not wait for a key");
        ensure!(longest_run(monitor, YELLOW)? == 0, "there is a warning");
        while longest_run(monitor, GREEN)? >= 600 {
            monitor.say("sendkey shift-a")?;
            sleep(Duration::from_secs(1));
        }
        Ok(())
    })?;
    ensure!(stick.read(FIRST_LOG)? == b"an earlier log", "a log was overwritten");
    let outcome = outcome(&stick.read("EFI/BOOT/truecount-002.log")?)?;
    ensure!(outcome.cpus_of("interrupt") == [0, 1, 2, 3] && outcome.machine["boot"] == "uefi");
    outcome.is_clean().and(outcome.passes(&["privilege", "lbr", "itlb", "known-events"]))
}

fn catches_a_fault() -> Result<()> {
    let model = machine("amdzen4", 4, &["double:pmc2@2"]);
    let stick = stick_for(&model, "")?;
    boot(&model, &stick, |monitor| {
        ensure!(banner(monitor)? == RED, "the verdict is no failure");
        Ok(())
    })?;
    outcome(&stick.read(FIRST_LOG)?)?.blames_only(&[2], "pmc2")
}

fn read_only() -> Result<()> {
    let model = machine("skylake", 2, &[]);
    let stick = stick_for(&model, FEW_CHECKS)?.read_only();
    boot(&model, &stick, |monitor| {
        ensure!(banner(monitor)? == GREEN, "the verdict is no pass");
        ensure!(longest_run(monitor, YELLOW)? > 0, "there is no warning");
        Ok(())
    })
}

/// The machine loses its power in a check that would take hours.
fn hangs() -> Result<()> {
    let model = machine("skylake", 2, &[]);
    let stick = stick_for(&model, "cpus=1 checks=stop,branch-misses multiplier=1000000000000")?;
    let mut qemu = Qemu::with_screen(&model)?;
    stick.boot_under_ovmf(&mut qemu.command)?;
    Monitor::drive(&mut qemu.command, |monitor| {
        while !stick.read(FIRST_LOG).is_ok_and(|log| log.ends_with(b"branch-misses cpu=1\r\n")) {
            monitor.say("info status")?;
            sleep(Duration::from_secs(1));
        }
        Ok(())
    })?;
    let (result, status) = emulator()?.read(&stick.read(FIRST_LOG)?)?;
    let checks = result["checks"].as_array().context("there are no checks")?;
    let (last, before) = checks.split_last().context("there are no checks")?;
    ensure!(status == 3 && last["name"] == "branch-misses" && last["verdict"] == "inconclusive");
    ensure!(
        before.len() == 7 && before.iter().all(|check| check["verdict"] == "pass"),
        "{before:?}"
    );
    Ok(())
}

/// The shell runs it twice, and then needs the timer's interrupt to go on.
fn returns() -> Result<()> {
    let model = machine("skylake", 4, &[]);
    let words = command_line(Engine::Qemu, &model, FEW_CHECKS);
    let script = format!(
        "fs0:\r\ntruecount.efi {words}\r\necho %lasterror% >a status\r\ntruecount.efi size=3\r\n\
         echo %lasterror% >>a status\r\ntruecount.efi {words} cpus=3\r\n"
    );
    let run = |script: &str| -> Result<_> {
        let (stick, mut state) = (Stick::new()?, Vec::new());
        stick.add("truecount.efi", &fs::read(image::build_uefi(&[], "")?)?)?;
        stick.add("startup.nsh", format!("{script}reset -s\r\n").as_bytes())?;
        boot(&model, &stick, |monitor| {
            monitor.wait_for_power_off()?;
            machine_state(monitor).map(|lines| state = lines)
        })?;
        Ok((stick, state))
    };
    let ((stick, after), (_, untouched)) = (run(&script)?, run("")?);
    let changed =
        Vec::from_iter(after.iter().zip(&untouched).filter(|(after, before)| after != before));
    ensure!(
        after.len() > 40 && after.len() == untouched.len() && changed.is_empty(),
        "{changed:#?}"
    );
    let statuses = String::from_utf8(stick.read("status")?)?;
    ensure!(statuses.split_whitespace().eq(["0x0", "0x2"]), "the statuses are {statuses}");
    ensure!(outcome(&stick.read("truecount-001.log")?)?.cpus_of("privilege") == [0, 1, 2, 3]);
    let last = outcome(&stick.read("truecount-003.log")?)?;
    ensure!(last.cpus_of("privilege") == [3]);
    last.is_clean()
}

/// Each core's paging, tables, segments and APIC, and the masks of the 8259s.
fn machine_state(monitor: &mut Monitor) -> Result<Vec<String>> {
    let mut text = monitor.say("info registers -a")?;
    for cpu in 0..4 {
        text += &monitor.say(&format!("info lapic {cpu}"))?;
    }
    let starts = [
        "CR0=", "GDT=", "IDT=", "CS =", "SS =", "DS =", "ES =", "FS =", "GS =", "EFER=", "SPIV",
        "APR ", "LVT0", "LVTT",
    ];
    let lines = text.lines().filter(|line| starts.iter().any(|start| line.starts_with(start)));
    let pics = monitor.say("info pic")?;
    Ok(lines
        .chain(pics.split(' ').filter(|word| word.starts_with("imr=")))
        .map(str::to_owned)
        .collect())
}

fn framebuffer(firmware: &[&str], is_text_mode: bool) -> Result<()> {
    tools::need(&[(OVMF, "ovmf")])?;
    let (model, folder) = (machine("skylake", 2, &["dead:pmc0@1"]), TempDir::new()?);
    let (command_line, iso) =
        (&command_line(Engine::Qemu, &model, FEW_CHECKS), folder.path().join("iso"));
    Iso { command_line, is_text_mode, ..Iso::default() }.write(&image::build()?, &iso)?;
    let mut qemu = Qemu::with_screen(&model)?;
    qemu.command.args(firmware).arg("-cdrom").arg(iso);
    let shows_failure = |monitor: &mut Monitor| {
        ensure!(banner(monitor)? == RED, "the verdict is no failure");
        ensure!(longest_run(monitor, YELLOW)? > 0, "nothing says that there is no UART");
        Ok(())
    };
    Monitor::drive(&mut qemu.command, shows_failure).map(drop)
}
