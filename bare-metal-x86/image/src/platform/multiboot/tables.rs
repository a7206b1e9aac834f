//! What only the image takes from ACPI: the console, and how to power off.

use acpi::address::{AddressSpace, GenericAddress};
use acpi::fadt::Fadt;
use acpi::spcr::Spcr;
use truecount_image::options::{Baud, Uart};
use truecount_image::{sleep_state, spcr};
use x86_64::instructions::port::Port;

use crate::platform::firmware::Firmware;
use crate::platform::paging;

const SLEEP_TYPE: u16 = 0x7 << 10;
const SLEEP_ENABLE: u16 = 1 << 13;

impl Firmware {
    /// The UART that firmware redirects its console to.
    pub fn console(&self) -> Option<(Uart, Baud)> {
        let table = self.0.find_table::<Spcr>().ok()?;
        spcr::console(paging::firmware_bytes(
            table.physical_start() as u64,
            table.header.length.into(),
        ))
    }

    /// Asks for the soft-off state. Returns `None` if the tables do not say how.
    pub fn power_off(&self) -> Option<()> {
        let fadt = self.0.find_table::<Fadt>().ok()?;
        let tables = self.0.dsdt().into_iter().chain(self.0.ssdts());
        let mut code = tables.map(|it| paging::firmware_bytes(it.address as u64, it.length.into()));
        let [type_a, type_b] = code.find_map(sleep_state::soft_off)?;
        request_sleep(fadt.pm1a_control_block().ok()?, type_a)?;
        fadt.pm1b_control_block().ok()?.map_or(Some(()), |block| request_sleep(block, type_b))
    }
}

fn request_sleep(control: GenericAddress, sleep_type: u8) -> Option<()> {
    if control.address_space != AddressSpace::SystemIo || control.address == 0 {
        return None;
    }
    let mut port = Port::<u16>::new(control.address.try_into().ok()?);
    // SAFETY: firmware names this port for the purpose.
    unsafe {
        let value = port.read() & !SLEEP_TYPE | u16::from(sleep_type) << 10;
        port.write(value);
        port.write(value | SLEEP_ENABLE);
    }
    Some(())
}
