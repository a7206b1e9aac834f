//! Sets of CPUs, and keeping a thread on them.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::str::FromStr;
use std::{fmt, io};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use truecount_core::log::CpuList;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The most CPUs that a kernel can be built for.
const MAX_CPUS: u32 = 8192;

/// A set of CPUs, written as the kernel and perf write it: `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cpus(BTreeSet<u32>);

/// Text that is no list of CPUs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is neither a CPU below {MAX_CPUS} nor a range of them, such as 0-3")]
pub struct CpusError(String);

impl Cpus {
    /// The CPUs on which the calling thread may run.
    pub fn allowed() -> io::Result<Self> {
        let mask = sched_getaffinity(THIS_THREAD)?;
        Ok((0..MAX_CPUS).filter(|&cpu| mask.is_set(cpu as usize) == Ok(true)).collect())
    }

    /// The CPUs, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        self.0.contains(&cpu)
    }

    /// How many CPUs the set holds.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the set holds no CPU.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<u32> for Cpus {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for Cpus {
    type Err = CpusError;

    fn from_str(text: &str) -> Result<Self, CpusError> {
        let mut cpus = BTreeSet::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse::<u32>(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first <= last && last < MAX_CPUS => {
                    cpus.extend(first..=last);
                }
                _ => return Err(CpusError(part.to_owned())),
            }
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        CpuList(self.0.iter().copied()).fmt(f)
    }
}

/// Keeps the calling thread on one CPU, and gives it back its former CPUs when dropped.
#[derive(Debug)]
pub(crate) struct Pinned {
    former: CpuSet,
    /// Affinity belongs to the thread that set it.
    not_send: PhantomData<*const ()>,
}

impl Pinned {
    pub(crate) fn to(cpu: u32) -> io::Result<Self> {
        let former = sched_getaffinity(THIS_THREAD)?;
        let mut only = CpuSet::new();
        only.set(cpu as usize)?;
        sched_setaffinity(THIS_THREAD, &only)?;
        Ok(Self { former, not_send: PhantomData })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // This fails only if all of the former CPUs have gone offline since.
        let _ = sched_setaffinity(THIS_THREAD, &self.former);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_back_in_the_kernels_form() {
        let cpus: Cpus = " 8, 0-2,3,5-6\n".parse().unwrap();
        assert_eq!(cpus.to_string(), "0-3,5-6,8");
    }

    #[test]
    fn a_bad_list_names_the_bad_part() {
        for bad in ["x", "3-1", "-1", "0-4000000000"] {
            assert_eq!(format!("0,{bad}").parse::<Cpus>(), Err(CpusError(bad.into())));
        }
    }

    #[test]
    fn pinning_ends_with_its_guard() {
        let before = Cpus::allowed().unwrap();
        let cpu = before.iter().last().unwrap();
        let pinned = Pinned::to(cpu).unwrap();
        assert_eq!(Cpus::allowed().unwrap(), Cpus::from_iter([cpu]));
        drop(pinned);
        assert_eq!(Cpus::allowed().unwrap(), before);
    }
}
