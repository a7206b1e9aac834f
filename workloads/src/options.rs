//! Sizes, repeats and bounds.

use crate::MAX_EVENTS;

/// How checks measure and judge. The defaults suit real hardware.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Options {
    pub(crate) sizes: u64,
    pub(crate) repeats: u64,
    pub(crate) warm_ups: u64,
    pub(crate) retries: u64,
    pub(crate) multiplier: Option<u64>,
    pub(crate) shrink: u64,
    pages: Option<u64>,
    pub(crate) period: u64,
    pub(crate) r_squared: Option<f64>,
    pub(crate) tolerance: Option<f64>,
    pub(crate) min_slope: Option<f64>,
    pub(crate) max_slope: Option<f64>,
}

/// Why an option was refused.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum OptionError {
    /// The name is none of [`Options::NAMES`].
    #[error("there is no such option")]
    Unknown,
    /// The value is not a whole number in this range.
    #[error("expected a whole number from {0} to {1}")]
    Whole(u64, u64),
    /// The value is not a number in this range.
    #[error("expected a number from {0} to {1}")]
    Real(f64, f64),
}

impl Default for Options {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Makes a typed setter for each option, and [`Options::set`] on top of them.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:literal => $setter:ident($field:ident: $type:ty),
        $error:ident($min:expr, $max:expr);)*) => {
        /// The names that [`Options::set`] takes.
        pub const NAMES: &[&str] = &[$($name),*];

        /// Sets one option from text, as a command line gives it: `set("warm-ups", "2")`.
        pub fn set(&mut self, name: &str, value: &str) -> Result<(), OptionError> {
            match name {
                $($name => {
                    self.$setter(value.trim().parse().or(Err(OptionError::$error($min, $max)))?)
                })*
                _ => Err(OptionError::Unknown),
            }
        }

        /// The name and value of each option that is not at its default, as [`Options::set`] takes them.
        pub fn changed(&self) -> impl Iterator<Item = (&'static str, f64)> {
            let all = [$((
                $name,
                self.$field != Self::DEFAULT.$field,
                Option::<$type>::from(self.$field).map(|value| value as f64),
            )),*];
            all.into_iter().filter_map(|(name, is_changed, value)| Some((name, value.filter(|_| is_changed)?)))
        }

        $(
            $(#[$doc])*
            #[doc = concat!("\n\n`", $name, "` on a command line. From ", $min, " to ", $max, ".")]
            pub fn $setter(&mut self, $field: $type) -> Result<(), OptionError> {
                if !($min..=$max).contains(&$field) {
                    return Err(OptionError::$error($min, $max));
                }
                self.$field = $field.into();
                Ok(())
            }
        )*
    };
}

impl Options {
    /// For real hardware.
    pub const DEFAULT: Self = Self {
        sizes: 10,
        repeats: 5,
        warm_ups: 1,
        retries: 2,
        multiplier: None,
        shrink: 1,
        pages: None,
        period: 10_000,
        r_squared: None,
        tolerance: None,
        min_slope: None,
        max_slope: None,
    };

    setters! {
        /// Sets how many sizes a series has (10). Two would prove nothing: they always fit a line.
        "sizes" => set_sizes(sizes: u64), Whole(3, 100);
        /// Sets how often each size runs (5).
        "repeats" => set_repeats(repeats: u64), Whole(1, 100);
        /// Sets how many runs before a series are thrown away (1).
        "warm-ups" => set_warm_ups(warm_ups: u64), Whole(0, 100);
        /// Sets how often a series that is out of bounds is measured again (2).
        "retries" => set_retries(retries: u64), Whole(0, 100);
        /// Replaces each check's smallest size. It is in that check's own unit.
        "multiplier" => set_multiplier(multiplier: u64), Whole(1, 1_000_000_000_000);
        /// Divides each check's own size, down to the least that it works with (1).
        "shrink" => set_shrink(shrink: u64), Whole(1, 1_000_000_000_000);
        /// Sets the pages in the TLB checks (64 MiB of them). Use four times what the TLBs hold.
        "pages" => set_pages(pages: u64), Whole(16, 131_072);
        /// Sets the sample period (10,000).
        "period" => set_period(period: u64), Whole(1000, 100_000_000);
        /// Replaces each check's least r².
        "r2" => set_r_squared(r_squared: f64), Real(0.0, 1.0);
        /// Replaces the fraction by which each check lets a known slope be off.
        "tolerance" => set_tolerance(tolerance: f64), Real(0.0, 1.0);
        /// Replaces the lower end of a check's range of slopes. A known slope must meet it too.
        "min-slope" => set_min_slope(min_slope: f64), Real(0.0, 1e12);
        /// Replaces the upper end of a check's range of slopes. A known slope must meet it too.
        "max-slope" => set_max_slope(max_slope: f64), Real(0.0, 1e12);
    }

