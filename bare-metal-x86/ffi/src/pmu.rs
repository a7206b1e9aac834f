//! The driver, in the caller's memory.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use truecount_core::adapter::Pmu;
use truecount_core::catalog::Catalog;
use truecount_core::{Absence, CounterSet};
use truecount_x86::Driver;

use crate::host::Host;
use crate::pointer::{self, c_string};
use crate::status::*;
use crate::{truecount_group, truecount_host};

/// One CPU's counters. Use it on that CPU alone, and do not move it between `truecount_init` and
/// `truecount_release`.
#[repr(C)]
#[derive(Debug)]
pub struct truecount_pmu {
    opaque: [MaybeUninit<u64>; 512],
}

/// What a core offers. In each set of counters, bit n is general counter n, and bit 32 + n is
/// fixed counter n.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct truecount_info {
    /// As in `GenuineIntel-6-3C-3`.
    pub identity: [c_char; 32],
    /// As in `haswell`. It is empty for a core that has only the architectural events.
    pub catalog: [c_char; 32],
    /// The counters that the core has: none without a PMU.
    pub counters: u64,
    /// Those that firmware or another agent holds.
    pub held: u64,
    /// The version of Intel's architectural PMU: 0 on AMD.
    pub version: u32,
    /// Bits in a general counter.
    pub general_width: u32,
    /// Bits in a fixed counter.
    pub fixed_width: u32,
    /// Zeros.
    pub reserved: [u64; 8],
}

#[repr(C)]
struct State {
    /// Mixed with the state's own address, so that a copy is not taken for the original.
    magic: usize,
    busy: bool,
    /// The group that keeps it busy, if one does.
    group: *const truecount_group,
    host: Host,
    /// A copy of the driver's, which may be read while the driver is lent.
    catalog: Catalog,
    driver: Driver<Host>,
}

const _: () = pointer::assert_holds::<truecount_pmu, State>();

fn magic_for<T>(place: *const T) -> usize {
    place.addr() ^ 0x7472_7565_636e_7421
}

/// The minimal catalog of a PMU, busy or not.
///
/// # Safety
///
/// A pointer that is not refused must be to a `truecount_pmu`.
pub(crate) unsafe fn catalog_of(pmu: *const truecount_pmu) -> Result<Catalog, truecount_status> {
    pointer::check(pmu)?;
    let state = pmu.cast::<State>();
    // SAFETY: the memory is valid, and the magic number shows that `truecount_init` filled it.
    unsafe {
        if (*state).magic == magic_for(state) {
            Ok((*state).catalog)
        } else {
            Err(TRUECOUNT_NOT_READY)
        }
    }
}

/// Exclusive use of a PMU. A callback that re-enters the library gets `TRUECOUNT_BUSY`.
pub(crate) struct Claim(*mut State);

impl Claim {
    /// # Safety
    ///
    /// A pointer that is not refused must be to a `truecount_pmu` that outlives the claim.
    pub unsafe fn new(pmu: *mut truecount_pmu) -> Result<Self, truecount_status> {
        pointer::check(pmu)?;
        let state = pmu.cast::<State>();
        // SAFETY: the memory is valid, and the magic number shows that `truecount_init` filled it.
        unsafe {
            if (*state).magic != magic_for(state) {
                return Err(TRUECOUNT_NOT_READY);
            }
            if (*state).busy {
                return Err(TRUECOUNT_BUSY);
            }
            (*state).busy = true;
        }
        Ok(Self(state))
    }

    /// Whether that group holds the claim on a PMU.
    ///
    /// # Safety
    ///
    /// The PMU must have been found busy.
    pub unsafe fn is_for(pmu: *mut truecount_pmu, group: *const truecount_group) -> bool {
        // SAFETY: only an initialised state is ever found busy.
        unsafe { (*pmu.cast::<State>()).group == group }
    }

    pub fn give_to(&mut self, group: *const truecount_group) {
        // SAFETY: the state is initialised.
        unsafe { (*self.0).group = group };
    }

    pub fn driver(&mut self) -> &mut Driver<Host> {
        // SAFETY: the state is initialised, and `busy` keeps every other claim out.
        unsafe { &mut (*self.0).driver }
    }

    pub fn host(&self) -> Host {
        // SAFETY: the state is initialised.
        unsafe { (*self.0).host }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // SAFETY: the memory outlives the claim.
        unsafe { ((*self.0).busy, (*self.0).group) = (false, core::ptr::null()) };
    }
}

/// Finds this CPU's counters, and leaves them as they are. It succeeds without a PMU too: every count
/// is then `TRUECOUNT_NO_PMU`. `host` may be null, and is copied.
///
/// # Safety
///
/// Call it in ring 0, unless the host supplies every function. A PMU that is in use must be
/// released first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_init(
    pmu: *mut truecount_pmu,
    host: *const truecount_host,
) -> truecount_status {
    // SAFETY: the caller vouches for both pointers and for the host; a `State` fits.
    status_of(|| unsafe {
        pointer::check(pmu)?;
        // Whatever goes wrong, the PMU's other calls must find that it is not ready.
        (&raw mut (*pmu.cast::<State>()).magic).write(0);
        let given = pointer::optional(host)?;
        given.map_or(Ok(()), |given| pointer::check_reserved(&given.reserved))?;
        let host = Host::new(given);
        let (magic, driver) = (magic_for(pmu), Driver::new(host));
        let (group, catalog) = (core::ptr::null(), driver.minimal_catalog());
        let state = State { magic, busy: false, group, host, catalog, driver };
        pointer::store(pmu.cast(), state)
    })
}

/// Puts back the values of the counters that were used, and ends the use of the PMU.
///
/// # Safety
///
/// Call it on the PMU's CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_release(pmu: *mut truecount_pmu) -> truecount_status {
    // SAFETY: the caller vouches for the pointer; the cleared magic stops any later use.
    status_of(|| unsafe {
        let claim = Claim::new(pmu)?;
        (*claim.0).magic = 0;
        (&raw mut (*claim.0).driver).drop_in_place();
        Ok(())
    })
}

/// Describes the core.
///
/// # Safety
///
/// The pointers must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_describe(
    pmu: *mut truecount_pmu,
    info: *mut truecount_info,
) -> truecount_status {
    status_of(|| {
        // SAFETY: the caller vouches for the pointer.
        let mut claim = unsafe { Claim::new(pmu) }?;
        let driver = claim.driver();
        let has_pmu = driver.check_pmu() != Err(Absence::NoPmu);
        let cpu = driver.cpu().ok_or(TRUECOUNT_NO_PMU)?;
        let found = truecount_info {
            identity: c_string(cpu.identity()),
            catalog: c_string(driver.minimal_catalog().name().unwrap_or_default()),
            counters: if has_pmu { cpu.counters().bits() } else { 0 },
            held: driver.held().bits(),
            version: cpu.version().into(),
            general_width: cpu.general_width().into(),
            fixed_width: cpu.fixed_width().into(),
            reserved: [0; 8],
        };
        // SAFETY: the caller vouches for the pointer.
        unsafe { pointer::store(info, found) }
    })
}

/// Keeps measurements off a set of counters, such as a `truecount_summary`'s `distrusted`, as
/// well as off those of earlier calls.
///
/// # Safety
///
/// The pointer must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn truecount_distrust(
    pmu: *mut truecount_pmu,
    counters: u64,
) -> truecount_status {
    status_of(|| {
        // SAFETY: the caller vouches for the pointer.
        unsafe { Claim::new(pmu) }?.driver().distrust(CounterSet::from_bits(counters));
        Ok(())
    })
}
