//! Gathers rows into samples: one for each interval and scope.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use truecount_core::catalog::Catalog;

use super::Consumer;
use super::appended::split_appended_runs;
use super::clocks::{self, Clock, Evidence, Source, counted_duration};
use super::intervals::{Timing, recorded_length};
use super::margin;
use super::names::{Names, is_equal};
use super::notice::Death;
use super::open_sample::Open;
use super::row::{Origin, Row};
use crate::{
    Absence, Caveat, CountRow, Error, Failure, MetricRow, Number, Problem, Reason, Run, Sample,
    Text,
};

/// The most counts that one interval may hold: 1,024 events on each of 1,024 CPUs.
const MAX_ROWS: usize = 1 << 20;
/// For how many rows the memory of delivered samples is kept.
const MAX_SPARE_ROWS: usize = 1 << 16;
const EXCERPT: &str = "The recording seems to start in the middle of a run, so the length of its first \
                       interval is unknown. perf's -e duration_time would record it.";

/// What perf prints around a table.
#[derive(Debug, Default)]
pub struct Table {
    pub elapsed: Option<f64>,
    pub elapsed_spread: Option<f64>,
    pub user: Option<f64>,
    pub system: Option<f64>,
    failure: Option<Failure>,
    /// Whether it is known to be one run, however its events repeat.
    is_one_run: bool,
    clocks: Evidence,
    /// How many rows came before each event, by the index of its sample.
    seen: HashMap<(usize, Text), usize>,
    /// The index of the sample of each row since the last break, or since the start.
    since_pause: Vec<usize>,
}

#[derive(Default)]
pub struct Assembler {
    pub run: Run,
    /// The table being read.
    pub table: Table,
    pub timing: Timing,
    /// The job or process that a log names as the source of this line.
    pub source: String,
    /// The `CPUs utilized` that perf printed on this line.
    cpus_utilized: Option<f64>,
    /// The source of the current run's rows.
    run_source: Option<String>,
    /// The death that the last line reported.
    death: Option<Death>,
    /// Whether a break, such as a blank line, came after the last row.
    is_paused: bool,
    has_clock_without_unit: bool,
    names: Names,
    reasons: Vec<Reason>,
    /// The samples of the interval being read, by scope and cgroup.
    open: IndexMap<(Option<Text>, Option<Text>), Open, RandomState>,
    open_rows: usize,
    /// The rows per sample in the last interval, which is the capacity to reserve in this one.
    usual_rows: usize,
    open_time: Option<f64>,
    /// The index in `open` of the sample that got the last row.
    latest: usize,
    /// Whether that was the sample of the row before (0) or the next one (1).
    step: usize,
    previous_time: Option<f64>,
    /// The longest regular interval of the run so far.
    usual_length: f64,
    /// The period that perf's metrics imply in the run's first interval.
    stated_period: Option<f64>,
    /// The first intervals of a run, held until it is clear whether the file is an excerpt.
    opening: Vec<Vec<Sample>>,
    ready: Vec<Vec<Sample>>,
    /// The rows of delivered samples, for the next ones to reuse, and their capacity in all.
    spare: Vec<(Vec<CountRow>, Vec<MetricRow>)>,
    spare_rows: usize,
    pub has_rows: bool,
}

impl Assembler {
    /// Adds a row, and returns its sample.
    pub fn add_to_sample(&mut self, row: &Row<'_>) -> Result<&mut Sample, Problem> {
        self.add(row)?;
        Ok(self.open[self.latest].trimmed())
    }

