//! Lines of text on the firmware's console, which may be a screen, a BMC or a serial port.

use core::fmt::Write;

use spin::Once;
use uefi::proto::console::text::Color;
use uefi::{boot, system};

use super::services::in_firmware;
use crate::screen::{MAX_COLUMNS, Tone};

/// EGA's colours, by number.
const COLOURS: [Color; 16] = {
    use Color::*;
    [
        Black,
        Blue,
        Green,
        Cyan,
        Red,
        Magenta,
        Brown,
        LightGray,
        DarkGray,
        LightBlue,
        LightGreen,
        LightCyan,
        LightRed,
        LightMagenta,
        Yellow,
        White,
    ]
};

/// How many letters a line holds. The last column is left free, since writing to it wraps.
pub fn columns() -> Option<usize> {
    static COLUMNS: Once<Option<usize>> = Once::new();
    *COLUMNS.call_once(|| {
        // SAFETY: firmware's system table lasts as long as the application.
        let table = unsafe { uefi::table::system_table_raw()?.as_ref() };
        (!table.stdout.is_null()).then_some(())?;
        let mode = in_firmware(|| system::with_stdout(|out| out.current_mode().ok().flatten()));
        Some(mode.map_or(80, |mode| mode.columns()).clamp(40, MAX_COLUMNS) - 1)
    })
}

/// Writes a whole line of ASCII over the current one. The next goes below it if this one `stays`.
pub fn show(tone: Tone, text: &str, stays: bool) {
    let colours = |tone: Tone| <[u8; 2]>::from(tone.colours()).map(|it| COLOURS[usize::from(it)]);
    let ([foreground, background], [plain, black]) = (colours(tone), colours(Tone::Plain));
    // The run goes on without a console that fails.
    in_firmware(|| {
        system::with_stdout(|out| {
            let _ = out.set_color(foreground, background);
            let _ = write!(out, "\r{text}");
            let _ = out.set_color(plain, black);
            let _ = out.write_str(if stays { "\n" } else { "" });
        });
    });
}

/// Takes the vendor's logo off the screen.
pub fn clear() {
    let _ = in_firmware(|| system::with_stdout(|out| out.clear()));
}

/// The caller is the first core, and the firmware has it.
pub fn wait_for_key() {
    // SAFETY: firmware's system table lasts as long as the application.
    if uefi::table::system_table_raw().is_none_or(|table| unsafe { table.as_ref() }.stdin.is_null())
    {
        return;
    }
    system::with_stdin(|keys| {
        // A key that was pressed during the run must not clear the verdict.
        while let Ok(Some(_)) = keys.read_key() {}
        if let Ok(pressed) = keys.wait_for_key_event() {
            let _ = boot::wait_for_event(&mut [pressed]);
            let _ = keys.read_key();
        }
    });
}
