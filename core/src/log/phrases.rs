//! The phrases that the writer and the reader of defmt frames agree on.

macro_rules! phrases {
    ($($phrase:literal),* $(,)?) => {
        /// The phrases that frames intern, in the header's order. Saved logs depend on this list,
        /// so a change to it needs a new [`VERSION`](super::VERSION).
        pub const PHRASES: &[&str] = &[$($phrase),*];

        #[cfg(feature = "defmt")]
        pub(super) fn send_phrase(f: defmt::Formatter<'_>, phrase: &str) {
            $(if phrase == $phrase { defmt::write!(f, $phrase) })*
        }
    };
}

phrases! {
    "# machine: ", "# note: ", "# running: ", "# expected-slope: ", "# hardware: false",
    "# value: ", "# sum: ", "not ok ", " # SKIP ", " cpu=", " counter=pmc", " counter=fixed",
    " event=", "_slope = ", "_intercept = ", "_r_squared = ", "_chain", "_predictable",
    "instructions", "cycles", "branches", "branch-misses", "cache-references", "cache-misses",
    "iTLB-misses", "dTLB-misses",
}
