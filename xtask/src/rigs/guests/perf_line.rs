//! Runs the two commands that `plan` prints, and holds their metrics against those of `stat`.

use anyhow::{Context, Result, ensure};

use super::{Printed, STAT, number};

/// Which of the `perf stat` lines is run.
#[derive(Clone, Copy)]
pub enum Line {
    First,
    /// The one for a machine whose NMI watchdog is on, if there is such a line.
    Last,
}

/// `options` are for `plan` alone. `run` takes the place of `-- COMMAND`.
pub fn script(options: &str, metrics: &str, line: Line, run: &str) -> String {
    let end = match line {
        Line::First => "head",
        Line::Last => "tail",
    };
    format!(
        r#"truecount plan {options} {metrics} >plan; rm -f perf-stat.txt
cat >run <<'END'
{run}
END
perf=$(grep '^perf stat' plan | {end} -n 1)
sh -c "${{perf%-- COMMAND}} $(cat run)"
sh -c "$(grep '^truecount eval' plan) --format json"
{STAT} {metrics} {run}
cat plan perf-stat.txt >&2"#
    )
}

/// Every metric to which `stat` gives a value has about that value in `eval`, and there are at
/// least so many. The tolerance is absolute for a value below 1, and relative above.
pub fn agrees_with_stat(printed: &Printed, at_least: usize, tolerance: f64) -> Result<()> {
    let metrics = |position| -> Result<Vec<_>> {
        let result = printed.json(position)?;
        result["samples"][0]["metrics"].as_array().cloned().context("there are no metrics")
    };
    let (from_perf, mut ours) = (metrics(0)?, metrics(1)?);
    ours.retain(|metric| metric["value"].is_number());
    ensure!(ours.len() >= at_least, "stat has only {} values", ours.len());
    for metric in ours {
        let (name, pmu) = (&metric["name"], &metric["pmu"]);
        let twin = from_perf.iter().find(|it| it["name"] == *name && it["pmu"] == *pmu);
        let twin = twin.with_context(|| format!("eval lacks {name}"))?;
        let seen = number(&twin["value"]).with_context(|| format!("{name} in eval"))?;
        let wanted = number(&metric["value"])?;
        let is_close = (seen - wanted).abs() <= tolerance * wanted.abs().max(1.0);
        ensure!(is_close, "{name} is {seen} in eval, and {wanted} in stat");
    }
    Ok(())
}
