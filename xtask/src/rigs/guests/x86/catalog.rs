//! `catalog add perf` on a real perf, whose list must agree with the tree that it was built from.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use truecount_import::Sources;
use xshell::cmd;

use super::super::{STAT, number, within};
use super::{Boot, Case, Printed};
use crate::guest::KernelVersion;
use crate::rigs::case::reference;
use crate::rigs::catalogs::metrics_agree;
use crate::tools;

const CPU: &str = "sapphirerapids";
/// It is not built in.
const METRIC: &str = "tma_info_thread_cpi";
const ADD: &str =
    "export TRUECOUNT_CATALOGS=/tmp/store; [ -d /tmp/store ] || truecount catalog add perf >&2";

pub fn cases() -> Vec<Case> {
    let boot = Boot::new(120, || {
        let mut guest = super::guest(&super::named(CPU), KernelVersion::Stable)?;
        guest.add_perf().and(Ok(guest))
    });
    vec![
        boot.case(
            format!("{CPU}: perf's list, once added, gives stat its metrics with no option"),
            format!("{ADD}; {STAT} -M {METRIC},CPI true; {STAT} true"),
            serves_stat,
        ),
        boot.case(
            format!("{CPU}: perf's list, once added, has the codes and values of Linux's tree"),
            format!("{ADD}; gzip -1 -c /tmp/store/perf.catalog/files-*/list.json | base64 -w0"),
            agrees_with_tree,
        ),
    ]
}

fn serves_stat(printed: &Printed) -> Result<()> {
    let (chosen, plain) = (printed.json(0)?, printed.json(1)?);
    let [vendors, built_in] =
        [0, 1].map(|at| number(&chosen["samples"][0]["metrics"][at]["value"]));
    within(0.01, vendors?, built_in?)?;
    let named = chosen["machine"]["vendor_catalog"].as_str().unwrap_or_default();
    ensure!(named.starts_with("perf (version "), "the result names `{named}`");
    ensure!(plain["machine"]["vendor_catalog"].is_null(), "plain stat used the catalog");
    Ok(())
}

fn agrees_with_tree(printed: &Printed) -> Result<()> {
    let (sh, tree) = (tools::shell()?, reference()?.join("pmu-events"));
    let folder = sh.create_temp_dir()?;
    let (list, packed) =
        (folder.path().join("list.json"), BASE64_STANDARD.decode(&printed.stdout)?);
    sh.write_file(&list, cmd!(sh, "gzip -d").stdin(packed).read()?)?;

    let [ours, linux] = [&list, &tree].map(|path| Sources::new(Some(CPU), &[path]));
    let (ours, linux) = (ours?, linux?);
    let (ours, linux) = (ours.library(), linux.library());
    ensure!(ours.omissions().is_empty(), "{:?}", ours.omissions());
    // The guest has no uncore PMU, and perf lists no event of a missing PMU, nor a deprecated one.
    for listed in linux.events().iter().filter(|it| it.core_event().is_some() && !it.deprecated) {
        let name = &listed.name;
        let seen = ours.events_named(name).next().with_context(|| format!("{name} is missing"))?;
        let [seen, expected] = [seen, listed].map(|it| it.core_event().map(|event| event.code));
        ensure!(seen == expected, "{name} is {seen:?}, and not {expected:?}");
    }
    for metric in linux.metrics() {
        let name = metric.name;
        let seen = ours
            .metrics()
            .find(|it| it.name == name)
            .with_context(|| format!("{name} is missing"))?;
        let has_groups = metric.groups().all(|group| seen.is_selected_by(group));
        ensure!(
            has_groups && seen.parent == metric.parent,
            "{name} has other groups: {}",
            seen.groups
        );
        ensure!(seen.scale_and_unit() == metric.scale_and_unit(), "{name} has another unit");
    }
    let (compared, all) = (metrics_agree(CPU, &list, &tree)?, linux.metrics().len());
    ensure!(compared == all, "only {compared} of {all} metrics have a value");
    Ok(())
}
