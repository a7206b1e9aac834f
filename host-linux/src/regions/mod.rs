//! Named regions that add up across calls and threads.
//!
//! Each thread keeps its own [`Tally`], so that a marker waits for no other thread's counters. When
//! the whole process is counted there is one set of counters, and the threads share one tally.
//! The [`Registry`] is locked before a tally, and a tally before a region's clock.

mod report;
mod tally;

use std::cell::RefCell;
use std::collections::HashMap;
use std::hint::black_box;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::ThreadId;

use truecount_results::Text;
use truecount_results::contradictions::Relation;

pub use self::report::{NamedRegion, Report};
use self::tally::{Clock, Sum, Tally};
use crate::counters::Counters;
use crate::group::THIS_THREAD;
use crate::zeros::Zeros;
use crate::{Aggregation, Error, Obstacle, Plan, Request, Target, contradictions, process};

/// Named regions of code, whose counts add up across calls and threads. [`Request::regions`]
/// makes it, and any thread may use it.
///
/// A region counts what a thread does while it is inside, with any regions nested in it. If the
/// thread enters the same name again meanwhile, by recursion or by stealing work, that is one more
/// call, and nothing is counted twice. With [`Target::ThisProcess`], a region counts what every
/// thread does while any is inside.
///
/// ```
/// use std::sync::LazyLock;
/// use truecount_linux::{Meter, Regions};
///
/// static REGIONS: LazyLock<Regions> =
///     LazyLock::new(|| Meter::builder().events("page-faults").metrics("IPC").regions().unwrap());
///
/// std::thread::scope(|scope| {
///     for _ in 0..4 {
///         scope.spawn(|| {
///             let bytes = REGIONS.measure("fill", || vec![1_u8; 1 << 20]);
///             let _sum = REGIONS.enter("sum");
///             bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>()
///         });
///     }
/// });
/// let report = REGIONS.report();
/// assert_eq!(report.region("fill").map(|fill| fill.threads()), Some(4));
/// println!("{report}");
/// ```
#[derive(Debug)]
#[doc(alias = "marker")]
pub struct Regions(Arc<Shared>);

/// A call that panics is ended like any other, and no lock is held while the caller's code runs.
impl RefUnwindSafe for Regions {}
impl UnwindSafe for Regions {}

#[derive(Debug)]
struct Shared {
    setup: Arc<Setup>,
    /// The one tally, if the whole process is counted.
    of_process: Option<Arc<Mutex<Tally>>>,
    registry: Mutex<Registry>,
}

/// What never changes, and a report keeps.
#[derive(Debug)]
struct Setup {
    plan: Plan,
    passes: Vec<Vec<usize>>,
    zeros: Zeros,
    relations: Vec<Relation>,
}

#[derive(Debug, Default)]
struct Registry {
    positions: HashMap<Text, usize>,
    /// In the order in which they were first entered.
    regions: Vec<Registered>,
    /// The tallies of the threads that are alive.
    tallies: HashMap<ThreadId, Arc<Mutex<Tally>>>,
    /// For each region, what the threads that have ended counted.
    ended: Vec<Sum>,
    /// What kept threads from opening their counters.
    obstacles: Vec<Obstacle>,
}

#[derive(Debug)]
struct Registered {
    name: Text,
    threads: u64,
    clock: Arc<Mutex<Clock>>,
}

/// A thread's access to one [`Regions`]. Dropping the last one closes the thread's counters.
#[derive(Debug)]
struct Handle {
    shared: Weak<Shared>,
    /// It is taken only to be dropped.
    tally: Option<Arc<Mutex<Tally>>>,
    /// The regions that the thread has entered.
    positions: RefCell<HashMap<Text, usize>>,
}

