//! Counts the instructions that a `Meter` and `PAPI_read` each take to read the same two counters.
//! Its argument is the path of PAPI 7.1's library. `cargo xtask bench` runs it in the x86 guest.
//!
//! It needs exact counts, as the PMU model gives, and permission to count the kernel.
#![expect(unsafe_code, reason = "calls PAPI")]

use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

use nix::libc;
use truecount_linux::workloads::workload::empty_loop;
use truecount_linux::{Catalog, Group, Meter};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Instructions and branches in user mode, since a loop gives a known number of both.
type Counts = [u64; 2];

const READS: usize = 500;
const ATTEMPTS: usize = 10;

fn main() -> Result<()> {
    let library = std::env::args().nth(1).ok_or("name PAPI's library")?;
    let [meter_user, meter_kernel] = cost(open_meter()?).map_err(|why| format!("Meter: {why}"))?;
    let papi = Papi::open(&library).and_then(cost).map_err(|why| format!("PAPI: {why}"))?;
    let [papi_user, 0] = papi else {
        return Err("PAPI entered the kernel, so it did not take its RDPMC path".into());
    };
    println!("{} {papi_user}", meter_user + meter_kernel);
    Ok(())
}

trait Reader {
    /// Whether a read gives the counts since the start, and not those since the last read.
    const IS_CUMULATIVE: bool;

    fn read(&mut self, counts: &mut Counts) -> Result<()>;

    /// What was counted between each read and the next.
    fn intervals(reads: &[Counts]) -> Vec<Counts> {
        let earlier = |count| if Self::IS_CUMULATIVE { count } else { 0 };
        let between =
            |pair: &[Counts]| [0, 1].map(|i| pair[1][i].wrapping_sub(earlier(pair[0][i])));
        reads.windows(2).map(between).collect()
    }
}

/// The instructions of one read, in user mode and in the kernel, with its turn of the loop.
fn cost<R: Reader>(mut reader: R) -> Result<[u64; 2]> {
    counts_a_known_loop(&mut reader)?;
    let event = |spec| Catalog::PORTABLE.event(spec);
    let mut judge = Group::open(&[event("instructions:u")?, event("instructions:k")?])?;
    judge.start()?;
    let mut run = |length| -> Result<_> {
        let mut reads = vec![[u64::MAX; 2]; length];
        let before = judge.read()?.to_vec();
        read_each(&mut reader, &mut reads)?;
        let after = judge.read()?;
        let [user, kernel] = [0, 1].map(|ring| (after[ring] - before[ring]).count().value());
        Ok(([user?, kernel?], reads))
    };
    // An interrupt only adds, so the least is the true count. Two lengths cancel the judge's own.
    let mut least = |length| -> Result<_> {
        let runs: Result<Vec<_>> = (0..ATTEMPTS).map(|_| run(length)).collect();
        Ok(runs?.into_iter().min_by_key(|([user, kernel], _)| user + kernel).ok_or("no run")?)
    };
    let ((short, _), (long, reads)) = (least(READS)?, least(2 * READS)?);
    let each = |ring: usize| (long[ring] as f64 - short[ring] as f64) / READS as f64;
    let [user, kernel] = [0, 1].map(|ring| each(ring).round() as u64);

    // Each of those reads must itself have seen the one before it, as the judge did.
    let is_right = |&[instructions, branches]: &Counts| {
        instructions.abs_diff(user) <= 1 && (1..instructions).contains(&branches)
    };
    match R::intervals(&reads).into_iter().find(|counts| !is_right(counts)) {
        Some(counts) => Err(format!("a read of {user} instructions counted {counts:?}").into()),
        None => Ok([user, kernel]),
    }
}

#[inline(never)]
fn read_each(reader: &mut impl Reader, reads: &mut [Counts]) -> Result<()> {
    reads.iter_mut().try_for_each(|counts| reader.read(counts))
}

