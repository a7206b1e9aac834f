//! Bipartite matching of events to resources, which are counters or extra MSRs.

use crate::counter::set_bits;

pub(super) const MAX_EVENTS: usize = 64;
const NONE: u8 = u8::MAX;

/// Gives the mask of the resources that an event can use, or `None` if it needs none.
type Allowed<'a> = &'a dyn Fn(usize) -> Option<u64>;

/// The event that owns each of 64 resources.
pub(super) struct Matching {
    owners: [u8; 64],
    taken: u64,
}

impl Matching {
    /// Tries resources in `preferred` first, and moves earlier events along augmenting paths.
    ///
    /// The error is a mask of resources for which there is one event too many.
    #[inline(never)] // Inlining it makes firmware larger.
    pub fn find(events: usize, allowed: Allowed<'_>, preferred: u64) -> Result<Self, u64> {
        let mut matching = Self { owners: [NONE; 64], taken: 0 };
        for event in 0..events.min(MAX_EVENTS) {
            matching.augment(event as u8, allowed, preferred)?;
        }
        Ok(matching)
    }

    pub fn resource_of(&self, event: usize) -> Option<u8> {
        set_bits(self.taken).find(|&resource| usize::from(self.owners[index(resource)]) == event)
    }

    fn augment(&mut self, event: u8, allowed: Allowed<'_>, preferred: u64) -> Result<(), u64> {
        let Some(mut reached) = allowed(event.into()) else { return Ok(()) };
        // For each resource reached, the resource whose owner could move to it.
        let (mut reached_from, mut explored) = ([NONE; 64], 0);
        let mut free = loop {
            let unused = reached & !self.taken;
            if let Some(resource) = set_bits(unused & preferred).chain(set_bits(unused)).next() {
                break resource;
            }
            let resource = set_bits(reached & !explored).next().ok_or(reached)?;
            explored |= 1 << index(resource);
            let onward = allowed(self.owners[index(resource)].into()).unwrap_or(0) & !reached;
            set_bits(onward).for_each(|next| reached_from[index(next)] = resource);
            reached |= onward;
        };

        self.taken |= 1 << index(free);
        while reached_from[index(free)] != NONE {
            let vacated = reached_from[index(free)];
            self.owners[index(free)] = self.owners[index(vacated)];
            free = vacated;
        }
        self.owners[index(free)] = event;
        Ok(())
    }
}

/// Resources are below 64. The mask shows the compiler that indexing cannot panic.
fn index(resource: u8) -> usize {
    usize::from(resource & 63)
}
