//! Which of a node's devices a rank takes: the nearest, and among those the next in turn.

#![forbid(unsafe_code)]

use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};

/// The place, among `devices`, for the node's rank number `turn`. Each is given by its folder in sysfs.
pub fn choose(devices: &[impl AsRef<Path>], turn: usize) -> usize {
    let own = sched_getaffinity(None).unwrap_or_default();
    let is_near = |device: &Path| {
        let mask = std::fs::read_to_string(device.join("local_cpus")).unwrap_or_default();
        cpus_in(&mask).any(|cpu| cpu < CpuSet::MAX_CPU && own.is_set(cpu))
    };
    take_turn(&devices.iter().map(|device| is_near(device.as_ref())).collect::<Vec<_>>(), turn)
}

/// The CPUs of a mask as the kernel prints it: hexadecimal, with commas between the words.
fn cpus_in(mask: &str) -> impl Iterator<Item = usize> {
    let digits = mask.chars().rev().filter_map(|digit| digit.to_digit(16));
    let bits = digits.flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1 == 1));
    bits.enumerate().filter_map(|(cpu, is_set)| is_set.then_some(cpu))
}

fn take_turn(is_near: &[bool], turn: usize) -> usize {
    let near: Vec<_> = (0..is_near.len()).filter(|&place| is_near[place]).collect();
    if near.is_empty() || near.len() == is_near.len() {
        return turn % is_near.len();
    }
    // Ranks that are dealt round the packages are `groups` apart within each, and would all take
    // the same device. So the turn skips one wherever the two cycles meet.
    let groups = is_near.len() / near.len();
    let cycle = (1..).map(|times| times * groups).find(|it| it.is_multiple_of(near.len()));
    near[(turn + turn / cycle.unwrap_or(groups)) % near.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_counts_from_its_last_digit() {
        assert_eq!(cpus_in("01,00000000,0000000c\n").collect::<Vec<_>>(), [2, 3, 64]);
    }

    #[test]
    fn a_rank_takes_the_device_beside_its_cpus() {
        let folder = tempfile::tempdir().unwrap();
        let devices =
            [("far", "0".into()), ("near", "ffffffff,".repeat(32))].map(|(name, mask)| {
                let device = folder.path().join(name);
                std::fs::create_dir(&device).unwrap();
                std::fs::write::<_, String>(device.join("local_cpus"), mask).unwrap();
                device
            });
        assert_eq!([0, 1, 2].map(|turn| choose(&devices, turn)), [1; 3]);
        assert_eq!([0, 1, 2].map(|turn| choose(&[&devices[0]; 2], turn)), [0, 1, 0]);
    }

    #[test]
    fn every_device_gets_as_many_ranks_however_they_are_mapped() {
        for (packages, each, per_device) in [(1, 3, 2), (2, 1, 4), (2, 2, 1), (2, 3, 2), (4, 2, 4)]
        {
            let (devices, ranks) = (packages * each, packages * each * per_device);
            for is_dealt in [true, false] {
                let mut load = vec![0; devices];
                for rank in 0..ranks {
                    let package = if is_dealt { rank % packages } else { rank * packages / ranks };
                    let is_near: Vec<_> = (0..devices).map(|it| it / each == package).collect();
                    let taken = take_turn(&is_near, rank);
                    assert!(is_near[taken]);
                    load[taken] += 1;
                }
                assert_eq!(load, vec![per_device; devices], "{packages} packages, {is_dealt}");
            }
        }
    }
}
