//! Which added catalogs a request needs.
//!
//! Built-in names keep their meaning until something else is asked for. The formulas of two vendors'
//! trees are never laid over each other, since both use the same names for other things.

use std::collections::{HashMap, HashSet};
use std::iter;

use itertools::Itertools;
use regex_lite::Regex;
use truecount_core::event::Spec;

use super::{Added, Store};
use crate::selection::unescape;
use crate::{Error, Library, MetricRequest, Mistake, Sources};

const ALL: &str = "all";

/// What a command asks for by name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Wanted<'a> {
    lists: Vec<&'a str>,
    metrics: MetricRequest<'a>,
    everything: bool,
}

/// A name that was asked for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Name {
    /// A metric or a group, in lower case.
    Word(String),
    /// An event spec, or a pattern with `*` or `?`.
    Event(String),
    /// A metric or an event in a formula, in lower case.
    Operand(String),
}

impl<'a> Wanted<'a> {
    /// For when the names are not known beforehand.
    pub fn everything() -> Self {
        Self { everything: true, ..Self::default() }
    }

    /// Adds lists of events, as perf's `-e` takes them. A name may have `*` and `?`.
    pub fn events(
        mut self,
        lists: impl IntoIterator<Item = &'a (impl AsRef<str> + ?Sized + 'a)>,
    ) -> Self {
        self.lists.extend(lists.into_iter().map(AsRef::as_ref));
        self
    }

    /// Sets the metrics.
    pub fn metrics(self, metrics: MetricRequest<'a>) -> Self {
        Self { metrics, ..self }
    }

    /// Whether it names nothing.
    pub fn is_empty(&self) -> bool {
        !self.everything && self.lists.is_empty() && self.metrics.is_empty()
    }

    fn specs(&self) -> impl Iterator<Item = Spec<'a>> {
        self.lists.iter().flat_map(|list| Spec::parse_list(list).flatten())
    }

    /// Whether the files that `sources` has loaded may bear on the result.
    pub fn uses_files_of(&self, sources: &Sources) -> bool {
        let (library, request) = (sources.library(), &self.metrics);
        let words = request.words().map(|word| Name::Word(word.to_lowercase()));
        let operands = request.operands().map(|operand| Name::Operand(unescape(operand)));
        let events = self.specs().map(|spec| Name::Event(spec.to_string()));
        let known = Known::in_(library);
        // Built-in formulas take the files' codes too.
        self.everything
            || !request.is_empty() && !library.events().is_empty()
            || words.chain(operands).chain(events).any(|name| known.has(&name))
    }

    /// The names that neither `sources` nor the kernel has, or has in full.
    fn lacking(&self, sources: &Sources, in_kernel: &InKernel<'_>) -> Vec<Name> {
        let is_lacking = |text: &str| match (Spec::parse(text), glob(text)) {
            (_, Some(glob)) => !sources.names().any(|name| glob.is_match(&name)),
            (Ok(spec), None) => {
                sources.resolve(&spec).is_err_and(|error| error.unknown_name().is_some())
                    && !in_kernel(sources, &spec)
            }
            (Err(_), None) => false,
        };
        let specs = self.specs().map(|spec| spec.to_string());
        let mut names = Vec::from_iter(specs.filter(|it| is_lacking(it)).map(Name::Event));
        let all = || Name::Word(ALL.into());
        names.extend(self.everything.then(all));
        // A wrong request is refused later, with its cause.
        let Ok((selection, unknown)) = self.metrics.select_known(sources, &[]) else {
            return names;
        };
        // Only built-in metrics are marked for servers.
        if !self.metrics.is_server_only() {
            let partial = selection.partial_groups.iter().filter_map(|mistake| match mistake {
                Mistake::PartialGroup { group, .. } => Some(*group),
                _ => None,
            });
            // A vendor's top-down tree has more children of a node than are built in.
            let children =
                self.metrics.words().filter(|word| word.to_lowercase().ends_with("_group"));
            let words = unknown.iter().map(|&(word, _)| word).chain(partial).chain(children);
            names.extend(words.map(|word| Name::Word(word.to_lowercase())));
            let wants_all = self.metrics.words().any(|word| word.eq_ignore_ascii_case(ALL));
            names.extend((wants_all && sources.paths.is_empty()).then(all));
        }

        // Built-in formulas are not followed, since they ask for events that only some cores have.
        let definitions = selection.definitions();
        let by_name: HashMap<_, Vec<_>> =
            (0..definitions.len()).into_group_map_by(|&at| definitions[at].name.to_lowercase());
        let (mut pending, mut seen) = (selection.chosen().to_vec(), HashSet::new());
        while let Some(at) = pending.pop() {
            let operands =
                definitions[at].operands().filter(|_| !selection.built_in().contains(&at));
            for operand in operands.filter(|operand| !operand.starts_with('#')).map(unescape) {
                match by_name.get(&operand) {
                    _ if !seen.insert(operand.clone()) => {}
                    Some(positions) => pending.extend(positions),
                    None => names.extend(is_lacking(&operand).then_some(Name::Operand(operand))),
                }
            }
        }
        names.into_iter().unique().collect()
    }
}

