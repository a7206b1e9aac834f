//! ACPI's Serial Port Console Redirection table, which names the UART that firmware uses.

use crate::memory_map::ADDRESS_LIMIT;
use crate::options::{Baud, Uart};

const INTERFACE: usize = 36;
const ADDRESS: usize = 40;
const BAUD: usize = 58;
/// A 16550, its DBGP subset, and one that the address structure describes.
const INTERFACES: [u8; 3] = [0, 1, 0x12];
const MEMORY: u8 = 0;
const PORT: u8 = 1;

/// The table's UART and speed, if it is a 16550 that the image can drive.
pub fn console(table: &[u8]) -> Option<(Uart, Baud)> {
    let &[space, bits, _, access, ref address @ ..] = table.get(ADDRESS..)?.first_chunk::<12>()?;
    let address = u64::from_le_bytes(*address);
    // A table with no address says that redirection is off.
    if !INTERFACES.contains(&table[INTERFACE]) || !(1..ADDRESS_LIMIT - 32).contains(&address) {
        return None;
    }
    let rate = match table.get(BAUD)? {
        3 => Baud::Rate(9600),
        4 => Baud::Rate(19_200),
        6 => Baud::Rate(57_600),
        7 => Baud::Rate(115_200),
        _ => Baud::Keep,
    };
    // A UART in memory seldom has the PC's clock, so its divisor stays as firmware set it.
    let in_memory = |stride| Some((Uart::Mmio { address, stride }, Baud::Keep));
    match (space, access, bits) {
        (PORT, ..) if address <= u64::from(u16::MAX - 8) => {
            Some((Uart::Port(address as u16), rate))
        }
        (MEMORY, 3, _) | (MEMORY, 0 | 1, 32) => in_memory(4),
        (MEMORY, 2, _) => in_memory(2),
        (MEMORY, 0 | 1, _) => in_memory(1),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(interface: u8, register: [u8; 4], address: u64, baud: u8) -> Option<(Uart, Baud)> {
        let start = [&[0; 36][..], &[interface, 0, 0, 0], &register, &address.to_le_bytes()];
        console(&[&start.concat()[..], &[0; 6], &[baud], &[0; 21]].concat())
    }

    #[test]
    fn a_port_gets_the_tables_speed_and_memory_keeps_its_own() {
        assert_eq!(table(0, [1, 8, 0, 1], 0x2f8, 6), Some((Uart::Port(0x2f8), Baud::Rate(57_600))));
        let mapped = Uart::Mmio { address: 0xfe03_2000, stride: 4 };
        assert_eq!(table(0x12, [0, 32, 0, 3], 0xfe03_2000, 7), Some((mapped, Baud::Keep)));
    }

    #[test]
    fn a_table_that_is_off_short_or_for_another_uart_names_none() {
        assert_eq!(table(0, [1, 8, 0, 1], 0, 7), None);
        assert_eq!(table(3, [0, 32, 0, 3], 0x900_0000, 7), None);
        assert_eq!(console(&[0; 45]), None);
    }
}
