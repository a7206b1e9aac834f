//! Self-contained pages with plots, with the `html` feature. They run no scripts and load nothing.

mod card;
mod checks;
mod counts;
mod differences;
mod grid;
mod plot;
mod survey;

use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::checks::{failures, page as checks};
pub use self::counts::page as counts;
pub use self::differences::page as commands;
use super::text::Printable;
use super::{Shown, changes, facts};
use crate::{Comparison, MachineInfo, SCHEMA};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// Past this many rows of counts, or of changes that are no regressions, the rest are left out.
const MAX_ROWS: usize = 1 << 15;

impl maud::Render for Printable<'_> {
    fn render_to(&self, buffer: &mut String) {
        self.text().render_to(buffer);
    }
}

fn page(
    mut out: impl Write,
    title: &str,
    machine: &MachineInfo,
    lead: &Markup,
    body: &Markup,
) -> io::Result<()> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="truecount-schema" content=(SCHEMA);
                link rel="icon" href="data:,";
                title { (Printable(title)) " · truecount" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (Printable(title)) }
                dl.machine {
                    @for (name, value) in facts::folded(machine) {
                        div { dt { (Printable(&name)) } dd { (Printable(&value)) } }
                    }
                }
                (lead)
                (body)
            }
        }
    };
    out.write_all(page.0.as_bytes())
}

fn changes(comparison: Option<&Comparison>, shown: Shown) -> Markup {
    let Some(comparison) = comparison else { return html! {} };
    let rows = changes::rows(comparison, shown);
    let numbered = rows.iter().enumerate();
    let listed = Vec::from_iter(numbered.filter(|(at, it)| *at < MAX_ROWS || it.change.regression));
    html! {
        h2 { "Changes from " (Printable(&comparison.against)) }
        @if listed.is_empty() {
            p { (Printable(&changes::none(comparison, shown))) }
        } @else {
            table.rows {
                tr { @for heading in changes::HEADINGS { th { (heading.to_lowercase()) } } }
                @for (_, row) in &listed {
                    tr.crossed[row.change.regression] {
                        @for cell in row.cells() { td { (Printable(&cell)) } }
                    }
                }
            }
        }
        @if let left_out @ 1.. = rows.len() - listed.len() {
            p.summary.inconclusive { (left_out) " more changes do not fit on this page." }
        }
        @for caveat in &comparison.caveats { p.quiet { (Printable(caveat)) } }
    }
}
