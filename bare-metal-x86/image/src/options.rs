//! What the words of the command line ask for. Each has the form `name=value`.

use core::fmt;

use truecount_workloads::{KnownWorkload, OptionError};

use crate::command_line::LIMIT;
use crate::memory_map::ADDRESS_LIMIT;

const IS_UEFI: bool = cfg!(target_os = "uefi");
/// The check that counts the command line's own events.
pub const EVENTS: &str = "events";
/// The check that evaluates built-in metrics.
pub const METRICS: &str = "metrics";

/// What a run is asked to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Options<'a> {
    /// The form of the log.
    pub format: Format,
    /// The UART that the log goes to, if one was named.
    pub uart: Option<Uart>,
    /// Its speed, if one was named.
    pub baud: Option<Baud>,
    /// What happens after the last check, if that was named.
    pub ending: Option<Ending>,
    /// Whether every core runs every check alone, at full size.
    pub is_exhaustive: bool,
    /// Whether to switch the local APICs to x2APIC mode.
    pub x2apic: bool,
    /// The checks to run. An empty list means all.
    pub checks: List<'a>,
    /// The checks to leave out.
    pub skip: List<'a>,
    /// Events to survey: specs as perf's `-e` takes them, patterns, or `all`.
    pub events: &'a str,
    /// The workload that judges those events. With none they are only surveyed.
    pub workload: Option<KnownWorkload>,
    /// The built-in metrics, or groups of them, that were asked for.
    pub metrics: List<'a>,
    /// Sizes, repeats and bounds.
    pub method: truecount_workloads::Options,
    cpus: List<'a>,
}

/// The form of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Plain text.
    Ktap,
    /// defmt frames.
    Defmt,
}

/// Where a 16550's registers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uart {
    /// At an I/O port.
    Port(u16),
    /// In memory.
    Mmio {
        /// The physical address of the first register.
        address: u64,
        /// The distance between registers, in bytes.
        stride: u8,
    },
}

impl fmt::Display for Uart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => write!(f, "port {port:#x}"),
            Self::Mmio { address, .. } => write!(f, "address {address:#x}"),
        }
    }
}

/// A UART's speed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baud {
    /// As firmware set it.
    Keep,
    /// Bits a second.
    Rate(u32),
}

/// What the machine does once the log is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Stops, with the power on.
    Halt,
    /// Returns to the firmware without waiting for a key.
    Return,
    /// Powers off.
    PowerOff,
    /// Hands a status to QEMU's `isa-debug-exit` device.
    Exit,
}

/// A comma-separated list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct List<'a>(&'a str);

impl core::fmt::Display for List<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(self.0)
    }
}

/// What is wrong with a command line.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum UsageError<'a> {
    /// It is too long, or is not UTF-8.
    #[error("the command line is longer than {LIMIT} bytes, or is not UTF-8")]
    Unreadable,
    /// A word was not understood.
    #[error("cannot use `{word}` on the command line: {expected}")]
    Word {
        /// The word.
        word: &'a str,
        /// What was expected there.
        expected: Expected,
    },
}

/// What was expected in place of a bad word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    /// The name of an option.
    Name,
    /// One of these values.
    Value(&'static str),
    /// The name of a workload.
    Workload,
    /// A value within a check's limits.
    Setting(OptionError),
}

impl From<OptionError> for Expected {
    fn from(error: OptionError) -> Self {
        if error == OptionError::Unknown { Self::Name } else { Self::Setting(error) }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name => {
                f.write_str("expected one of")?;
                let mut names = NAMES.iter().chain(truecount_workloads::Options::NAMES);
                names.try_for_each(|name| write!(f, " {name}="))
            }
            Self::Workload => {
                f.write_str("expected one of")?;
                KnownWorkload::ALL.iter().try_for_each(|workload| write!(f, " {}", workload.name()))
            }
            Self::Value(values) => write!(f, "expected {values}"),
            Self::Setting(error) => error.fmt(f),
        }
    }
}

const NAMES: &[&str] = &[
    "format",
    "uart",
    "baud",
    "end",
    "apic",
    "cpus",
    "checks",
    "skip",
    "events",
    "workload",
    "metrics",
    "exhaustive",
];
const UARTS: Expected = Expected::Value("a port such as 0x3f8, mmio8:ADDRESS or mmio32:ADDRESS");
const BAUDS: Expected = Expected::Value("keep, or a rate that divides 115200");
const CPUS: Expected = Expected::Value("numbers and ranges, such as 0,2-3");
/// The fastest rate of a standard 16550.
pub const MAX_BAUD: u32 = 115_200;

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            format: Format::Ktap,
            uart: None,
            baud: None,
            ending: None,
            is_exhaustive: false,
            x2apic: false,
            checks: List::default(),
            skip: List::default(),
            events: "",
            workload: None,
            metrics: List::default(),
            method: truecount_workloads::Options::DEFAULT,
            cpus: List::default(),
        }
    }
}

impl<'a> Options<'a> {
    /// Whether the core with this number is to be checked.
    pub fn wants_cpu(&self, cpu: u32) -> bool {
        let mut ranges = self.cpus.iter().filter_map(cpu_range);
        self.cpus.is_empty() || ranges.any(|(first, last)| (first..=last).contains(&cpu))
    }

    /// Whether cores were asked for by number.
    pub fn names_cpus(&self) -> bool {
        !self.cpus.is_empty()
    }

    /// The highest core that was asked for by number.
    pub fn last_named_cpu(&self) -> Option<u32> {
        self.cpus.iter().filter_map(cpu_range).map(|(_, last)| last).max()
    }

