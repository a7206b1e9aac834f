//! What prevents counting, and how to fix it. Errors and `doctor` share these words.

use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use truecount_core::Absence;
use truecount_core::event::{Code, Event, Ring};

use crate::group::{OpenTarget, Subject};
use crate::pmu::{read_text, read_value};

/// Something that keeps this machine from counting.
///
/// `Display` gives the cause, and [`remedy`](Self::remedy) what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
pub enum Obstacle {
    /// The machine has no hardware counters that the kernel or CPUID knows of.
    #[display(
        "This {} has no PMU, so there are no hardware counters",
        if *virtual_machine { "virtual machine" } else { "machine" }
    )]
    NoPmu {
        /// Whether a hypervisor says that it is there.
        virtual_machine: bool,
    },
    /// CPUID enumerates counters, but the kernel does not offer them.
    #[display("The processor enumerates counters, but the kernel does not drive them")]
    NoDriver,
    /// A hypervisor accepts some events but does not count them.
    #[display("The hypervisor withholds some events")]
    Withheld,
    /// The kernel was built without perf_event, or a sandbox pretends so.
    #[display("This kernel has no perf_event_open")]
    NoPerfEvents,
    /// `kernel.perf_event_paranoid` is too high.
    #[non_exhaustive]
    #[display("kernel.perf_event_paranoid is {level}, which forbids {}", match needed {
        2 => "all counting",
        1 => "counting in the kernel",
        _ => "counting whole CPUs",
    })]
    Paranoid {
        /// The setting now.
        level: i32,
        /// The highest setting that would do: 2 for user space, 1 for the kernel, 0 for whole CPUs.
        needed: i32,
    },
    /// A seccomp filter refuses the system call.
    #[display("A seccomp filter, probably a container's, blocks perf_event_open")]
    Seccomp,
    /// The process belongs to someone else.
    #[display("This user may not observe that process")]
    ForeignProcess,
    /// Something other than the kernel's own settings refuses, such as SELinux.
    #[display("The kernel denies this user the event")]
    SecurityPolicy,
    /// The process may open no more files.
    #[display(
        "The limit of {limit} open files is too low: each event takes one for each CPU or thread"
    )]
    OpenFiles {
        /// The limit now.
        limit: u64,
    },
    /// The `perf_event` controller is not active in a cgroup.
    #[display("The perf_event controller is not active in that cgroup")]
    InactiveCgroup,
    /// Tracepoints cannot be looked up.
    #[display("Tracepoints need tracefs, which cannot be read")]
    NoTracefs,
    /// A counted task ran a program that the kernel does not let counters follow.
    #[non_exhaustive]
    #[display(
        "The kernel dropped the counters when `{program}` started. Either that program is setuid, \
         setgid or unreadable, or has file capabilities, or it died while it was being loaded"
    )]
    Dropped {
        /// Its name, of which the kernel keeps 15 bytes.
        program: String,
    },
}

/// The privilege that a measurement needs, as the highest `perf_event_paranoid` that allows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Privilege {
    /// One's own processes, in user mode.
    User = 2,
    /// One's own processes, in the kernel too.
    Kernel = 1,
    /// Whole CPUs, cgroups, and PMUs outside the cores.
    System = 0,
}

impl Privilege {
    pub(crate) fn needed(event: &Event, target: OpenTarget<'_>) -> Self {
        // Intel's AnyThread bit also counts the SMT sibling, whoever runs there.
        const ANY_THREAD: u64 = 1 << 21;
        let sees_the_sibling = cfg!(target_arch = "x86_64")
            && matches!(event.code, Code::Raw(raw) if raw.config & ANY_THREAD != 0);
        match target.subject {
            _ if sees_the_sibling => Self::System,
            Subject::Everything | Subject::Cgroup(_) => Self::System,
            _ if event.modifiers.counts_in(Ring::Kernel) => Self::Kernel,
            _ => Self::User,
        }
    }
}

/// The settings that decide who may count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    paranoid: Option<i32>,
    /// Whether the process has CAP_PERFMON or CAP_SYS_ADMIN.
    privileged: bool,
    filtered: bool,
}