    /// How many words [`Buffers::split`](crate::Buffers::split) needs for every built-in check.
    pub const fn scratch_words(&self) -> usize {
        2 * self.points() + self.trace_words()
    }

    /// How many points [`Buffers`](crate::Buffers) needs for every built-in check.
    pub const fn points(&self) -> usize {
        self.runs() * MAX_EVENTS
    }

    /// How many words of trace [`Buffers`](crate::Buffers) needs for every built-in check.
    pub const fn trace_words(&self) -> usize {
        // The longest trace is that of `lbr`: 30 samples a size, of 64 branches at most.
        (self.sizes as usize + 1) * 30 * (2 + 2 * 64)
    }

    /// How many bytes of [`Memory`](truecount_core::adapter::Memory) the built-in checks ask for
    /// at most, with 4 KiB pages. They ask for more only of a memory that says that it
    /// [can span](truecount_core::adapter::Memory::can_span) it.
    pub const fn memory_bytes(&self) -> usize {
        const CACHE_CHECKS: usize = 4 << 20;
        const LARGEST_WORKING_SET: usize = 16 << 20;
        let bytes = self.pages(4096) * (2 * 4096 + 16) + CACHE_CHECKS;
        if bytes > LARGEST_WORKING_SET { bytes } else { LARGEST_WORKING_SET }
    }

    /// The pages of that size in the TLB checks.
    pub(crate) const fn pages(&self, page_bytes: usize) -> usize {
        // In 4 KiB pages this is four times the 4,096 entries of the largest second-level TLBs.
        // Only Arm has larger pages, and it counts first-level TLBs, of at most 256 entries.
        const BYTES: usize = 64 << 20;
        match self.pages {
            Some(pages) => pages as usize,
            None if page_bytes > 4096 => BYTES / page_bytes,
            None => BYTES / 4096,
        }
    }

    pub(crate) const fn runs(&self) -> usize {
        (self.sizes * self.repeats) as usize
    }

    /// The multiplier, if one was set. Your own checks should use it.
    pub const fn multiplier(&self) -> Option<u64> {
        self.multiplier
    }

    /// Whether either end of the range of slopes was set.
    pub const fn bounds_the_slope(&self) -> bool {
        self.min_slope.is_some() || self.max_slope.is_some()
    }

    /// The iterations in the smallest size of the empty loop, after `multiplier` and `shrink`.
    pub const fn loop_multiplier(&self) -> u64 {
        self.multiplier_or(10_000_000, 100)
    }

    /// Divides a size by `shrink`, down to `least`.
    pub(crate) const fn shrunk(&self, size: u64, least: u64) -> u64 {
        if size / self.shrink > least { size / self.shrink } else { least }
    }

    /// A check's multiplier: the one that was set, or else its own after `shrink`.
    pub(crate) const fn multiplier_or(&self, own: u64, least: u64) -> u64 {
        match self.multiplier {
            Some(multiplier) => multiplier,
            None => self.shrunk(own, least),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_name_refuses_text_that_is_not_a_number() {
        for name in Options::NAMES {
            for wrong in ["", "-1", "NaN", "inf", "ten"] {
                let error = Options::default().set(name, wrong).unwrap_err();
                assert_ne!(error, OptionError::Unknown, "{name}");
            }
        }
        assert_eq!(Options::default().set("size", "3"), Err(OptionError::Unknown));
    }

    #[test]
    fn changed_options_can_be_set_again_from_their_text() {
        let (mut options, mut again) = (Options::default(), Options::default());
        assert_eq!(options.changed().count(), 0);
        for (name, value) in [("multiplier", "1000000000000"), ("r2", "0.5"), ("retries", "0")] {
            options.set(name, value).unwrap();
        }
        options.changed().for_each(|(name, value)| again.set(name, &value.to_string()).unwrap());
        assert_eq!((again, options.changed().count()), (options, 3));
    }

    #[test]
    fn two_sizes_are_refused_because_they_always_fit_a_line() {
        assert_eq!(Options::default().set("sizes", "2"), Err(OptionError::Whole(3, 100)));
        assert_eq!(Options::default().set_sizes(2), Err(OptionError::Whole(3, 100)));
    }

    #[test]
    fn larger_pages_take_no_more_memory_unless_their_number_is_set() {
        let (mut options, sizes) = (Options::default(), [4 << 10, 16 << 10, 64 << 10]);
        assert_eq!(sizes.map(|bytes| options.pages(bytes)), [16_384, 4096, 1024]);
        assert_eq!(options.memory_bytes(), (132 << 20) + (256 << 10));
        options.set("pages", "5000").unwrap();
        assert_eq!(sizes.map(|bytes| options.pages(bytes)), [5000; 3]);
    }
}
