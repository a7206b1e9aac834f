//! What counts and values send through defmt. `cargo xtask rigs embedded::` turns the feature on.
#![allow(unsafe_code, reason = "defmt's logger is an unsafe trait")]

use std::cell::RefCell;

use truecount_core::{Absence, Count};

thread_local!(static SENT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

#[defmt::global_logger]
struct Logger;

defmt::timestamp!("");

// SAFETY: each thread has its own buffer.
unsafe impl defmt::Logger for Logger {
    fn acquire() {}

    unsafe fn flush() {}

    unsafe fn release() {}

    unsafe fn write(bytes: &[u8]) {
        SENT.with_borrow_mut(|sent| sent.extend(bytes));
    }
}

/// The bytes of a frame, after the 16-bit indices of its own format string and of the value's.
fn sent(value: impl defmt::Format) -> Vec<u8> {
    defmt::println!("{}", value);
    SENT.take().split_off(4)
}

#[test]
fn what_is_absent_sends_its_cause_and_no_number() {
    let (held, cause) = (Count::Absent(Absence::NoCounter), sent(Absence::NoCounter));
    assert_ne!(cause, sent(Absence::NoPmu));
    assert_eq!(sent(held), cause);
    assert_eq!(sent(held / Count::Measured(2)), cause);
}

#[test]
fn what_was_measured_sends_its_number() {
    let (three, two) = (Count::Measured(3), Count::Measured(2));
    assert_eq!(sent(three)[2..10], 3_u64.to_le_bytes());
    assert_eq!(sent(three / two)[2..10], 1.5_f64.to_le_bytes());
}