impl Policy {
    pub(crate) fn now() -> Self {
        const SYS_ADMIN_OR_PERFMON: u64 = 1 << 21 | 1 << 38;
        let status = read_text(Path::new("/proc/self/status")).unwrap_or_default();
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let capabilities = field("CapEff:").and_then(|hex| u64::from_str_radix(hex, 16).ok());
        // The root of a user namespace has every capability, but perf_event honours none of them.
        let users = read_text(Path::new("/proc/self/uid_map"));
        let in_first_namespace = users.is_none_or(|map| map.ends_with(&u32::MAX.to_string()));
        Self {
            paranoid: setting("perf_event_paranoid"),
            privileged: in_first_namespace && capabilities.unwrap_or(0) & SYS_ADMIN_OR_PERFMON != 0,
            filtered: field("Seccomp:") == Some("2"),
        }
    }

    /// Why `perf_event_open` gave `error`, if the cause is not the event itself.
    pub(crate) fn explain(
        self,
        error: &io::Error,
        privilege: Privilege,
        foreign: bool,
    ) -> Option<Obstacle> {
        Some(match Errno::from_raw(error.raw_os_error()?) {
            Errno::EMFILE => {
                Obstacle::OpenFiles { limit: getrlimit(Resource::RLIMIT_NOFILE).ok()?.0 as _ }
            }
            // The kernel's own checks say EACCES; container runtimes' filters say one of these.
            Errno::EPERM | Errno::ENOSYS if self.filtered => Obstacle::Seccomp,
            Errno::ENOSYS => Obstacle::NoPerfEvents,
            Errno::EACCES | Errno::EPERM => match self.paranoid {
                Some(level) if level > privilege as i32 && !self.privileged => {
                    Obstacle::Paranoid { level, needed: privilege as i32 }
                }
                _ if foreign => Obstacle::ForeignProcess,
                _ => Obstacle::SecurityPolicy,
            },
            _ => return None,
        })
    }
}

/// A number under `/proc/sys/kernel`.
pub(crate) fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    read_value(&Path::new("/proc/sys/kernel").join(name))
}

impl Obstacle {
    /// What to do about it.
    pub fn remedy(&self) -> String {
        match self {
            Self::NoPmu { virtual_machine: true } => {
                "Turn on the virtual PMU (QEMU: -cpu host,pmu=on; VMware: virtual CPU performance \
                 counters), or choose an instance type that has one. Software events still work."
            }
            Self::NoPmu { virtual_machine: false } => {
                "See what `dmesg | grep -i -e pmu -e 'performance events'` says: the kernel may be \
                 older than the processor, or firmware may hide the counters. Software events \
                 still work."
            }
            Self::NoDriver => {
                "See what `dmesg | grep -i -e pmu -e 'performance events'` says: the kernel refuses \
                 a PMU whose registers fail its test at boot, and may lack a driver for this one. \
                 The bring-up image checks the counters without a kernel."
            }
            Self::Withheld => {
                "Only the host can allow a withheld event: change its PMU event filter, or choose a \
                 larger or bare-metal instance type."
            }
            Self::NoPerfEvents => "Use a kernel built with CONFIG_PERF_EVENTS=y.",
            Self::Paranoid { needed, .. } => {
                return format!(
                    "Run `sudo sysctl kernel.perf_event_paranoid={needed}`, or run with CAP_PERFMON."
                );
            }
            Self::Seccomp => {
                "Start the container with `--cap-add PERFMON`, or with a seccomp profile that \
                 allows perf_event_open."
            }
            Self::ForeignProcess => "Run as the process's owner, or with CAP_PERFMON.",
            Self::SecurityPolicy => {
                "Look for a denial by SELinux, AppArmor or lockdown in the audit log, or run as root."
            }
            Self::OpenFiles { .. } => "Raise it with `ulimit -n`, or count fewer events or CPUs.",
            Self::InactiveCgroup => {
                "It follows any other controller: enable one in the parent, as with \
                 `echo +pids >/sys/fs/cgroup/cgroup.subtree_control`."
            }
            Self::NoTracefs => {
                "Run as root, after `mount -t tracefs tracefs /sys/kernel/tracing` if need be."
            }
            Self::Dropped { .. } => {
                "Count a readable copy without those privileges, run as the program's user and \
                 group, or count its CPUs or cgroup (-a, -G). If it is a child, -i leaves it out."
            }
        }
        .to_owned()
    }