/// Says whether the machine's kernel knows an event, as it does a tracepoint.
type InKernel<'a> = dyn Fn(&Sources, &Spec<'_>) -> bool + 'a;

fn glob(text: &str) -> Option<Regex> {
    let text = Some(text).filter(|text| text.contains(['*', '?']))?;
    let pattern = regex_lite::escape(text).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("(?i)^{pattern}$")).ok()
}

/// The names in a library, in lower case.
struct Known<'a> {
    library: &'a Library,
    metrics: HashSet<String>,
    groups: HashSet<String>,
}

impl<'a> Known<'a> {
    fn in_(library: &'a Library) -> Self {
        let groups = library.metrics().flat_map(|metric| metric.groups().chain([ALL]));
        let metrics = library.metrics().map(|metric| metric.name.to_lowercase()).collect();
        Self { library, metrics, groups: groups.map(str::to_lowercase).collect() }
    }

    fn has(&self, name: &Name) -> bool {
        self.has_metric(name) || self.has_event(name)
    }

    fn has_metric(&self, name: &Name) -> bool {
        match name {
            Name::Word(word) => self.metrics.contains(word) || self.groups.contains(word),
            Name::Operand(operand) => self.metrics.contains(operand),
            Name::Event(_) => false,
        }
    }

    fn has_event(&self, name: &Name) -> bool {
        let (Name::Event(text) | Name::Operand(text)) = name else { return false };
        if let Some(glob) = glob(text) {
            return self.library.events().iter().any(|event| glob.is_match(&event.name));
        }
        Spec::parse(text).map(|spec| self.library.with_known_head(&spec)).is_ok_and(|spec| {
            let mut names = spec.terms().map(|term| term.name).chain([spec.head()]);
            names.any(|name| self.library.events_named(name).next().is_some())
        })
    }
}

/// A vendor's catalog that is loaded, and those of the lacking names that it has.
struct Candidate<'a> {
    catalog: &'a Added,
    library: Library,
    has: Vec<Name>,
}

impl Store {
    /// The catalogs that may add to `sources`, in the order in which they are tried: the user's own
    /// metrics and then the vendors', each from the last one added. There are none if the
    /// caller's files have events, since those are a vendor's catalog already.
    fn candidates(&self, sources: &Sources) -> Vec<&Added> {
        let is_usable = |catalog: &&Added| {
            sources.library().events().is_empty() && !sources.paths.contains(&catalog.path)
        };
        let usable = self.catalogs.iter().filter(is_usable);
        usable.sorted_by_key(|catalog| !catalog.manifest.metrics_only).collect()
    }

    /// Loads each catalog that [`Self::supply`] could take names from, in the order of their
    /// precedence. One that is damaged gives its error.
    pub fn libraries(&self, sources: &Sources) -> Vec<Result<(&Added, Library), Error>> {
        let load = |catalog| Ok(Added::load(catalog, sources.cpu())?.map(|it| (catalog, it)));
        self.candidates(sources).into_iter().map(load).filter_map(Result::transpose).collect()
    }

