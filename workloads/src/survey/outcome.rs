//! From one event's slopes to its outcome.

use heapless::Vec;
use truecount_core::Absence;
use truecount_core::adapter::filter;
use truecount_core::verdict::{Figure, Response, Verdict};

use super::batch::Assignment;
use super::slope::{Row, WORKLOADS};
use super::{Bench, unseen};
use crate::answers::{self, Rule, Subject};
use crate::session::{Evidence, known_figures};
use crate::{Finding, KnownWorkload, Session, workload};

impl Session<'_> {
    pub(super) fn conclude_event(
        &mut self,
        bench: &mut Bench,
        subject: &Subject<'_>,
        assignment: Assignment,
        row: Row<'_>,
    ) {
        let result = match assignment {
            Assignment::Absent(absence) => Err(absence.into()),
            Assignment::Distrusted => {
                Err(Finding::skip("every counter that can take it has failed"))
            }
            Assignment::Group(..) if row.responses().next().is_none() => {
                let never_alone = Finding::inconclusive("it never had a counter to itself");
                workload::require_assembly().and(Err(never_alone))
            }
            Assignment::Group(..) => {
                let result = self.judge_row(bench, subject, row);
                match self.why_unseen(subject, row, &result) {
                    None => return self.report_event(bench, subject, Some(row), result),
                    Some(cause) => Err(cause),
                }
            }
        };
        self.report_event(bench, subject, None, result);
    }

    /// An event passes if it meets every rule that can be tried here, of which one needs counts.
    #[inline(never)]
    fn judge_row(
        &mut self,
        bench: &mut Bench,
        subject: &Subject<'_>,
        row: Row<'_>,
    ) -> Result<(), Finding> {
        let (mut has_counted, mut doubt, mut untried) = (false, None, None);
        let cases =
            subject.rules.iter().flat_map(|rule| rule.under.iter().map(move |&it| (rule, it)));
        for case @ (rule, workload) in cases {
            let Some(slope) = row.slope(workload) else { continue };
            let mut result = bench.apply(case, slope, row.slope(KnownWorkload::Loop));
            if result.as_ref().is_err_and(|miss| miss.verdict() != Verdict::Skip) {
                let confirmed = self.confirm(bench, (subject.name, subject.event), case);
                result = confirmed.map(|slope| row.replace(workload, slope));
            }
            match result {
                Ok(()) => has_counted |= rule.needs_counts(),
                Err(miss) if miss.is_withheld() => return Err(miss),
                Err(miss) if miss.verdict() == Verdict::Fail => {
                    self.log.workload = workload.name();
                    return Err(self.weigh(subject, miss));
                }
                Err(miss) if miss.verdict() == Verdict::Skip => untried = Some(miss),
                Err(miss) => doubt = doubt.or(Some(miss)),
            }
        }
        match doubt {
            Some(doubt) => Err(doubt),
            None if has_counted => Ok(()),
            None if subject.rules.is_empty() => Err(Finding::skip("counted, with no known answer")),
            None if subject.rules.iter().any(Rule::needs_counts) => Err(untried
                .unwrap_or_else(|| Finding::skip("the workloads that it counts cannot run here"))),
            None => Err(Finding::skip("no workload can cause it, so it has only an upper bound")),
        }
    }

    /// Softens a failure that is not the event's own, or that a healthy core may have. Any other
    /// names the event's errata.
    #[inline(never)]
    fn weigh(&self, subject: &Subject<'_>, miss: Finding) -> Finding {
        let core = self.pmu.catalog();
        let is_a_field = core.raw(&subject.event).is_some_and(|raw| raw.config & 0x80ff == 0x8000);
        if is_a_field && self.lookup("slots").is_some_and(|slots| self.distrusts(slots)) {
            return Finding::skip("it is a share of the slots, which have failed");
        }
        match (answers::doubt(self.pmu, &subject.event), core.errata(subject.name).next()) {
            (Some(doubt), _) => miss.with_noise_source(doubt),
            (None, Some(erratum)) => Finding::fail(format_args!("{miss}; see erratum {erratum}")),
            (None, None) => miss,
        }
    }

    /// Why the event's slopes say nothing about it, if that is so.
    #[inline(never)]
    fn why_unseen(
        &mut self,
        subject: &Subject<'_>,
        row: Row<'_>,
        result: &Result<(), Finding>,
    ) -> Option<Finding> {
        let finding = result.as_ref().err().filter(|finding| finding.verdict() != Verdict::Fail)?;
        let is_still = row.slopes().all(|(_, slope)| slope.counts == 0.0);
        let mispredict = &mut || workload::random_branches(1000, 0);
        if finding.is_withheld()
            || is_still
                && filter::probe_any(self.pmu, subject.event, mispredict) == Err(Absence::Withheld)
        {
            return Some(Absence::Withheld.into());
        }
        let is_silent =
            finding.verdict() == Verdict::Skip && !row.responses().any(|it| it.is_significant());
        // An event that some workload must move is silent only because that could not be tried.
        let untried = subject.rules.iter().any(Rule::needs_counts).then(|| finding.clone());
        let unseen = unseen::cause(self.pmu, (subject.name, subject.event)).map(Finding::skip);
        unseen.or(untried).filter(|_| is_silent)
    }

    #[inline(never)]
    fn report_event(
        &mut self,
        bench: &Bench,
        subject: &Subject<'_>,
        row: Option<Row<'_>>,
        result: Result<(), Finding>,
    ) {
        let withheld = result.as_ref().is_err_and(Finding::is_withheld);
        if withheld {
            self.log.distrust_withheld(subject.event);
        }
        let responses: Vec<_, WORKLOADS> = row.into_iter().flat_map(Row::responses).collect();
        let mut values = Vec::<_, { 2 * WORKLOADS + 1 }>::new();
        if bench.has_lines {
            for (workload, line) in row.into_iter().flat_map(Row::slopes) {
                let figures = [("slope", Some(line.counts)), ("r_squared", line.r_squared)];
                values.extend(known_figures(workload.name(), figures));
            }
            values.extend([Figure::new("", "workloads", responses.len() as f64)]);
        } else if !bench.is_survey {
            let causes = || {
                subject.rules.iter().filter(|rule| rule.needs_counts()).flat_map(|rule| rule.under)
            };
            let is_evidence =
                |response: &&Response<'_>| causes().any(|it| it.name() == response.workload);
            let evidence = responses.iter().filter(is_evidence);
            values.extend(evidence.map(|it| Figure::new(it.workload, "slope", it.slope)));
        }
        let code = self.pmu.catalog().raw(&subject.event).filter(|_| bench.is_survey);
        let responses = bench.is_survey.then_some(&responses[..]);
        let evidence = Evidence::of(Some((subject.name, subject.event)), &values);
        self.log.conclude(Evidence { withheld, responses, code, ..evidence }, result);
    }
}
