//! The 16550 UART that carries the log.

use core::ptr::{self, NonNull};

use spin::Mutex;
use truecount_image::options::{Baud, Uart};
use uart_16550::backend::{Backend, MmioBackend, PioBackend};
use uart_16550::spec::registers::LSR;
use uart_16550::{BaudRate, Config, Uart16550};

use super::{paging, wait_until};

/// A full FIFO drains in this time at 300 baud.
const TIMEOUT_MS: u64 = 600;
const REGISTERS: u64 = 8;

enum Device {
    Port(Uart16550<PioBackend>),
    Mmio(Uart16550<MmioBackend>),
}

static DEVICE: Mutex<Option<Device>> = Mutex::new(None);

/// Sends the log to this UART from now on, and says whether one answers there.
pub fn open(uart: Uart, baud: Baud) -> bool {
    let mut device = DEVICE.lock();
    *device = match uart {
        Uart::Port(port) => {
            // SAFETY: the command line, or PC convention, says that a UART is there.
            let uart = unsafe { Uart16550::new_port(port) };
            uart.ok().and_then(|uart| configured(uart, baud)).map(Device::Port)
        }
        Uart::Mmio { address, stride } => {
            paging::map(address, REGISTERS * u64::from(stride), paging::UNCACHED);
            let base = NonNull::new(ptr::with_exposed_provenance_mut(address as usize));
            // SAFETY: the command line says that a UART is there, and it was just mapped.
            let uart = base.and_then(|base| unsafe { Uart16550::new_mmio(base, stride) }.ok());
            uart.and_then(|uart| configured(uart, baud)).map(Device::Mmio)
        }
    };
    device.is_some()
}

fn configured<B: Backend>(mut uart: Uart16550<B>, baud: Baud) -> Option<Uart16550<B>> {
    // An empty bus reads as ones. A UART's error bits clear when they are read.
    if [(); 2].map(|()| uart.lsr().bits()) == [u8::MAX; 2] {
        return None;
    }
    // `init` waits for an idle transmitter with no bound, so it is called only on one.
    if let Baud::Rate(baud) = baud
        && becomes_idle(&mut uart)
    {
        // It fails on a clone with no scratch register, which may still be able to send.
        let _ = uart.init(Config { baud_rate: BaudRate::from_integer(baud), ..Config::DEFAULT });
    }
    Some(uart)
}

fn becomes_idle<B: Backend>(uart: &mut Uart16550<B>) -> bool {
    wait_until(TIMEOUT_MS, || uart.lsr().contains(LSR::TRANSMITTER_EMPTY))
}

/// Sends bytes as they are. A UART that stalls is abandoned, so that the run still ends.
pub fn send(bytes: &[u8]) {
    let mut slot = DEVICE.lock();
    let Some(device) = slot.as_mut() else { return };
    let mut try_send = |byte| match device {
        Device::Port(uart) => uart.try_send_byte(byte).is_ok(),
        Device::Mmio(uart) => uart.try_send_byte(byte).is_ok(),
    };
    if !bytes.iter().all(|&byte| wait_until(TIMEOUT_MS, || try_send(byte))) {
        *slot = None;
    }
}

/// Waits until the last bit has left.
pub fn drain() {
    match DEVICE.lock().as_mut() {
        Some(Device::Port(uart)) => becomes_idle(uart),
        Some(Device::Mmio(uart)) => becomes_idle(uart),
        None => true,
    };
}

/// Takes the UART from code that a panic interrupted, and that will never resume.
pub fn seize() {
    // SAFETY: only one core logs at a time, and none does after a panic.
    unsafe { DEVICE.force_unlock() };
}