thread_local! {
    static HANDLES: RefCell<Vec<Rc<Handle>>> = const { RefCell::new(Vec::new()) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Request<'_> {
    /// Makes [`Regions`]. Each thread opens its counters when it first enters one.
    pub fn regions(self) -> Result<Regions, Error> {
        Regions::new(self.plan()?)
    }
}

impl Regions {
    fn new(mut plan: Plan) -> Result<Self, Error> {
        (plan.options.aggregation, plan.options.no_multiplex) = (Aggregation::Whole, false);
        let (zeros, relations) = (Zeros::new(&plan), contradictions::relations(&plan));
        let of_process = match plan.target() {
            Target::ThisThread => refuse_uncore(&plan).map(|()| None)?,
            Target::ThisProcess => Some(process::attach(&plan, &plan.passes()[0])?),
            _ => return Err(Error::Usage("named regions count ThisThread or ThisProcess".into())),
        };
        Ok(Self(Arc::new(Shared {
            setup: Arc::new(Setup { passes: plan.passes(), plan, zeros, relations }),
            of_process: of_process.map(|counters| Arc::new(Mutex::new(Tally::new(Ok(counters))))),
            registry: Mutex::default(),
        })))
    }

    /// Its events and groups.
    pub fn plan(&self) -> &Plan {
        &self.0.setup.plan
    }

    /// Runs `work` as one call of the region, and gives its result.
    pub fn measure<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        let _call = self.enter(name);
        black_box(work())
    }

    /// Begins a call of the region, which ends when the guard is dropped.
    ///
    /// If the thread's counters cannot be opened or read, the program carries on. The region's
    /// counts are then absent, since a sum that lacks one thread would look like the total.
    pub fn enter(&self, name: &str) -> RegionGuard<'_> {
        let handle = self.handle();
        let known = handle.positions.borrow().get(name).copied();
        let region = known.unwrap_or_else(|| self.0.register(name, &handle));
        handle.tally().enter(region);
        RegionGuard { handle, region, regions: PhantomData }
    }

    /// What the calls that have ended add up to. Other threads may carry on meanwhile.
    pub fn report(&self) -> Report {
        let (shared, registry) = (&self.0, lock(&self.0.registry));
        let mut sums = registry.ended.clone();
        for tally in registry.tallies.values().chain(&shared.of_process) {
            lock(tally).add_to(&mut sums, &shared.setup.plan);
        }
        let regions = registry.regions.iter().zip(sums).map(|(region, mut sum)| {
            sum.readings.duration = lock(&region.clock).elapsed;
            (region.name.clone(), region.threads, sum)
        });
        let (regions, obstacles) = (regions.collect(), registry.obstacles.clone());
        drop(registry);
        Report::new(Arc::clone(&shared.setup), regions, obstacles)
    }

    fn handle(&self) -> Rc<Handle> {
        let kept = HANDLES.try_with(|handles| {
            let is_own = |handle: &&Rc<Handle>| handle.shared.as_ptr() == Arc::as_ptr(&self.0);
            let mut handles = handles.borrow_mut();
            handles.iter().find(is_own).cloned().unwrap_or_else(|| {
                handles.retain(|handle| handle.shared.strong_count() > 0);
                let handle = self.new_handle();
                handles.push(Rc::clone(&handle));
                handle
            })
        });
        // The destructor of another thread-local value may enter a region after ours has run.
        kept.unwrap_or_else(|_| self.new_handle())
    }

    fn new_handle(&self) -> Rc<Handle> {
        let tally = self.0.of_process.clone().unwrap_or_else(|| self.0.tally_of_this_thread());
        let (shared, positions) = (Arc::downgrade(&self.0), RefCell::default());
        Rc::new(Handle { shared, tally: Some(tally), positions })
    }
}

/// Each thread would count the whole machine, and the sum would be a multiple of that.
fn refuse_uncore(plan: &Plan) -> Result<(), Error> {
    let mut counted = plan.events().iter().filter(|event| event.absence().is_none());
    match counted.find(|event| event.is_uncore()) {
        None => Ok(()),
        Some(event) => Err(Error::Usage(format!(
            "{} counts for the whole machine, so it cannot be added up over threads: give the \
             request Target::ThisProcess",
            event.name()
        ))),
    }
}

/// The threads keep their handles, but must not keep their counters.
impl Drop for Regions {
    fn drop(&mut self) {
        let registry = lock(&self.0.registry);
        registry.tallies.values().chain(&self.0.of_process).for_each(|tally| lock(tally).close());
    }
}

impl Shared {
    fn tally_of_this_thread(&self) -> Arc<Mutex<Tally>> {
        let thread = THIS_THREAD.with(|id| *id);
        if let Some(tally) = lock(&self.registry).tallies.get(&thread) {
            return Arc::clone(tally);
        }
        let opened = Counters::open(&self.setup.plan, None, None)
            .and_then(|mut counters| Ok(counters.start().map(|()| counters)?));
        let mut registry = lock(&self.registry);
        if let Err(Error::Blocked(obstacle)) = &opened
            && !registry.obstacles.contains(obstacle)
        {
            registry.obstacles.push(obstacle.clone());
        }
        let tally = Arc::new(Mutex::new(Tally::new(opened)));
        registry.tallies.insert(thread, Arc::clone(&tally));
        tally
    }

    /// Makes a region known to the handle's thread, and gives its position.
    #[cold]
    fn register(&self, name: &str, handle: &Handle) -> usize {
        let Registry { positions, regions, ended, .. } = &mut *lock(&self.registry);
        let position = *positions.entry(name.into()).or_insert_with_key(|name| {
            regions.push(Registered { name: name.clone(), threads: 0, clock: Arc::default() });
            ended.push(Sum::default());
            regions.len() - 1
        });
        let region = &mut regions[position];
        region.threads += 1;
        handle.tally().prepare(position, &region.clock);
        handle.positions.borrow_mut().insert(region.name.clone(), position);
        position
    }
}

impl Handle {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        lock(self.tally.as_ref().expect("a handle has its tally until it is dropped"))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let Some(shared) = self.shared.upgrade() else { return };
        self.tally = None;
        // Under one lock, so that a report finds the counts in exactly one place.
        let (thread, mut registry) = (THIS_THREAD.with(|id| *id), lock(&shared.registry));
        let is_last = registry.tallies.get(&thread).is_some_and(|it| Arc::strong_count(it) == 1);
        if is_last && let Some(tally) = registry.tallies.remove(&thread) {
            lock(&tally).add_to(&mut registry.ended, &shared.setup.plan);
            // Closing counters is slow, and other threads need not wait for it.
            drop(registry);
        }
    }
}

/// One call of a named region, which lasts until this is dropped. It stays on its thread, so do not
/// hold it across an `await`.
#[derive(Debug)]
#[must_use = "the call ends when the guard is dropped"]
pub struct RegionGuard<'a> {
    handle: Rc<Handle>,
    region: usize,
    regions: PhantomData<&'a Regions>,
}

impl Drop for RegionGuard<'_> {
    fn drop(&mut self) {
        self.handle.tally().leave(self.region);
    }
}
