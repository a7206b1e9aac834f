//! Tables for any number of processors, in one call.

use std::path::{Path, PathBuf};
use std::{env, fs};

use itertools::Itertools;
use truecount_core::catalog::Catalog;

use super::{Generator, Tables};
use crate::{Error, MetricRequest, Sources, tree};

/// Says what to generate, and for which processors. The tables pick one at run time.
///
/// Each core type of a hybrid processor is a processor of its own, so a metric has one index on
/// all of them. A metric or event that only some have is absent on the others, and a name that none
/// has is an error. With no processor named, the tables can hold generic, cache and architectural
/// events, which work on all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Build<'a> {
    cpus: Vec<&'a str>,
    catalogs: Vec<PathBuf>,
    request: MetricRequest<'a>,
    events: Vec<&'a str>,
    inputs: Vec<&'a str>,
}

impl<'a> Build<'a> {
    /// Nothing yet, for no processor.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts from these metrics, formulas and constants.
    pub fn of(request: MetricRequest<'a>) -> Self {
        Self { request, ..Self::default() }
    }

    /// Adds processors, separated by commas, as `--cpu` names them. `all` is every built-in one.
    pub fn cpus(mut self, names: &'a str) -> Self {
        for name in names.split(',').map(str::trim) {
            match name.eq_ignore_ascii_case("all") {
                true => self.cpus.extend(Catalog::names().map(|name| -> &'a str { name })),
                false => self.cpus.push(name),
            }
        }
        self
    }

    /// Loads a file of metrics or events, or a vendor's tree, as `--catalog` does.
    pub fn catalog(mut self, path: impl Into<PathBuf>) -> Self {
        self.catalogs.push(path.into());
        self
    }

    /// Adds metrics or groups, as `-M` lists them.
    pub fn metrics(self, names: &'a str) -> Self {
        Self { request: self.request.metrics(names), ..self }
    }

    /// Adds a metric of your own.
    pub fn formula(self, name: &'a str, formula: &'a str) -> Self {
        Self { request: self.request.formula(name, formula), ..self }
    }

    /// Gives a value to a `#literal`, to `source_count` or to `aggr_nr`.
    pub fn set(self, name: &'a str, value: f64) -> Self {
        Self { request: self.request.set(name, value), ..self }
    }

    /// Adds events, as `-e` lists them.
    pub fn events(mut self, list: &'a str) -> Self {
        self.events.push(list);
        self
    }

    /// Lets formulas use a name that no catalog knows, for a count that the firmware takes itself.
    pub fn input(mut self, name: &'a str) -> Self {
        self.inputs.push(name);
        self
    }

    /// Compiles the formulas, and checks every name. `warn` is told of records that the files left
    /// out, and of a processor that has no catalog.
    pub fn compile(&self, warn: &mut dyn FnMut(&str)) -> Result<Tables, Error> {
        let all = self.sources()?;
        let omissions = all.iter().flat_map(|sources| sources.library().omissions());
        omissions.map(ToString::to_string).unique().for_each(|omission| warn(&omission));
        for sources in all.iter().filter(|it| it.paths.is_empty() && it.cores()[0].name().is_none())
        {
            if let Some(cpu) = sources.cpu() {
                warn(&format!(
                    "no catalog is built in for {cpu}, so it has only the common events"
                ));
            }
        }
        let part = |sources| {
            let (selection, unknown) = self.request.select_known(sources, &[])?;
            let mut generator = Generator::new(sources, &selection);
            generator = self.events.iter().copied().fold(generator, Generator::events);
            generator = self.inputs.iter().copied().fold(generator, Generator::input);
            let mut part = generator.part()?;
            // The prefix keeps a metric apart from an event of its name.
            unknown
                .into_iter()
                .for_each(|(word, error)| _ = part.lack(format!("-M {word}"), error));
            Ok(part)
        };
        let tables = Tables::of(all.iter().map(part).collect::<Result<_, Error>>()?)?;
        self.request.check_chosen(tables.metrics.len())?;
        Ok(tables)
    }

    fn sources(&self) -> Result<Vec<Sources>, Error> {
        if self.cpus.is_empty() {
            return Ok(vec![Sources::new(None, &self.catalogs)?]);
        }
        let cpus = Vec::from_iter(self.cpus.iter().unique_by(|cpu| cpu.to_lowercase()));
        let is_for_none = |path: &&PathBuf| cpus.iter().all(|cpu| !tree::may_be_for(path, cpu));
        if let Some(path) = self.catalogs.iter().find(is_for_none).filter(|_| cpus.len() > 1) {
            return Err(Error::FilesOfOtherCpu(path.clone()));
        }
        let each = cpus.iter().map(|cpu| {
            // One processor's folder would give its codes to the others too.
            let paths = self.catalogs.iter().map(PathBuf::as_path);
            let own = paths.filter(|path| cpus.len() == 1 || tree::may_be_for(path, cpu));
            Sources::for_each_core_type(cpu, &Vec::from_iter(own))
        });
        each.flatten_ok().collect()
    }

    /// For a `build.rs`: writes Rust to `NAME.rs` in `OUT_DIR`, where `include_tables!(NAME)` of
    /// `truecount-x86` finds it. A wrong name or formula fails the build with its cause.
    pub fn write(&self, name: &str) {
        let tell = |kind: &str, text: &str| {
            text.lines().for_each(|line| println!("cargo::{kind}={line}"));
        };
        for path in &self.catalogs {
            tell("rerun-if-changed", &path.to_string_lossy());
        }
        match self.compile(&mut |warning| tell("warning", warning)) {
            Ok(tables) => {
                tables.mistakes().iter().for_each(|it| tell("warning", &it.to_string()));
                let folder = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR for a build script");
                let path = Path::new(&folder).join(format!("{name}.rs"));
                if let Err(error) = fs::write(&path, tables.rust()) {
                    tell("error", &format!("cannot write {}: {error}", path.display()));
                }
            }
            Err(error) => {
                let first: &dyn std::error::Error = &error;
                let causes = std::iter::successors(Some(first), |error| error.source());
                tell("error", &causes.format(": ").to_string());
            }
        }
    }
}
