//! Each field of PERF_METRICS, against the others and against the general counters.

mod shares;

use truecount_core::Counter;
use truecount_core::event::Event;
use truecount_core::schedule::{Placement, Scheduler};
use truecount_core::verdict::Verdict;

use self::shares::{Flaw, Shares, is_gross, is_usual};
use crate::KnownWorkload::{self, *};
use crate::method::{Each, Prepared};
use crate::session::Evidence;
use crate::{Finding, MAX_EVENTS, Session, Workload, workload};

/// Each field's event, and the names of the general event that counts the same slots.
const FIELDS: [(&str, &[&str]); 8] = [
    ("topdown-retiring", &["UOPS_RETIRED.SLOTS"]),
    ("topdown-bad-spec", &["TOPDOWN.BAD_SPEC_SLOTS"]),
    ("topdown-fe-bound", &["IDQ_BUBBLES.CORE", "IDQ_UOPS_NOT_DELIVERED.CORE"]),
    ("topdown-be-bound", &["TOPDOWN.BACKEND_BOUND_SLOTS"]),
    ("topdown-heavy-ops", &["UOPS_RETIRED.HEAVY"]),
    ("topdown-br-mispredict", &["TOPDOWN.BR_MISPREDICT_SLOTS"]),
    ("topdown-fetch-lat", &["IDQ_BUBBLES.FETCH_LATENCY", "IDQ_BUBBLES.CYCLES_0_UOPS_DELIV.CORE"]),
    ("topdown-mem-bound", &["TOPDOWN.MEMORY_BOUND_SLOTS"]),
];
/// The fields of a level. Field n of level 2 is part of field n of level 1.
const LEVEL: usize = 4;
const BAD_SPECULATION: usize = 1;

/// The general event for slots, which shows whether the fixed counter is right.
const SLOTS_ON_GENERAL: &str = "r01a4";
/// The events with which Intel's formulas correct the fields, and the slots that each is worth.
const CORRECTIONS: [(&str, u64); 2] = [("INT_MISC.UOP_DROPPING", 1), ("INT_MISC.CLEARS_COUNT", 5)];

/// A loop that is bound by something else than a kernel is, and its cycles for an iteration.
type Ballast = (fn(u64), u64);
const BACKEND_BOUND: Ballast = (workload::multiply_chain, 24);
const NOT_STALLED: Ballast = (workload::empty_loop, 1);

/// A count of slots may be wildly wrong, and must not make the ballast run for hours.
const MAX_BALLAST: u64 = 10_000_000;
const USUAL_WIDTH: u8 = 6;

/// Each runs alone, and then with as much ballast: a share near 1 is the same if it is doubled.
const KERNELS: [(KnownWorkload, Ballast); 8] = [
    (Adds, BACKEND_BOUND),
    (Rotates, BACKEND_BOUND),
    (RandomBranches, BACKEND_BOUND),
    (CodeStores, BACKEND_BOUND),
    (ShortBlocks, BACKEND_BOUND),
    (CodeLines, BACKEND_BOUND),
    (Multiplies, NOT_STALLED),
    (FlushedLines, NOT_STALLED),
];

/// As a share of the slots. Each of four fields is rounded to 255ths, and a kernel adds up several reads.
const ROUNDING: f64 = 0.04;
/// A sum that is off by less may be the core's own imprecision, unless one field explains it.
const FAR_OFF: f64 = 0.1;
/// A reference says little about a field until it has reached this share.
const TELLING: f64 = 0.1;

const UNPROVEN: &str = "a disturbance or the event's definition may explain that much";

