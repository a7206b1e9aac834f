//! Finds the specification for a MIDR or a core's name, among those of Arm's repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;

use super::PRODUCT;
use crate::pattern::{MIDR_VERSION, midr};
use crate::record::Record;
use crate::{Error, file, json, tree};

const MAPPING: &str = "mapping.json";
/// Where the cores' files lie below the root of a checkout, or below a folder on the way.
const ROOTS: [&str; 4] = ["data/pmu/cpu", "pmu/cpu", "cpu", ""];
/// The files are at most in `specifications/FAMILY`.
const MAX_DEPTH: usize = 2;
/// Ten times the largest specification. A larger file is not read to see whether it is one.
const MAX_BYTES: u64 = 4 << 20;

/// A folder of specifications.
pub(crate) struct Tree {
    root: PathBuf,
}

/// The core that a specification is for.
pub(crate) struct Product {
    path: PathBuf,
    /// As in `neoverse-n2`.
    pub name: String,
    pub midr: u64,
}

/// Lower case with hyphens, and without the words that Arm's file names add.
fn plain(name: &str) -> String {
    let name = name.to_lowercase();
    let words = name.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !matches!(*word, "" | "arm" | "pmu")).join("-")
}

/// The text of a file that may be a specification. A pipe is not read, since that would empty it.
fn marked_text(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
    file::text(path).ok().filter(|text| text.contains(&format!("\"{PRODUCT}\"")))
}

impl Product {
    /// `None` for any other file, such as a schema or an interconnect's specification.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        let Some(text) = marked_text(path) else { return Ok(None) };
        let syntax = |cause| Error::Syntax { path: path.into(), cause };
        let members = json::members(json::whole(&text, path)?);
        let Some(product) = json::member(&members, PRODUCT) else { return Ok(None) };
        let product = json::value(product).map_err(syntax)?;
        let Some(product) = Record::new(&product).ok().filter(|it| it.has("part_num")) else {
            return Ok(None);
        };
        let fields = [
            ("implementer", 8, 24),
            ("major_revision", 4, 20),
            ("part_num", 12, 4),
            ("minor_revision", 4, 0),
        ];
        // The architecture's field is the same on every 64-bit core.
        let mut midr = 0xf << 16;
        for (key, bits, shift) in fields {
            midr |= product.field(key, bits).map_err(syntax)? << shift;
        }
        let name = plain(&product.text("product_name").map_err(syntax)?);
        Ok(Some(Self { path: path.into(), name, midr }))
    }

    fn with_revision(&self) -> String {
        format!("{}-r{}p{}", self.name, self.midr >> 20 & 0xf, self.midr & 0xf)
    }
}

fn is_same_part(one: u64, other: u64) -> bool {
    (one ^ other) & !MIDR_VERSION == 0
}

/// The JSON files in a folder and in those below it.
fn json_files_under(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut files = file::json_files_in(folder).unwrap_or_default();
    let entries = folder.read_dir().into_iter().flatten().flatten().filter(|_| depth > 0);
    let entries = entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    for below in entries.map(|entry| entry.path()).filter(|path| path.is_dir()).sorted() {
        files.extend(json_files_under(&below, depth - 1));
    }
    files
}

impl Tree {
    /// A folder with a single specification directly in it is one CPU's, and no tree.
    pub fn at(path: &Path) -> Option<Self> {
        let is_root = |root: &PathBuf| {
            let marked = |depth, least: usize| {
                let files = json_files_under(root, depth);
                files.iter().filter_map(|file| marked_text(file)).nth(least - 1).is_some()
            };
            let has_own_files = || root == path && tree::folder_sources(root).is_ok();
            match root.join(MAPPING).is_file() || !has_own_files() {
                true => marked(MAX_DEPTH, 1),
                false => marked(0, 2),
            }
        };
        let roots = ROOTS.iter().map(|below| path.join(below));
        roots.filter(|root| root.is_dir()).find(is_root).map(|root| Self { root })
    }

