//! What to count.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use crate::group::{OpenTarget, Subject, has_inherit_thread};
use crate::pmu::file_names;
use crate::request::Options;
use crate::{Cpus, Error, Machine, Pmu};

/// Whose events are counted.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Target {
    /// The calling thread.
    #[default]
    ThisThread,
    /// Every thread of the calling process, whether it runs already or starts later.
    ///
    /// Child processes are left out, except before Linux 5.13, where they inherit the counters too.
    ThisProcess,
    /// A command that [`Stat::run`](crate::Stat::run) starts, from its `exec`.
    Command,
    /// Running processes, with all their threads.
    Processes(Vec<u32>),
    /// Running threads.
    Threads(Vec<u32>),
    /// All that runs on these CPUs.
    Cpus(Cpus),
    /// What each of these cgroups runs on these CPUs.
    Cgroups(Vec<Cgroup>, Cpus),
}

/// An open control group.
#[derive(Clone, Debug)]
pub struct Cgroup {
    pub(crate) name: Arc<str>,
    folder: Arc<File>,
}

/// The part of a target that one counter counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    /// The cgroup's position in the target.
    pub cgroup: Option<usize>,
    /// For a PMU outside the cores, the CPU through which it is read.
    pub cpu: Option<u32>,
    /// The thread, with what it has started.
    pub thread: Option<u32>,
}

impl Cgroup {
    /// Opens a cgroup by its path below the hierarchy that has the `perf_event` controller.
    pub fn open(name: &str) -> io::Result<Self> {
        let mounts = fs::read_to_string("/proc/self/mounts")?;
        let root = hierarchy(&mounts).ok_or_else(|| io::Error::other("no cgroups are mounted"))?;
        let below =
            Path::new(name).strip_prefix(&root).unwrap_or(name.trim_start_matches('/').as_ref());
        // The trailing dot makes a file that is no folder an error.
        Ok(Self { name: name.into(), folder: Arc::new(File::open(root.join(below).join("."))?) })
    }
}