/// The general event of each field, with its name.
type References = [Option<(&'static str, Event)>; FIELDS.len()];

/// What all the runs have shown.
#[derive(Default)]
struct Record {
    flaws: [Option<(KnownWorkload, Flaw)>; FIELDS.len()],
    /// Whether each field was too far off, in a run that no disturbance explains, to be healthy.
    is_proven: [bool; FIELDS.len()],
    /// For each field of level 1, the runs that show its proportion to the rest, and the gross ones.
    proportions: [(u8, u8); LEVEL],
    /// Whether a sum was far off in a run without an SMI.
    is_sum_proven: bool,
    /// The largest share of each field's reference.
    peaks: [f64; FIELDS.len()],
    /// The fields of level 1 that cannot be the only wrong one.
    acquitted: [bool; LEVEL],
    /// The sum of level 1 that is furthest from 1, of those that are out of bounds.
    sum: Option<(KnownWorkload, f64)>,
    /// The least and the greatest scale of the slots in any run.
    scales: Option<(f64, f64)>,
}

pub(super) fn perf_metrics(session: &mut Session<'_>) -> Result<(), Finding> {
    session.event(FIELDS[0].0)?;
    let slots = session.event("slots")?;
    if session.distrusts(slots) || session.trust().distrusted_counters().contains(Counter::Fixed(3))
    {
        return Err(Finding::skip("needs the slots counter, which failed an earlier check"));
    }
    let fields = FIELDS.map(|(name, _)| session.event(name).ok());
    let mut references =
        FIELDS.map(|(_, names)| names.iter().find_map(|&name| Some((name, sound(session, name)?))));
    let mut record = measure(session, slots, &fields, &references)?;
    let disagrees =
        record.flaws.iter().any(|flaw| matches!(flaw, Some((_, Flaw::Disagrees { .. }))));
    if disagrees && drop_unverified(session, &mut references) {
        record = measure(session, slots, &fields, &references)?;
    }
    conclude(session, slots, &fields, &record)
}

fn sound(session: &mut Session<'_>, name: &str) -> Option<Event> {
    let event = session.event(name).ok().filter(|&event| !session.distrusts(event))?;
    session.only_on_trusted_counters(event)
}

/// Keeps only the events that meet their known answers, and says whether any did not.
#[inline(never)]
fn drop_unverified(session: &mut Session<'_>, references: &mut References) -> bool {
    let named: heapless::Vec<_, { FIELDS.len() }> = references.iter().flatten().copied().collect();
    let mut passes = session.meet_known_answers(&named).into_iter();
    for reference in references.iter_mut().filter(|reference| reference.is_some()) {
        *reference = reference.filter(|_| passes.next() == Some(true));
    }
    references.iter().flatten().count() < named.len()
}

#[inline(never)]
fn measure(
    session: &mut Session<'_>,
    slots: Event,
    fields: &[Option<Event>],
    references: &References,
) -> Result<Record, Finding> {
    let levels = if fields[LEVEL].is_some() { 2 } else { 1 };
    let groups = [0, 1].map(|level| Group::new(session, slots, (fields, references), level));

    let mut record = Record::default();
    let mut obstacle = None;
    let width = u64::from(session.pmu.catalog().slots_per_cycle().unwrap_or(USUAL_WIDTH));
    for (kernel, (ballast, cycles)) in KERNELS {
        let measured = session.with_workload(kernel, |session, step, work| {
            let size = step.saturating_mul(session.options.sizes);
            groups[..levels].iter().try_for_each(|group| {
                let slots = record.add(session, group, kernel, (work, size))?;
                let diluted = Prepared::new(|size, stopwatch| {
                    stopwatch.ballast = Some((ballast, (slots / width / cycles).min(MAX_BALLAST)));
                    work.run(size, stopwatch)
                });
                record.add(session, group, kernel, (&diluted, size)).map(drop)
            })
        });
        obstacle = obstacle.or(measured.err());
    }
    obstacle.filter(|_| record.peaks.iter().all(|&peak| peak == 0.0)).map_or(Ok(record), Err)
}

#[inline(never)]
fn conclude(
    session: &mut Session<'_>,
    slots: Event,
    fields: &[Option<Event>],
    record: &Record,
) -> Result<(), Finding> {
    if let Some(finding) = record.wrong_slots() {
        let result = session.skip_if_counters_are_faulty(Err(finding));
        session.log.conclude(Evidence::of(Some(("slots", slots)), &[]), result);
        return Ok(());
    }
    let mut has_failed = false;
    for (field, &event) in fields.iter().enumerate() {
        let Some(event) = event else { continue };
        let result = record.result(field);
        has_failed |=
            field < LEVEL && result.as_ref().is_err_and(|it| it.verdict() == Verdict::Fail);
        let result = session.skip_if_counters_are_faulty(result);
        session.log.conclude(Evidence::of(Some((FIELDS[field].0, event)), &[]), result);
    }
    let Some((kernel, sum)) = record.sum.filter(|_| !has_failed) else { return Ok(()) };
    let percent = 100.0 * sum;
    let why = format_args!("expected level 1 to add up to the slots, saw {percent:.1}% of them");
    let finding = Finding::fail(why).during(kernel.name());
    let doubt = "rounding or a disturbance may explain it, and no one field does";
    Err(if record.is_sum_proven { finding } else { finding.with_noise_source(doubt) })
}

/// What an event of a group is there for.
#[derive(Clone, Copy)]
enum Role {
    Slots,
    Field(usize),
    /// With the slots that each count is worth.
    Reference(usize, u64),
    Correction(u64),
}

/// The slots, every field, and as many of one level's general events as fit.
struct Group {
    events: Each<Event>,
    roles: Each<Role>,
}

impl Group {
    #[inline(never)]
    fn new(
        session: &mut Session<'_>,
        slots: Event,
        (fields, references): (&[Option<Event>], &References),
        level: usize,
    ) -> Self {
        let mut group = Self { events: Each::new(), roles: Each::new() };
        let scheduler =
            Scheduler::new(&session.pmu.catalog()).avoiding(session.unavailable_counters());
        let mut add = |event: Event, role| {
            group.events.extend([event]);
            if scheduler.place(&group.events, &mut [Placement::default(); MAX_EVENTS]).is_ok() {
                group.roles.extend([role]);
            }
            group.events.truncate(group.roles.len());
        };
        add(slots, Role::Slots);
        for (field, event) in fields.iter().enumerate() {
            event.iter().for_each(|&event| add(event, Role::Field(field)));
        }

        let catalog = session.pmu.catalog();
        let mut sound = |name| sound(session, name);
        sound(SLOTS_ON_GENERAL).into_iter().for_each(|event| add(event, Role::Slots));
        for (field, reference) in references.iter().enumerate().skip(level * LEVEL).take(LEVEL) {
            let &Some((_, event)) = reference else { continue };
            // With a CMASK it counts the cycles in which that many slots, which is all, are empty.
            let threshold = catalog.raw(&event).map_or(0, |raw| raw.config >> 24 & 0xff);
            add(event, Role::Reference(field, threshold.max(1)));
        }
        for (name, worth) in CORRECTIONS {
            // Only Ice Lake, which has no level 2, is corrected for clears.
            if let Some(event) = sound(name).filter(|_| worth == 1 || fields[LEVEL].is_none()) {
                add(event, Role::Correction(worth));
            }
        }
        group
    }

    fn measure(
        &self,
        session: &mut Session<'_>,
        work: (&dyn Workload, u64),
    ) -> Result<Shares, Finding> {
        let counts = session.count_together(&self.events, work)?;
        let slots = counts.first().filter(|&&slots| slots > 0);
        let wrong_slots =
            || Finding::skip("unverified: the fixed and general counts of slots differ");
        let slots = *slots.ok_or_else(|| Finding::skip("unverified: no slots are counted"))? as f64;
        let mut shares = Shares { slots: slots as u64, ..Shares::default() };
        for (&role, share) in
            self.roles.iter().zip(counts.iter().map(|&count| count as f64 / slots))
        {
            match role {
                Role::Slots if (share - 1.0).abs() > ROUNDING => return Err(wrong_slots()),
                Role::Slots => {}
                Role::Field(field) => shares.fields[field] = Some(share),
                Role::Reference(field, worth) => {
                    shares.references[field] = Some(share * worth as f64)
                }
                Role::Correction(worth) => shares.corrections += share * worth as f64,
            }
        }
        Ok(shares)
    }
}

impl Record {
    /// Keeps what is wrong in every attempt, and gives the slots of a run.
    #[inline(never)]
    fn add(
        &mut self,
        session: &mut Session<'_>,
        group: &Group,
        kernel: KnownWorkload,
        work: (&dyn Workload, u64),
    ) -> Result<u64, Finding> {
        let mut slots = 0;
        let (mut flaws, mut sum, mut acquitted) = ([None; FIELDS.len()], None, [true; LEVEL]);
        let (mut proven, mut is_sum_far, mut proportions) =
            ([false; FIELDS.len()], false, [None; LEVEL]);
        for attempt in 0..=session.options.retries {
            let (shares, disturbances) =
                session.watching(attempt > 0, |it| group.measure(it, work));
            let mut shares = shares?;
            // Fields and events share out the slots of a machine clear differently.
            if kernel == CodeStores {
                shares.references = Default::default();
            }
            if !disturbances.smi {
                // Linux rounds the fields once more at each preemption.
                let allowed = if disturbances.preempted { FAR_OFF } else { 0.0 };
                (0..FIELDS.len()).for_each(|at| proven[at] |= shares.proves(at, allowed));
                is_sum_far |= shares.wrong_sum().is_some_and(|sum| (sum - 1.0).abs() > FAR_OFF);
                proportions = core::array::from_fn(|at| shares.is_out_of_proportion(at));
            }
            slots = shares.slots;
            if let Some(scale) = shares.scale_of_slots() {
                let (least, greatest) = self.scales.unwrap_or((scale, scale));
                self.scales = Some((least.min(scale), greatest.max(scale)));
            }
            for (field, (flaw, peak)) in flaws.iter_mut().zip(&mut self.peaks).enumerate() {
                *flaw = shares.flaw(field).filter(|_| attempt == 0 || flaw.is_some());
                *peak = peak.max(shares.reference(field).unwrap_or(0.0));
            }
            for (suspect, acquitted) in acquitted.iter_mut().enumerate() {
                *acquitted &= !shares.is_right_but_for(suspect);
            }
            sum = shares.wrong_sum().filter(|_| attempt == 0 || sum.is_some());
            if sum.is_none() && flaws.iter().all(Option::is_none) {
                break;
            }
        }
        self.is_sum_proven |= is_sum_far && sum.is_some();
        for (runs, is_off) in self.proportions.iter_mut().zip(proportions) {
            *runs = (runs.0 + u8::from(is_off.is_some()), runs.1 + u8::from(is_off == Some(true)));
        }
        for (field, (known, flaw)) in self.flaws.iter_mut().zip(flaws).enumerate() {
            if flaw.is_some() && proven[field] && !self.is_proven[field] {
                (*known, self.is_proven[field]) = (None, true);
            } else if self.is_proven[field] && !proven[field] {
                continue;
            }
            // A wrong parent can explain the other kind of flaw.
            if !matches!(known, Some((_, Flaw::Disagrees { .. }))) {
                *known = flaw.map(|flaw| (kernel, flaw)).or(*known);
            }
        }
        self.acquitted.iter_mut().zip(acquitted).for_each(|(known, new)| *known |= new);
        let sums = self.sum.into_iter().chain(sum.map(|sum| (kernel, sum)));
        self.sum = sums.max_by(|a, b| (a.1 - 1.0).abs().total_cmp(&(b.1 - 1.0).abs()));
        Ok(slots)
    }

    /// Wrong slots put all runs off by the same factor. With a wrong category, the factor varies.
    fn wrong_slots(&self) -> Option<Finding> {
        let (least, greatest) = self.scales.filter(|_| self.sum.is_none())?;
        let scale = least.max(greatest.min(1.0));
        if is_usual(scale) || !is_usual(greatest / least) {
            return None;
        }
        let finding = Finding::fail(format_args!(
            "expected the slots that the general events of level 1 add up to, saw {:.1}% of them",
            100.0 * scale
        ));
        Some(if is_gross(scale, 1.0) { finding } else { finding.with_noise_source(UNPROVEN) })
    }

    /// The field's flaw, unless a dead reference or a wrong parent explains it.
    fn flaw(&self, field: usize) -> Option<(KnownWorkload, Flaw)> {
        self.flaws[field].filter(|(_, flaw)| match flaw {
            Flaw::Disagrees { .. } => self.peaks[field] > 0.0,
            Flaw::ExceedsParent { .. } => {
                let is_parent_sound = self.sum.is_none() || self.peaks[field - LEVEL] >= TELLING;
                is_parent_sound && self.flaw(field - LEVEL).is_none()
            }
        })
    }

    fn result(&self, field: usize) -> Result<(), Finding> {
        let Some((kernel, flaw)) = self.flaw(field) else {
            let unverified =
                Finding::skip("unverified: no working general event counts these slots");
            return if self.peaks[field] >= TELLING { Ok(()) } else { Err(unverified) };
        };
        let is_culprit = |&other: &usize| !self.acquitted[other] && self.flaw(other).is_some();
        if let Some(culprit) =
            (0..LEVEL).find(is_culprit).filter(|_| field >= LEVEL || !is_culprit(&field))
        {
            return Err(Finding::skip(format_args!(
                "unverified: {} distorts every share",
                FIELDS[culprit].0
            )));
        }
        let (bound, source, expected, seen) = match flaw {
            Flaw::Disagrees { reference, field } => ("", "general counters", reference, field),
            Flaw::ExceedsParent { parent, field: seen } => {
                ("at most ", FIELDS[field - LEVEL].0, parent, seen)
            }
        };
        let (expected, seen) = (100.0 * expected, 100.0 * seen);
        let finding = Finding::fail(format_args!(
            "expected {bound}the {expected:.1}% of the slots that {source} gave, saw {seen:.1}%"
        ));
        let finding = finding.during(kernel.name());
        // If a field of level 1 is wrong, so is another, or else their sum. Bad speculation
        // is flawed only if it also differs from what the other three events leave.
        let is_alone = field != BAD_SPECULATION
            && (0..LEVEL).all(|other| (other == field) == self.flaw(other).is_some());
        let has_references = self.peaks[..LEVEL].iter().all(|&peak| peak >= TELLING);
        let is_always_off =
            self.proportions.get(field).is_some_and(|&(runs, off)| off >= 2 && 2 * off > runs);
        Err(if !self.is_proven[field] && !is_always_off {
            finding.with_noise_source(UNPROVEN)
        } else if field < LEVEL && is_alone && has_references && self.sum.is_none() {
            finding
                .with_noise_source("the fields add up, so the general event may be the wrong one")
        } else {
            finding
        })
    }
}
