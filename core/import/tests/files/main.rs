//! Small vendor files of each shape, loaded as a user would.

mod compile;
mod generate;
mod linux;
mod perf_list;
mod perfmon;
mod selection;
mod telemetry;

use serde_json::Value;
use tempfile::TempDir;
use truecount_core::event::{Code, CorePmu};
use truecount_import::Library;

/// A folder with these files. A JSON string stands for a file's plain text.
fn folder(files: &[(&str, Value)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content.as_str().map_or_else(|| content.to_string(), Into::into))
            .unwrap();
    }
    folder
}

fn load(folder: &TempDir, below: &str, cpu: Option<&str>) -> Library {
    let mut library = Library::default();
    library.load(folder.path().join(below), cpu).unwrap();
    library
}

fn code(library: &Library, name: &str, pmu: CorePmu) -> (u64, u64) {
    match library.core_event(name, pmu).unwrap().code {
        Code::Raw(raw) => (raw.config, raw.config1),
        other => panic!("{other:?}"),
    }
}

const X86_MAPFILE: &str = "Family-model,Version,Filename,EventType\r\n\
    GenuineIntel-6-55-[0-4],v1,early,core\r\n\
    GenuineIntel-6-(3C|55),v1,late,core\r\n\
    AuthenticAMD-25-[[:xdigit:]]+,v1,zen,core\r\n";

/// One file in an x86 tree.
fn x86(records: Value) -> Library {
    load(&folder(&[("mapfile.csv", X86_MAPFILE.into()), ("late/a.json", records)]), "late", None)
}
