//! Sends the log's lines to the UART and to the file, in the form that was asked for.

use core::fmt::{self, Write};

use spin::Once;
use truecount_core::log::Line;
use truecount_image::options::{Baud, Format, MAX_BAUD, Options, Uart};

use crate::platform::firmware::AcpiRoot;
use crate::platform::{loader, serial};
use crate::screen::{self, Tone};

/// The form, the UART if there is one, and whether that answers.
static OUTPUT: Once<(Format, Option<(Uart, bool)>)> = Once::new();

/// Opens the UART, unless it is open already.
pub fn open(options: &Options<'_>, acpi: Option<AcpiRoot>) {
    OUTPUT.call_once(|| {
        let named = options.uart.map(|uart| (uart, Baud::Rate(MAX_BAUD)));
        let open = |(uart, baud)| (uart, serial::open(uart, options.baud.unwrap_or(baud)));
        (options.format, named.or_else(|| loader::default_uart(acpi)).map(open))
    });
}

/// Says on the screen where the log is, or why there is none.
pub fn show_places() {
    match loader::file_status() {
        Some(Ok(path)) => screen::line(Tone::Plain, format_args!("The log is {path}")),
        Some(Err(why)) => screen::line(Tone::Warning, why),
        None => {}
    }
    match OUTPUT.get().and_then(|&(_, uart)| uart) {
        Some((uart, true)) => {
            screen::line(Tone::Plain, format_args!("The log goes to the UART at {uart}"))
        }
        Some((uart, false)) => screen::line(
            Tone::Warning,
            format_args!("No UART answers at {uart}, so no log is sent."),
        ),
        None => {}
    }
}

struct Text;

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        serial::send(text.as_bytes());
        loader::save(text.as_bytes());
        Ok(())
    }
}

/// Sends one line.
pub fn send(line: Line<'_>) {
    match OUTPUT.get() {
        #[cfg(target_os = "none")]
        Some((Format::Defmt, _)) => defmt::println!("{}", line),
        _ => drop(write!(Text, "{line}\r\n")),
    }
}

/// Ends any line or frame that firmware or crashed code left unfinished.
pub fn start_afresh() {
    match OUTPUT.get() {
        #[cfg(target_os = "none")]
        Some((Format::Defmt, _)) => loader::frames::reset(),
        _ => drop(Text.write_str("\r\n")),
    }
}

/// Returns once what was sent would survive a hang.
pub fn sync() {
    serial::drain();
    loader::sync();
}
