//! Lists of CPUs.

use core::fmt::{self, Display};

/// Ascending CPU numbers, which display as Linux writes them: `0-3,8`.
#[derive(Clone, Copy, Debug)]
pub struct CpuList<I>(pub I);

impl<I: Iterator<Item = u32> + Clone> Display for CpuList<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut cpus, mut comma) = (self.0.clone().peekable(), "");
        while let Some(first) = cpus.next() {
            let mut last = first;
            while let Some(next) = cpus.next_if(|&next| last.checked_add(1) == Some(next)) {
                last = next;
            }
            write!(f, "{}{first}", core::mem::replace(&mut comma, ","))?;
            if last != first {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}
