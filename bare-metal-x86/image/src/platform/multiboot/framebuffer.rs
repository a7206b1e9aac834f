//! Lines of text on the screen that the boot loader has set up.

use core::convert::Infallible;
use core::ptr;

use embedded_graphics::mono_font::ascii::{FONT_8X13, FONT_10X20};
use embedded_graphics::mono_font::{MonoFont, MonoTextStyleBuilder};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::text::{Baseline, Text};
use multiboot2::{FramebufferField, FramebufferTag, FramebufferType};
use spin::Mutex;
use truecount_image::memory_map::ADDRESS_LIMIT;
use x86_64::structures::paging::PageTableFlags as Flags;

use crate::platform::paging;
use crate::screen::{MAX_COLUMNS, Tone};

/// The text is as large as it can be with this many columns and rows.
const LEAST: Size = Size::new(80, 25);

static SCREEN: Mutex<Option<Screen>> = Mutex::new(None);

struct Screen {
    address: u64,
    pitch: u32,
    /// In pixels, or in text mode in letters.
    size: Size,
    /// The bytes of one of those.
    bytes: u32,
    /// `None` in EGA's text mode.
    graphics: Option<Graphics>,
    row: u32,
}

#[derive(Clone, Copy)]
struct Graphics {
    fields: [FramebufferField; 3],
    /// The font's index in [`FONTS`], and how many pixels wide each of its dots is.
    font: usize,
    scale: u32,
}

const FONTS: [&MonoFont<'_>; 2] = [&FONT_8X13, &FONT_10X20];

/// Uses this screen from now on, unless its colours come from a palette.
///
/// # Safety
///
/// The tag describes a real framebuffer.
pub unsafe fn open(tag: &FramebufferTag) {
    let (size, bytes) = (Size::new(tag.width(), tag.height()), u32::from(tag.bpp()).div_ceil(8));
    let graphics = match tag.buffer_type() {
        Ok(FramebufferType::RGB { red, green, blue }) => {
            let scale = |font: usize| {
                let cells = size.component_div(FONTS[font].character_size.component_mul(LEAST));
                cells.width.min(cells.height)
            };
            let font = usize::from(scale(1) * 10 >= scale(0) * 8 && scale(1) > 0);
            Some(Graphics { fields: [red, green, blue], font, scale: scale(font).max(1) })
        }
        Ok(FramebufferType::Text) => None,
        _ => return,
    };
    let (address, pitch) = (tag.address(), tag.pitch());
    let length = u64::from(pitch) * u64::from(size.height);
    let fits = u64::from(size.width) * u64::from(bytes) <= pitch.into();
    if (2..=4).contains(&bytes)
        && fits
        && (1..ADDRESS_LIMIT.saturating_sub(length)).contains(&address)
    {
        paging::map(address, length, Flags::empty());
        let screen = Screen { address, pitch, size, bytes, graphics, row: 0 };
        // A boot loader's menu may still be there.
        (0..size.height).for_each(|y| (0..size.width).for_each(|x| screen.put(x, y, 0)));
        *SCREEN.lock() = Some(screen);
    }
}

/// How many letters a line holds, if there is a screen.
pub fn columns() -> Option<usize> {
    let columns = SCREEN.lock().as_ref().map(|screen| screen.size.width / screen.cell().width)?;
    Some((columns as usize).min(MAX_COLUMNS))
}

/// Writes a whole line of ASCII over the current one. The next goes below it if this one `stays`.
pub fn show(tone: Tone, text: &str, stays: bool) {
    if let Some(screen) = SCREEN.lock().as_mut() {
        screen.draw(tone, text);
        let rows = screen.size.height / screen.cell().height;
        screen.row = (screen.row + u32::from(stays)).min(rows.saturating_sub(1));
    }
}

pub fn seize() {
    // SAFETY: only one core draws at a time, and none does after a panic.
    unsafe { SCREEN.force_unlock() };
}

impl Screen {
    fn cell(&self) -> Size {
        self.graphics.map_or(Size::new(1, 1), |it| FONTS[it.font].character_size * it.scale)
    }

    fn draw(&mut self, tone: Tone, text: &str) {
        let (foreground, background) = tone.colours();
        let Some(Graphics { font, .. }) = self.graphics else {
            let attribute = u32::from(background << 4 | foreground) << 8;
            let letters = (0..).zip(text.bytes());
            return letters
                .for_each(|(x, letter)| self.put(x, self.row, attribute | u32::from(letter)));
        };
        let style = MonoTextStyleBuilder::new().font(FONTS[font]).text_color(ega(foreground));
        let corner = Point::new(0, (self.row * FONTS[font].character_size.height) as i32);
        let style = style.background_color(ega(background)).build();
        let Ok(_) = Text::with_baseline(text, corner, style, Baseline::Top).draw(self);
    }

    fn put(&self, x: u32, y: u32, value: u32) {
        if x >= self.size.width || y >= self.size.height {
            return;
        }
        let offset = u64::from(y) * u64::from(self.pitch) + u64::from(x * self.bytes);
        let place = ptr::with_exposed_provenance_mut::<u8>((self.address + offset) as usize);
        // SAFETY: the place is inside the framebuffer, which `open` has mapped.
        unsafe {
            if self.bytes == 4 && place.addr().is_multiple_of(4) {
                return place.cast::<u32>().write_volatile(value);
            }
            let bytes = value.to_le_bytes().into_iter().take(self.bytes as usize);
            bytes.enumerate().for_each(|(index, byte)| place.add(index).write_volatile(byte));
        }
    }
}

/// One of EGA's 16 colours.
fn ega(colour: u8) -> Rgb888 {
    let channel = |bit: u8| (colour >> bit & 1) * 0xaa + (colour >> 3) * 0x55;
    Rgb888::new(channel(2), channel(1), channel(0))
}

impl OriginDimensions for Screen {
    fn size(&self) -> Size {
        self.size
    }
}

impl DrawTarget for Screen {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(
        &mut self,
        dots: I,
    ) -> Result<(), Infallible> {
        let Some(Graphics { fields, scale, .. }) = self.graphics else { return Ok(()) };
        let encode = |(level, field): (u8, FramebufferField)| {
            let level = u64::from(level) << field.size.min(32) >> 8;
            level.checked_shl(field.position.into()).unwrap_or(0) as u32
        };
        let mut last = (Rgb888::BLACK, 0);
        for Pixel(Point { x, y }, colour) in dots {
            if colour != last.0 {
                let levels = [colour.r(), colour.g(), colour.b()].into_iter().zip(fields);
                last = (colour, levels.map(encode).fold(0, |value, bits| value | bits));
            }
            for dy in 0..scale {
                (0..scale)
                    .for_each(|dx| self.put(x as u32 * scale + dx, y as u32 * scale + dy, last.1));
            }
        }
        Ok(())
    }
}