/// The controller belongs to version 2 unless a version 1 hierarchy has claimed it.
fn hierarchy(mounts: &str) -> Option<PathBuf> {
    let mounted = |wanted: &str, option: Option<&str>| {
        mounts.lines().find_map(|line| {
            let [_, folder, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let has_option = option.is_none_or(|option| options.split(',').any(|o| o == option));
            (kind == wanted && has_option).then(|| folder.into())
        })
    };
    mounted("cgroup", Some("perf_event")).or_else(|| mounted("cgroup2", None))
}

impl Target {
    /// The CPUs that it is confined to. `None` if it follows tasks wherever they run.
    pub fn cpus(&self) -> Option<&Cpus> {
        if let Self::Cpus(cpus) | Self::Cgroups(_, cpus) = self { Some(cpus) } else { None }
    }

    /// The ids of its processes or threads.
    pub fn tasks(&self) -> &[u32] {
        if let Self::Processes(ids) | Self::Threads(ids) = self { ids } else { &[] }
    }

    /// Whether it is the calling thread or the calling process.
    pub(crate) fn is_caller(&self) -> bool {
        matches!(self, Self::ThisThread | Self::ThisProcess)
    }

    pub(crate) fn cgroups(&self) -> &[Cgroup] {
        if let Self::Cgroups(cgroups, _) = self { cgroups } else { &[] }
    }

    /// Whether it is made of processes or threads, and all of them have ended.
    pub fn has_ended(&self) -> bool {
        !self.tasks().is_empty() && !self.tasks().iter().any(|&id| self.is_alive(id))
    }

    /// A zombie has ended, unless it is the first thread of a process whose others live on.
    fn is_alive(&self, id: u32) -> bool {
        let Ok(status) = fs::read(format!("/proc/{id}/status")) else { return false };
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let is_zombie = field("State:").is_some_and(|state| state.starts_with(['Z', 'X']));
        !is_zombie || matches!(self, Self::Processes(_)) && field("Threads:") != Some("1")
    }

    pub(crate) fn check(&self, machine: &Machine) -> Result<(), Error> {
        self.cpus().map_or(Ok(()), |cpus| machine.check_online(cpus))?;
        let missing = self.tasks().iter().find(|&&id| !self.is_alive(id));
        missing.map_or(Ok(()), |&id| Err(Error::NoTask(id)))
    }
}

impl Options {
    /// Whose events are counted, in words.
    pub fn subject(&self) -> String {
        let ids = self.target.tasks().iter().join(",");
        match &self.target {
            Target::ThisThread => "one thread only".into(),
            Target::ThisProcess if self.no_inherit => {
                "the threads that ran when the counters were opened".into()
            }
            Target::ThisProcess if has_inherit_thread() => "every thread of this process".into(),
            Target::ThisProcess => "every thread of this process, and its new children".into(),
            Target::Command => "a command".into(),
            Target::Processes(_) => format!("process {ids}"),
            Target::Threads(_) => format!("thread {ids}"),
            Target::Cpus(cpus) => format!("CPU {cpus}"),
            Target::Cgroups(cgroups, _) => {
                format!("cgroup {}", cgroups.iter().map(|cgroup| &cgroup.name).join(","))
            }
        }
    }

    /// Where a group of that PMU is opened. `command` is the process of a held command, or one
    /// thread of this process.
    pub fn open_targets(
        &self,
        pmu: Option<&Pmu>,
        command: Option<u32>,
    ) -> Vec<(Scope, OpenTarget<'_>)> {
        let all = self.unconfined(pmu, command);
        let Some(cpus) = pmu.and_then(|pmu| pmu.only_on.as_ref()) else { return all };
        let mut confined = Vec::new();
        for (scope, target) in all {
            let allowed = cpus.iter().filter(|&cpu| target.cpu.is_none_or(|own| own == cpu));
            confined.extend(allowed.map(|cpu| (scope, OpenTarget { cpu: Some(cpu), ..target })));
        }
        confined
    }

    fn unconfined(&self, pmu: Option<&Pmu>, command: Option<u32>) -> Vec<(Scope, OpenTarget<'_>)> {
        let on_cpu = |cgroup, subject, cpu| {
            let target = OpenTarget { subject, cpu: Some(cpu), ..OpenTarget::default() };
            (Scope { cgroup, cpu: Some(cpu), thread: None }, target)
        };
        let whole_cpu = |cpu| on_cpu(None, Subject::Everything, cpu);
        let (inherit, on_exec) =
            (!self.no_inherit, matches!(self.target, Target::Command) && !self.delayed);
        let is_own = matches!(self.target, Target::ThisProcess);
        let on_task = |id| {
            let subject = Subject::Task(id);
            let target = OpenTarget { subject, cpu: None, inherit, on_exec, is_own };
            (Scope { thread: Some(id), ..Scope::default() }, target)
        };
        if let Some(readers) = pmu.and_then(Pmu::cpumask) {
            let chosen = |cpu: &u32| self.target.cpus().is_none_or(|cpus| cpus.contains(*cpu));
            return readers.iter().filter(chosen).map(whole_cpu).collect();
        }
        let is_served = |cpu: &u32| pmu.and_then(Pmu::cpus).is_none_or(|cpus| cpus.contains(*cpu));
        let served = || self.target.cpus().into_iter().flat_map(Cpus::iter).filter(is_served);
        match &self.target {
            Target::ThisThread => vec![Default::default()],
            Target::Command | Target::ThisProcess => command.into_iter().map(on_task).collect(),
            Target::Threads(ids) => ids.iter().copied().sorted().dedup().map(on_task).collect(),
            Target::Processes(pids) => {
                let threads =
                    pids.iter().flat_map(|pid| file_names(format!("/proc/{pid}/task").as_ref()));
                threads.filter_map(|id| id.parse().ok()).sorted().dedup().map(on_task).collect()
            }
            Target::Cpus(_) => served().map(whole_cpu).collect(),
            Target::Cgroups(cgroups, _) => {
                let in_cgroup = |position: usize| {
                    served().map(move |cpu| {
                        on_cpu(Some(position), Subject::Cgroup(&cgroups[position].folder), cpu)
                    })
                };
                (0..cgroups.len()).flat_map(in_cgroup).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_hierarchy_with_the_controller_goes_before_version_2() {
        let unified = "cgroup /c/cpu cgroup rw,cpu 0 0\ncgroup2 /c/unified cgroup2 rw 0 0\n";
        assert_eq!(hierarchy(unified), Some("/c/unified".into()));
        let both = format!("{unified}cgroup /c/perf cgroup rw,perf_event 0 0\n");
        assert_eq!(hierarchy(&both), Some("/c/perf".into()));
    }
}