    pub fn products(&self) -> Result<Vec<Product>, Error> {
        let files = json_files_under(&self.root, MAX_DEPTH);
        files.iter().map(|path| Product::read(path)).flatten_ok().collect()
    }

    /// Every file that [`Self::choose`] may read. One that is cut short may no longer look like a
    /// specification, so those beside a specification count too.
    pub fn files(&self) -> Result<Vec<PathBuf>, Error> {
        let products = self.products()?;
        let folders = products.iter().filter_map(|product| product.path.parent()).unique();
        let mut files: Vec<_> = folders.map(file::json_files_in).flatten_ok().try_collect()?;
        files.extend(self.mapping()?.into_iter().map(|(_, path)| path));
        files.extend(Some(self.root.join(MAPPING)).filter(|path| path.is_file()));
        Ok(files)
    }

    /// Each key is a whole MIDR, or an implementer followed by a part number.
    fn mapping(&self) -> Result<Vec<(u64, PathBuf)>, Error> {
        #[derive(Deserialize)]
        struct Row {
            name: String,
        }
        let path = self.root.join(MAPPING);
        if !path.is_file() {
            return Ok(Vec::new());
        }
        let rows: BTreeMap<String, Row> = serde_json::from_str(&file::text(&path)?)
            .map_err(|cause| Error::Syntax { path, cause: cause.to_string() })?;
        let below = self.root.join("specifications");
        let folder = if below.is_dir() { &below } else { &self.root };
        let row = |(key, Row { name }): (String, Row)| {
            Some((midr(&key)?, folder.join(format!("{name}.json"))))
        };
        Ok(rows.into_iter().filter_map(row).collect())
    }

    /// The file for a MIDR, or for a name such as `neoverse-v2` or `neoverse-n2-r0p3`.
    pub fn choose(&self, cpu: &str) -> Result<Option<PathBuf>, Error> {
        let product = match midr(cpu) {
            _ if tree::is_x86(Some(cpu)) => None,
            Some(midr) => self.for_midr(midr)?,
            None => self.for_name(&plain(cpu))?,
        };
        Ok(product.map(|product| product.path))
    }

    fn for_midr(&self, cpu: u64) -> Result<Option<Product>, Error> {
        let (mapping, part) = (self.mapping()?, (cpu >> 24 & 0xff) << 12 | cpu >> 4 & 0xfff);
        let mut rows = Vec::from_iter(mapping.iter().filter(|(key, _)| *key == cpu));
        if rows.is_empty() {
            // The part's default may be for a revision with an erratum that a later row has fixed.
            let covers = |key| key == part || is_same_part(key, cpu) && key < cpu;
            rows.extend(mapping.iter().filter(|&&(key, _)| covers(key)));
        }
        if !rows.is_empty() {
            let read = |path: &PathBuf| {
                let cause = format!("{MAPPING} lists it, but it is missing or no specification");
                Product::read(path)?.ok_or(Error::Syntax { path: path.clone(), cause })
            };
            let products: Vec<_> = rows.iter().map(|(_, path)| read(path)).try_collect()?;
            return Ok(products.into_iter().max_by_key(|product| product.midr));
        }
        let of_part = self.products()?.into_iter().filter(|it| is_same_part(it.midr, cpu));
        // The latest revision up to the CPU's, or else the first.
        Ok(of_part.min_by_key(|it| (it.midr > cpu, it.midr.abs_diff(cpu))))
    }

    fn for_name(&self, name: &str) -> Result<Option<Product>, Error> {
        let mut products = self.products()?;
        products.retain(|product| product.name == name || product.with_revision() == name);
        if products.iter().map(|product| product.midr).all_equal() {
            return Ok(products.into_iter().next());
        }
        let revisions = products.iter().map(Product::with_revision).sorted().collect();
        Err(Error::NoRevision { name: name.into(), revisions })
    }
}
