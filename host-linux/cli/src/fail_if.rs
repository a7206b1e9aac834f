//! The `--fail-if` option.

use truecount_results::Gate;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct GateArgs {
    /// Exit with status 1 if a change is beyond both this limit and the noise; repeatable
    ///
    /// As in 'instructions>+2%' or 'IPC<-5%'. The name is that of an event or a metric, or
    /// elapsed, user, system or peak-memory. The status is 3 if it was not counted.
    #[arg(long, value_name = "NAME>+N%")]
    pub fail_if: Vec<Gate>,
}