    /// Adds a row.
    pub fn add(&mut self, row: &Row<'_>) -> Result<(), Problem> {
        if row.event.is_empty() {
            return Err(Problem::Unreadable("the row names no event"));
        }
        let clock = self.names.select(row.event);
        let (unit, is_assumed) = match (clock, &row.value) {
            (Some(clock), Ok(value)) => self.unit_of_clock(row, clock, *value)?,
            _ => (Some(row.unit), false),
        };
        let origin = &row.origin;
        let cgroup = origin.cgroup.filter(|name| !name.is_empty());
        // Nearly every row of a long recording only goes on with the interval of the last.
        let goes_on = origin.time.is_some()
            && origin.time == self.open_time
            && origin.duration.is_none()
            && origin.sample.is_none()
            && (1..MAX_ROWS).contains(&self.open_rows)
            && self.death.is_none()
            && !self.is_paused
            && self.run_source.as_ref().is_some_and(|first| is_equal(first, &self.source));
        if goes_on {
            self.latest = self.index_of(origin.scope, cgroup);
        }
        if goes_on && self.open[self.latest].number.is_none() {
            self.open_rows += 1;
        } else {
            self.place(origin, cgroup)?;
        }
        let why = row.value.err().map(|absence| self.shared_reason(absence));
        let open = &mut self.open[self.latest];
        // An uncore event names only the one CPU that reads it.
        open.sample.cpus = open.sample.cpus.max(origin.cpus);
        let (event, unit_name) = self.names.with_unit(unit.unwrap_or_default());
        let count = open.next_row(event, unit_name);
        // Naming every field leaves none with the value of an earlier interval.
        let CountRow {
            event: _,
            unit: _,
            value,
            running,
            running_ns,
            spread,
            runs,
            why: cause,
            caveats,
            trust,
        } = count;
        (*value, *running, *running_ns, *spread) = match row.value {
            Ok(value) => (Some(value), row.running, row.running_ns, row.spread),
            Err(_) => (None, None, None, None),
        };
        (*cause, *trust) = (why, None);
        runs.clear();
        if !caveats.is_empty() || unit.is_none() {
            *caveats = Vec::from_iter(unit.is_none().then_some(Caveat::NoUnit));
        }
        self.has_rows = true;
        self.table.clocks.add(count, clock, is_assumed, self.cpus_utilized.take())
    }

    /// Finds and counts the sample of a row that may start another interval or run.
    fn place(&mut self, origin: &Origin<'_>, cgroup: Option<&str>) -> Result<(), Problem> {
        let first_source = self.run_source.get_or_insert_with(|| self.source.clone());
        if !is_equal(first_source, &self.source)
            && !margin::is_same_source(first_source, &self.source)
        {
            return Err(Problem::SeveralSources);
        }
        let death = self.death.take();
        if std::mem::take(&mut self.is_paused) {
            self.table.since_pause.clear();
        }
        if origin.time != self.open_time {
            let death = death.as_ref().filter(|_| origin.time.is_none());
            self.mark_last_interval(death);
            self.close();
            self.open_time = origin.time;
        }
        self.latest = self.index_of(origin.scope, cgroup);
        let may_start_again = origin.time.is_none() && !self.table.is_one_run;
        let event = may_start_again.then(|| self.names.selected().clone());
        if event.as_ref().is_some_and(|event| self.came_before_pause(event)) {
            self.close_at_pause();
            self.latest = self.index_of(origin.scope, cgroup);
        }
        let Open { sample, number, rows } = &self.open[self.latest];
        let is_other_length = sample.duration.zip(origin.duration).is_some_and(|(a, b)| a != b);
        if *rows > 0 && (is_other_length || *number != origin.sample) {
            self.close();
            self.latest = self.index_of(origin.scope, cgroup);
        }
        if self.open_rows == 0 {
            self.table.failure = death.map(|death| death.failure);
        } else if self.open_rows == MAX_ROWS {
            return Err(Problem::TooLarge("1,048,576 counts in one interval"));
        }
        self.table.is_one_run |= origin.sample.is_some();
        self.note_row(event.as_ref());
        let Open { sample, number, .. } = &mut self.open[self.latest];
        (sample.duration, *number) = (origin.duration.or(sample.duration), origin.sample);
        Ok(())
    }

    /// Counts a row of the latest sample. Its event is given if a repeat may start another run.
    fn note_row(&mut self, event: Option<&Text>) {
        if let Some(event) = event {
            self.table.seen.entry((self.latest, event.clone())).or_insert(self.open_rows);
            self.table.since_pause.push(self.latest);
        }
        self.open_rows += 1;
    }

