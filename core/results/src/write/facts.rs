//! The facts about a machine, for people.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use itertools::Itertools;

use crate::MachineInfo;
use crate::locations::cpu_list;
use crate::machine::split_fact;

/// Of a fact that differs between CPUs, this many values are shown.
const MAX_VALUES: usize = 8;

/// The names and values, with one entry for the CPUs that share a fact of their own.
pub fn folded(machine: &MachineInfo) -> Vec<(String, String)> {
    let mut facts = IndexMap::<_, BTreeSet<u32>>::new();
    for (name, value) in machine.facts() {
        let (cpu, name) = split_fact(name);
        facts.entry((name, value, cpu.is_some())).or_default().extend(cpu);
    }
    // A fact such as an ID is different on each CPU, and does not fold.
    let values = facts.keys().filter(|(.., is_own)| *is_own).counts_by(|(name, ..)| *name);
    let (mut folded, mut shown) = (Vec::new(), HashMap::<_, usize>::new());
    for ((name, value, is_own), cpus) in &facts {
        let cpus = cpu_list(&Vec::from_iter(cpus.iter().copied()), usize::MAX);
        let earlier = shown.entry((name, is_own)).or_default();
        match *earlier {
            _ if !is_own => folded.push((name.to_string(), value.clone())),
            ..MAX_VALUES => folded.push((format!("{cpus}.{name}"), value.clone())),
            MAX_VALUES => {
                let more = values[name] - MAX_VALUES;
                folded.push((format!("other CPUs' {name}"), format!("{more} more, in the JSON")));
            }
            _ => {}
        }
        *earlier += 1;
    }
    folded
}