    /// Gives `sources` the names that it lacks for `wanted`, from the catalogs for its CPU. If it
    /// lacks none, no catalog is loaded. `in_kernel` says which events need no catalog.
    ///
    /// Of the vendors' catalogs only one is taken: the last one added that has all those names.
    /// What it returns are warnings to show, such as of a damaged catalog that was passed over.
    pub fn supply(
        &self,
        sources: &mut Sources,
        wanted: &Wanted<'_>,
        in_kernel: impl Fn(&Sources, &Spec<'_>) -> bool,
    ) -> Result<Vec<String>, Error> {
        let catalogs = self.candidates(sources);
        if catalogs.is_empty() && self.unreadable.is_empty() {
            return Ok(Vec::new());
        }
        let mut lacking = wanted.lacking(sources, &in_kernel);
        if lacking.is_empty() {
            return Ok(Vec::new());
        }
        let mut warnings = Vec::from_iter(self.unreadable.iter().map(Error::with_causes));
        let mut vendors = Vec::new();
        for catalog in catalogs {
            let loaded = catalog.load(sources.cpu());
            let loaded = loaded.inspect_err(|error| warnings.push(error.with_causes()));
            let Ok(Some(library)) = loaded else { continue };
            let known = Known::in_(&library);
            let has = Vec::from_iter(lacking.iter().filter(|name| known.has(name)).cloned());
            let is_complete = has.len() == lacking.len();
            let candidate = Candidate { catalog, library, has };
            if !catalog.manifest.metrics_only {
                vendors.push(candidate);
                if is_complete {
                    break;
                }
            } else if !candidate.has.is_empty() {
                warnings.extend(sources.take(candidate, true));
                lacking = wanted.lacking(sources, &in_kernel);
                if lacking.is_empty() {
                    return Ok(warnings);
                }
            }
        }

        let Some(best) = vendors.iter().position_min_by_key(|it| lacking.len() - it.has.len())
        else {
            return Ok(warnings);
        };
        let best = vendors.remove(best);
        for other in &vendors {
            let only_in = |one: &Candidate<'_>, other: &Candidate<'_>| {
                let (Name::Word(name) | Name::Event(name) | Name::Operand(name)) =
                    one.has.iter().find(|name| !other.has.contains(name))?;
                Some((name.clone(), one.catalog.name.clone()))
            };
            if let Some(names) = only_in(&best, other).zip(only_in(other, &best)) {
                return Err(Error::TwoCatalogs { names: Box::new(names.into()) });
            }
        }
        // An unknown metric ends the command, whose message should offer the catalog's names.
        let known = Known::in_(&best.library);
        let is_unknown = |name: &Name| match name {
            Name::Word(word) => word != ALL && sources.metrics(&[]).choose(word).is_err(),
            _ => false,
        };
        let with_metrics = lacking.iter().any(|name| known.has_metric(name) || is_unknown(name));
        if with_metrics || wanted.everything || !best.has.is_empty() {
            warnings.extend(sources.take(best, with_metrics));
        } else {
            let libraries = iter::once(&best).chain(&vendors).map(|it| &it.library);
            sources.unloaded_names =
                libraries.flat_map(Library::events).map(|event| event.name.clone()).collect();
        }
        Ok(warnings)
    }
}

impl Sources {
    /// Adds what `truecount catalog add` has for this CPU: the user's own metrics, and the last
    /// vendor's catalog that was added. Its names override built-in ones, as those of files do.
    /// A damaged catalog is passed over, and listed in [`Library::omissions`].
    ///
    /// ```no_run
    /// let sources = truecount_import::Sources::built_in(Some("sapphirerapids"))?.with_added()?;
    /// sources.metrics(&[]).choose("tma_mem_latency")?;
    /// # Ok::<(), truecount_import::Error>(())
    /// ```
    pub fn with_added(mut self) -> Result<Self, Error> {
        for warning in Store::open().supply(&mut self, &Wanted::everything(), |_, _| false)? {
            self.library.omit(&Store::location().unwrap_or_default(), warning);
        }
        Ok(self)
    }

    /// Lays a catalog under the files so far. Gives a warning if its metrics had to be left out.
    fn take(&mut self, candidate: Candidate<'_>, with_metrics: bool) -> Option<String> {
        let Candidate { catalog, library, .. } = candidate;
        let earlier: HashSet<_> = self.library.metrics().map(|metric| metric.name).collect();
        let mut operands = library.metrics().flat_map(|metric| metric.operands());
        let clash = operands.find(|operand| earlier.contains(operand)).filter(|_| with_metrics);
        let warning = clash.map(|metric| {
            format!(
                "the metrics of the added catalog `{}` are left out, since they use {metric}, which another file defines too",
                catalog.name
            )
        });
        drop(operands);
        self.library.append(library, with_metrics && warning.is_none());
        self.origins.push(catalog.clone().into());
        warning
    }
}