fn counts_a_known_loop<R: Reader>(reader: &mut R) -> Result<()> {
    const ITERATIONS: u64 = 1_000_000;
    let mut reads = [[0; 2]; 2];
    read_each(reader, &mut reads[..1])?;
    empty_loop(ITERATIONS);
    read_each(reader, &mut reads[1..])?;
    let (seen, known) = (R::intervals(&reads)[0], [2 * ITERATIONS, ITERATIONS]);
    match seen.iter().zip(known).all(|(seen, known)| (known..known + known / 100).contains(seen)) {
        true => Ok(()),
        false => Err(format!("a loop of {known:?} counted {seen:?}").into()),
    }
}

fn open_meter() -> Result<Meter> {
    Ok(Meter::builder().events("instructions:u,branches:u").open()?)
}

impl Reader for Meter {
    const IS_CUMULATIVE: bool = false;

    #[inline(always)]
    fn read(&mut self, counts: &mut Counts) -> Result<()> {
        let region = self.stop()?;
        counts[0] = region.count("instructions:u").ok_or("no instructions")??;
        counts[1] = region.count("branches:u").ok_or("no branches")??;
        Ok(())
    }
}

/// A running event set with PAPI's defaults: user mode, no multiplexing and no thread support.
struct Papi {
    set: c_int,
    read: unsafe extern "C" fn(c_int, *mut Counts) -> c_int,
}

impl Papi {
    const VERSION: c_int = 0x0701_0000;
    const NO_SET: c_int = -1;

    /// It is loaded at run time, so that the workspace builds without PAPI.
    fn open(path: &str) -> Result<Self> {
        let (name, mut set) = (CString::new(path)?, Self::NO_SET);
        // SAFETY: the strings end in a zero, and each function has the type that `papi.h` gives it.
        unsafe {
            let library = loaded(libc::dlopen(name.as_ptr(), libc::RTLD_NOW))?;
            let init: unsafe extern "C" fn(c_int) -> c_int =
                function(library, c"PAPI_library_init")?;
            let create: unsafe extern "C" fn(*mut c_int) -> c_int =
                function(library, c"PAPI_create_eventset")?;
            let add: unsafe extern "C" fn(c_int, *const c_char) -> c_int =
                function(library, c"PAPI_add_named_event")?;
            let start: unsafe extern "C" fn(c_int) -> c_int = function(library, c"PAPI_start")?;

            if init(Self::VERSION) != Self::VERSION {
                return Err(format!("{path} does not start as version 7.1").into());
            }
            succeeded("PAPI_create_eventset", create(&raw mut set))?;
            for event in [c"PAPI_TOT_INS", c"PAPI_BR_INS"] {
                succeeded("PAPI_add_named_event", add(set, event.as_ptr()))?;
            }
            succeeded("PAPI_start", start(set))?;
            Ok(Self { set, read: function(library, c"PAPI_read")? })
        }
    }
}

impl Reader for Papi {
    const IS_CUMULATIVE: bool = true;

    #[inline(always)]
    fn read(&mut self, counts: &mut Counts) -> Result<()> {
        // SAFETY: the set has two events, and there is room for two counts.
        succeeded("PAPI_read", unsafe { (self.read)(self.set, counts) })
    }
}

#[inline(always)]
fn succeeded(call: &str, status: c_int) -> Result<()> {
    #[cold]
    fn failure(call: &str, status: c_int) -> Box<dyn Error> {
        format!("{call} returned {status}").into()
    }
    if status == 0 { Ok(()) } else { Err(failure(call, status)) }
}

/// # Safety
/// `library` must be from `dlopen`, and `F` a pointer to a function of the symbol's type.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Result<F> {
    // SAFETY: the caller vouches for both.
    unsafe { Ok(std::mem::transmute_copy(&loaded(libc::dlsym(library, name.as_ptr()))?)) }
}

/// The result of `dlopen` or `dlsym`, or the loader's message.
fn loaded(address: *mut c_void) -> Result<*mut c_void> {
    if address.is_null() {
        // SAFETY: the call that has just failed left a message.
        return Err(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into());
    }
    Ok(address)
}