    pub(crate) fn set(&mut self, word: &'a str) -> Result<(), Expected> {
        match word.split_once('=').ok_or(Expected::Name)? {
            ("format", "ktap") => self.format = Format::Ktap,
            ("format", _) if IS_UEFI => {
                return Err(Expected::Value("ktap: defmt needs an ELF file"));
            }
            ("format", "defmt") => self.format = Format::Defmt,
            ("format", _) => return Err(Expected::Value("ktap or defmt")),
            ("end", "halt") => self.ending = Some(Ending::Halt),
            ("end", "poweroff") => self.ending = Some(Ending::PowerOff),
            ("end", "exit") => self.ending = Some(Ending::Exit),
            ("end", "return") if IS_UEFI => self.ending = Some(Ending::Return),
            ("end", _) if IS_UEFI => return Err(Expected::Value("return, halt, poweroff or exit")),
            ("end", _) => return Err(Expected::Value("halt, poweroff or exit")),
            ("exhaustive", "yes") => self.is_exhaustive = true,
            ("exhaustive", "no") => self.is_exhaustive = false,
            ("exhaustive", _) => return Err(Expected::Value("yes or no")),
            ("apic", "keep") => self.x2apic = false,
            ("apic", "x2apic") => self.x2apic = true,
            ("apic", _) => return Err(Expected::Value("keep or x2apic")),
            ("uart", place) => self.uart = Some(uart(place).ok_or(UARTS)?),
            ("baud", "keep") => self.baud = Some(Baud::Keep),
            ("baud", rate) => self.baud = Some(Baud::Rate(baud(rate).ok_or(BAUDS)?)),
            ("cpus", list) => self.cpus = cpus(list).ok_or(CPUS)?,
            ("checks", list) => self.checks = List(list),
            ("skip", list) => self.skip = List(list),
            ("events", list) => self.events = list,
            ("workload", name) => {
                self.workload = Some(KnownWorkload::from_name(name).ok_or(Expected::Workload)?)
            }
            ("metrics", list) => self.metrics = List(list),
            (name, value) => self.method.set(name, value)?,
        }
        Ok(())
    }
}

impl<'a> List<'a> {
    /// The words in this text.
    pub const fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// The words, in order.
    pub fn iter(self) -> impl Iterator<Item = &'a str> + Clone {
        self.0.split(',').filter(|word| !word.is_empty())
    }

    /// Whether there are no words.
    pub fn is_empty(self) -> bool {
        self.iter().next().is_none()
    }
}

fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let (digits, radix) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()?.try_into().ok()
}

fn baud(text: &str) -> Option<u32> {
    number(text).filter(|&rate| rate > 1 && MAX_BAUD.is_multiple_of(rate))
}

fn uart(place: &str) -> Option<Uart> {
    let (stride, address) = match place.split_once(':') {
        None => return number(place).filter(|&port| port <= u16::MAX - 8).map(Uart::Port),
        Some(("mmio8", address)) => (1, address),
        Some(("mmio32", address)) => (4, address),
        Some(_) => return None,
    };
    let address = number(address).filter(|address| (1..ADDRESS_LIMIT - 32).contains(address))?;
    Some(Uart::Mmio { address, stride })
}

fn cpus(list: &str) -> Option<List<'_>> {
    List(list).iter().all(|range| cpu_range(range).is_some()).then_some(List(list))
}

fn cpu_range(text: &str) -> Option<(u32, u32)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some((number(first)?, number(last)?)).filter(|(first, last)| first <= last)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command_line::CommandLine;

    fn names(error: Option<UsageError<'_>>, text: &str) -> bool {
        error.is_some_and(|error| error.to_string().contains(text))
    }

    #[test]
    fn the_images_own_path_and_stray_blanks_change_nothing() {
        let line = CommandLine::copy(b"/boot/truecount.elf  \r\n");
        assert_eq!(line.parse(), (Options::default(), None));
    }

    #[test]
    fn a_bad_word_is_named_and_the_words_after_it_still_count() {
        let line = CommandLine::copy(b"baud=0 fromat=defmt uart=mmio32:0xfe032000 end=exit");
        let (options, error) = line.parse();
        assert!(names(error, "`baud=0`"));
        assert_eq!(options.uart, Some(Uart::Mmio { address: 0xfe03_2000, stride: 4 }));
        assert_eq!(options.ending, Some(Ending::Exit));
    }

    #[test]
    fn values_that_cannot_work_are_refused() {
        for word in [
            "cycles",
            "size=3",
            "sizes=2",
            "baud=100000",
            "uart=0x10000",
            "uart=mmio8:0",
            "cpus=3-1",
        ] {
            assert!(names(CommandLine::copy(word.as_bytes()).parse().1, word));
        }
    }

    #[test]
    fn a_long_or_non_utf8_line_is_refused_but_still_says_how_to_end() {
        for tail in [&[b' '; LIMIT][..], b"\xff"] {
            let line = CommandLine::copy(&[b"end=exit ", tail].concat());
            let (options, error) = line.parse();
            assert_eq!((options.ending, error), (Some(Ending::Exit), Some(UsageError::Unreadable)));
        }
    }

    #[test]
    fn cores_are_chosen_by_numbers_and_ranges() {
        let line = CommandLine::copy(b"cpus=0,2-3");
        let (options, _) = line.parse();
        assert!((0..5).filter(|&cpu| options.wants_cpu(cpu)).eq([0, 2, 3]));
        assert_eq!(options.last_named_cpu(), Some(3));
    }
}