    /// What a count says in place of a number.
    pub(crate) fn absence(&self) -> Absence {
        match self {
            Self::NoPmu { .. } => Absence::NoPmu,
            Self::NoDriver => Absence::NoDriver,
            Self::Withheld => Absence::Withheld,
            Self::NoPerfEvents | Self::InactiveCgroup => Absence::NotSupported,
            Self::OpenFiles { .. } => Absence::NoResources,
            Self::Dropped { .. } => Absence::Dropped,
            Self::Paranoid { .. }
            | Self::Seccomp
            | Self::ForeignProcess
            | Self::SecurityPolicy
            | Self::NoTracefs => Absence::NotPermitted,
        }
    }

    /// The cause and then the remedy. A machine without hardware counters gets this on every run,
    /// so there it is one short line that refers to `doctor`.
    pub fn advice(&self) -> String {
        match self {
            Self::NoPmu { .. } | Self::NoDriver => format!("{self}. See `truecount doctor`."),
            _ => format!("{self}. {}", self.remedy()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORDINARY: Policy = Policy { paranoid: Some(2), privileged: false, filtered: false };

    fn explain(policy: Policy, errno: Errno, privilege: Privilege) -> Option<Obstacle> {
        policy.explain(&errno.into(), privilege, false)
    }

    #[test]
    fn the_advice_names_the_least_change_that_allows_the_access() {
        let obstacle = explain(ORDINARY, Errno::EACCES, Privilege::Kernel).unwrap();
        assert!(obstacle.advice().contains("is 2, which forbids counting in the kernel"));
        assert!(obstacle.advice().contains("perf_event_paranoid=1"));
    }

    #[test]
    fn the_advice_on_a_missing_pmu_is_one_short_line() {
        let missing = [true, false].map(|virtual_machine| Obstacle::NoPmu { virtual_machine });
        for obstacle in missing.into_iter().chain([Obstacle::NoDriver]) {
            let advice = obstacle.advice();
            assert!(advice.len() <= 100 && advice.contains("truecount doctor"), "{advice}");
        }
    }

    #[test]
    fn a_setting_that_allows_the_access_is_not_blamed() {
        assert_eq!(
            explain(ORDINARY, Errno::EACCES, Privilege::User),
            Some(Obstacle::SecurityPolicy)
        );
        let foreign = ORDINARY.explain(&Errno::EACCES.into(), Privilege::User, true);
        assert_eq!(foreign, Some(Obstacle::ForeignProcess));
        assert_eq!(explain(ORDINARY, Errno::ENOENT, Privilege::System), None);
    }

    #[test]
    fn a_filter_is_blamed_only_for_the_errors_that_filters_give() {
        let contained = Policy { filtered: true, ..ORDINARY };
        assert_eq!(explain(contained, Errno::EPERM, Privilege::Kernel), Some(Obstacle::Seccomp));
        assert_eq!(explain(contained, Errno::ENOSYS, Privilege::User), Some(Obstacle::Seccomp));
        let denied = explain(contained, Errno::EACCES, Privilege::System);
        assert_eq!(denied, Some(Obstacle::Paranoid { level: 2, needed: 0 }));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn counting_both_threads_of_a_core_needs_permission_to_count_whole_cpus() {
        let event = |spec| truecount_core::catalog::Catalog::PORTABLE.event(spec).unwrap();
        let privileges = ["r3c:u", "r3c", "r20003c:u"]
            .map(|e| Privilege::needed(&event(e), OpenTarget::default()));
        assert_eq!(privileges, [Privilege::User, Privilege::Kernel, Privilege::System]);
    }
}