    fn came_before_pause(&self, event: &Text) -> bool {
        let pause = self.open_rows - self.table.since_pause.len();
        self.table.seen.get(&(self.latest, event.clone())).is_some_and(|&at| at < pause)
    }

    /// Ends the run at the last break. The rows after it start the next one.
    fn close_at_pause(&mut self) {
        let mut later = Vec::new();
        while let Some(index) = self.table.since_pause.pop() {
            let open = &mut self.open[index];
            let sample = open.trimmed();
            let counts = std::mem::take(&mut sample.counts);
            let bare = sample.clone();
            sample.counts = counts;
            later.extend(sample.counts.pop().map(|count| (bare, count)));
            open.rows = open.sample.counts.len();
        }
        self.open.retain(|_, open| open.rows > 0);
        let clocks = self.table.clocks.for_next_run();
        self.close();
        self.table.clocks = clocks;
        for (bare, count) in later.into_iter().rev() {
            let entry = self.open.entry((bare.scope.clone(), bare.cgroup.clone()));
            self.latest = entry.index();
            entry.or_insert(Open { sample: bare, ..Open::default() });
            self.note_row(Some(&count.event));
            let open = &mut self.open[self.latest];
            open.sample.counts.push(count);
            open.rows += 1;
        }
    }

    /// A clock's unit if it has one, and whether only the format gives that.
    fn unit_of_clock<'a>(
        &mut self,
        row: &Row<'a>,
        clock: Clock,
        value: Number,
    ) -> Result<(Option<&'a str>, bool), Problem> {
        let (unit, is_assumed) = match row.unit {
            "" => match clocks::unit_by_run_time(row) {
                _ if row.source == Source::Saved => (clock.unit(value, row.source)?, false),
                Some(unit) if clock == Clock::Kernel => (Some(unit), false),
                _ => (clock.unit(value, row.source)?, true),
            },
            unit => (Some(unit), false),
        };
        self.has_clock_without_unit |= unit.is_none();
        let is_time = |unit: &str| {
            CountRow { unit: unit.into(), ..CountRow::default() }.nanoseconds_in_unit().is_some()
        };
        if row.source == Source::Typed && !unit.is_none_or(is_time) {
            return Err(Problem::Unreadable("the unit of a time is ns, us, ms, msec, s or sec"));
        }
        Ok((unit, is_assumed))
    }

    /// The row that was added last, to which a continuation line belongs.
    pub fn last_row(&mut self) -> Option<&mut CountRow> {
        let open = self.open.get_index_mut(self.latest)?.1;
        open.sample.counts[..open.rows].last_mut()
    }

    /// Whether the name is known, and no earlier row suggests that it went on.
    pub fn is_whole_name(&self, name: &str) -> bool {
        let is_longer = |known: &Text| known.len() > name.len() && known.starts_with(name);
        let [event, modifiers] = split_modifiers(name);
        let last = self.open.get_index(self.latest).and_then(|(_, open)| open.counts().last());
        // A raw code or a PMU's terms are valid wherever they are cut.
        let is_code = event.contains('/') || (event.starts_with('r') && !event.contains('-'));
        let is_portable = !is_code
            && Catalog::PORTABLE.event(event).is_ok()
            && last.is_none_or(|last| split_modifiers(&last.event)[1] == modifiers);
        (is_portable || self.names.all().contains(name)) && !self.names.all().iter().any(is_longer)
    }

    /// Notes a break between rows. If an event comes again after it, another run starts there.
    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    /// Notes perf's own metric on the line that is read next. Later intervals do not need it.
    #[inline]
    pub fn note_metric(&mut self, line: &str) {
        let is_needed = self.previous_time.is_none();
        self.cpus_utilized = is_needed.then(|| clocks::stated_cpus(line)).flatten();
    }

    /// Notes that the command of the counts that come next has died, or forgets that.
    pub fn expect(&mut self, death: Option<Death>) {
        if death.is_some() && self.open_time.is_none() {
            self.close();
        }
        self.death = death;
    }

    /// With intervals, perf reports a death after the last one.
    fn mark_last_interval(&mut self, death: Option<&Death>) {
        if let Some(death) = death.filter(|_| self.open_time.is_some()) {
            let samples = self.open.values_mut();
            samples.for_each(|open| open.sample.failure = Some(death.failure.clone()));
        }
    }

    /// Starts a table whose title names this command.
    pub fn start_table(&mut self, command: &str) {
        // With -a or -p the title names the target, and not the command.
        let names_target = ["system", "CPU(s)", "process", "thread"].contains(&command);
        let death = self.death.take().filter(|it| names_target || it.command.ends_with(command));
        self.mark_last_interval(death.as_ref());
        self.close();
        (self.death, self.open_time, self.run_source) = (death, None, None);
        self.table.is_one_run = true;
    }

    /// Ends what was read so far, since another run of perf follows in the same file.
    pub fn start_run(&mut self) {
        let death = self.death.take();
        self.mark_last_interval(death.as_ref());
        self.close();
        self.release_opening(&[]);
        (self.previous_time, self.open_time, self.run_source) = (None, None, None);
    }

    pub fn finish<E: From<Error>>(mut self, consumer: &mut Consumer<'_, E>) -> Result<(), E> {
        self.start_run();
        if self.has_rows { self.deliver(consumer) } else { Err(Error::NoCounts.into()) }
    }

    /// Passes on the intervals that are complete.
    #[inline]
    pub fn deliver<E>(&mut self, consumer: &mut Consumer<'_, E>) -> Result<(), E> {
        if self.ready.is_empty() { Ok(()) } else { self.deliver_some(consumer) }
    }

    fn deliver_some<E>(&mut self, consumer: &mut Consumer<'_, E>) -> Result<(), E> {
        if self.has_clock_without_unit {
            self.ready.iter_mut().flatten().for_each(clocks::settle);
        }
        for mut samples in self.ready.drain(..) {
            consumer(&self.run, &mut samples)?;
            for sample in samples.iter_mut().rev() {
                let room = sample.counts.capacity() + sample.metrics.capacity();
                if room > 0 && self.spare_rows + room <= MAX_SPARE_ROWS {
                    sample.metrics.clear();
                    self.spare_rows += room;
                    self.spare.push((
                        std::mem::take(&mut sample.counts),
                        std::mem::take(&mut sample.metrics),
                    ));
                }
            }
        }
        Ok(())
    }

    fn shared_reason(&mut self, absence: Absence) -> Reason {
        let known = self.reasons.iter().find(|reason| reason.absence() == Some(absence));
        known.cloned().unwrap_or_else(|| {
            self.reasons.push(absence.into());
            self.shared_reason(absence)
        })
    }

    #[inline(always)]
    fn index_of(&mut self, scope: Option<&str>, cgroup: Option<&str>) -> usize {
        // perf goes through the scopes, or through one scope's events, in a fixed order.
        let is_same = |known: &Option<Text>, name: Option<&str>| match (known, name) {
            (Some(known), Some(name)) => is_equal(known, name),
            (known, name) => known.is_none() && name.is_none(),
        };
        for _ in 0..2 {
            let guess = self.latest + self.step;
            if let Some((key, _)) = self.open.get_index(guess)
                && is_same(&key.0, scope)
                && is_same(&key.1, cgroup)
            {
                return guess;
            }
            self.step = 1 - self.step;
        }
        self.find_or_open(scope, cgroup)
    }

    fn find_or_open(&mut self, scope: Option<&str>, cgroup: Option<&str>) -> usize {
        let [scope, cgroup] = [scope, cgroup].map(|name| name.map(|name| self.names.shared(name)));
        let entry = self.open.entry((scope.clone(), cgroup.clone()));
        let index = entry.index();
        entry.or_insert_with(|| {
            let (mut counts, metrics) = self.spare.pop().unwrap_or_default();
            self.spare_rows -= counts.capacity() + metrics.capacity();
            counts.reserve_exact(self.usual_rows.min(64).saturating_sub(counts.len()));
            let time = self.open_time;
            let sample = Sample { time, scope, cgroup, counts, metrics, ..Sample::default() };
            Open { sample, number: None, rows: 0 }
        });
        index
    }

    /// Ends the interval or table being read.
    pub fn close(&mut self) {
        let table = std::mem::take(&mut self.table);
        self.open.values_mut().for_each(|open| open.sample.counts.truncate(open.rows));
        let samples: Vec<_> = self.open.drain(..).map(|(_, open)| open.sample).collect();
        self.usual_rows = std::mem::take(&mut self.open_rows) / samples.len().max(1);
        match self.open_time {
            _ if samples.is_empty() => {}
            Some(_) if self.timing == Timing::Given => self.ready.push(samples),
            Some(time) => self.close_interval(samples, time, &table),
            None => self.close_table(samples, &table),
        }
    }

    fn close_interval(&mut self, mut samples: Vec<Sample>, time: f64, table: &Table) {
        let start = self.previous_time.replace(time).filter(|&previous| previous < time);
        // Timestamps are whole nanoseconds, and so is their difference.
        let gap = ((time - start.unwrap_or(0.0)) * 1e9).round() / 1e9;
        let skips = start.is_some() && self.timing.skips_intervals(gap, self.usual_length);
        let length = if skips { recorded_length(&samples) } else { Some(gap) };
        samples.iter_mut().for_each(|sample| sample.duration = length);
        if start.is_none() {
            self.release_opening(&[]);
            self.stated_period = table.clocks.period();
        }
        if !skips {
            // The first timestamp may be that of an excerpt, so the second interval replaces it.
            let is_early = start.is_none() || self.opening.len() == 1;
            self.usual_length = if is_early { gap } else { self.usual_length.max(gap) };
        }
        if start.is_some() && self.opening.is_empty() {
            return self.ready.push(samples);
        }
        self.opening.push(samples);
        if self.opening.len() == 3 {
            self.release_opening(&[]);
        }
    }

    /// In an excerpt from the middle of a run, the length of the first interval is unknown.
    fn release_opening(&mut self, summary: &[Sample]) {
        if !self.opening.is_empty()
            && !self.timing.starts_at_zero(&self.opening, self.stated_period, summary)
        {
            let first = &mut self.opening[0];
            let length = recorded_length(first);
            first.iter_mut().for_each(|sample| sample.duration = length);
            if length.is_none() && !self.run.notes.iter().any(|note| note == EXCERPT) {
                self.run.notes.push(EXCERPT.to_owned());
            }
        }
        self.ready.append(&mut self.opening);
    }

    fn close_table(&mut self, samples: Vec<Sample>, table: &Table) {
        // A table after intervals is their summary, unless it took another time.
        let is_other_run = table.elapsed.zip(self.previous_time);
        let is_other_run = is_other_run.is_some_and(|(a, b)| (a - b).abs() > 0.1 * b);
        self.release_opening(if is_other_run { &[] } else { &samples });
        let intervals_end = self.previous_time.take().filter(|_| self.timing.has_ticks());
        let runs = if table.is_one_run { vec![samples] } else { split_appended_runs(samples) };
        let mut failure = table.failure.clone();
        for mut samples in runs {
            let duration = table.elapsed.or_else(|| counted_duration(&samples)).or(intervals_end);
            for sample in &mut samples {
                sample.duration = sample.duration.or(duration);
                table.clocks.correct(sample);
                sample.duration_spread = sample.duration_spread.or(table.elapsed_spread);
                sample.user_time = sample.user_time.or(table.user);
                sample.system_time = sample.system_time.or(table.system);
                sample.failure = sample.failure.take().or_else(|| failure.clone());
            }
            // perf reports a death just before the counts of that run.
            failure = None;
            self.ready.push(samples);
        }
    }
}

fn split_modifiers(name: &str) -> [&str; 2] {
    name.split_at(name.find(':').unwrap_or(name.len())).into()
}
