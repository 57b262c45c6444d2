//! A host's GPUs, and what its hardware and its kernel have counted and logged.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use protocol::probe::{Counter, CounterKind, Gpu, Inventory};

use super::sysfs::{folders, name_of, number, read};

/// The PCI classes of 3D controllers, other display controllers and accelerators.
const GPU_CLASSES: [&str; 3] = ["0x0302", "0x0380", "0x1200"];
/// A VGA controller counts only if it is NVIDIA's or AMD's: every server's BMC has one too.
const VGA_CLASS: &str = "0x0300";
const GPU_VENDORS: [&str; 2] = ["0x10de", "0x1002"];

/// A GPU's files, and the word that precedes the count in each.
const GPU_COUNTERS: [(&str, &str, CounterKind); 5] = [
    (
        "aer_dev_correctable",
        "TOTAL_ERR_COR",
        CounterKind::CorrectedLink,
    ),
    (
        "aer_dev_nonfatal",
        "TOTAL_ERR_NONFATAL",
        CounterKind::CorrectedLink,
    ),
    ("aer_dev_fatal", "TOTAL_ERR_FATAL", CounterKind::Uncorrected),
    ("ras/umc_err_count", "ce:", CounterKind::CorrectedMemory),
    ("ras/umc_err_count", "ue:", CounterKind::Uncorrected),
];

const MOST_KERNEL_ERRORS: usize = 8;
/// The least urgent level of the kernel's log that is an error.
const ERROR_LEVEL: u32 = 3;

/// `sys` is /sys.
pub fn add_hardware(inventory: &mut Inventory, sys: &Path) {
    let system = sys.join("devices/system");
    let nodes = folders(system.join("node"))
        .filter(|node| read(node.join("cpulist")).is_some_and(|cpus| !cpus.is_empty()));
    inventory.numa_nodes = nodes.count() as u32;
    let mut add = |name: String, kind, count: Option<u64>| {
        inventory
            .counters
            .extend(count.map(|count| (name, Counter { kind, count })));
    };
    for controller in folders(system.join("edac/mc")) {
        for (file, kind) in [
            ("ce_count", CounterKind::CorrectedMemory),
            ("ue_count", CounterKind::Uncorrected),
        ] {
            add(
                format!("{file} of {}", name_of(&controller)),
                kind,
                number(controller.join(file)),
            );
        }
    }
    for file in ["core_throttle_count", "package_throttle_count"] {
        let counts = folders(system.join("cpu"))
            .filter_map(|cpu| number::<u64>(cpu.join("thermal_throttle").join(file)));
        add(
            file.into(),
            CounterKind::Throttle,
            counts.reduce(u64::saturating_add),
        );
    }
    for card in folders(sys.join("bus/pci/devices")).filter(is_gpu) {
        for (file, word, kind) in GPU_COUNTERS {
            let name = format!("{} of GPU {}", word.trim_end_matches(':'), name_of(&card));
            add(
                name,
                kind,
                read(card.join(file)).and_then(|text| sum_after(word, &text)),
            );
        }
        let id = |file| read(card.join(file)).unwrap_or_default().replace("0x", "");
        let gpu = Gpu {
            model: format!("{}:{}", id("vendor"), id("device")),
            width: number(card.join("current_link_width")),
            speed: number(card.join("current_link_speed")),
        };
        inventory.gpus.insert(name_of(&card), gpu);
    }
}

#[expect(clippy::ptr_arg, reason = "a filter of paths")]
fn is_gpu(card: &PathBuf) -> bool {
    let [class, vendor] = ["class", "vendor"].map(|file| read(card.join(file)).unwrap_or_default());
    GPU_CLASSES.iter().any(|known| class.starts_with(known))
        || (class.starts_with(VGA_CLASS) && GPU_VENDORS.contains(&vendor.as_str()))
}

/// The sum of the numbers on the line that starts with `word`.
fn sum_after(word: &str, text: &str) -> Option<u64> {
    let line = text
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(word))?;
    let numbers = line
        .split_whitespace()
        .map_while(|number| number.parse().ok());
    numbers.reduce(u64::saturating_add)
}

pub fn machine_checks() -> Option<(String, Counter)> {
    let count = sum_after("MCE:", &read("/proc/interrupts")?)?;
    let kind = CounterKind::MachineCheck;
    Some(("machine check exceptions".into(), Counter { kind, count }))
}

pub fn kernel_errors() -> Option<BTreeMap<u64, String>> {
    let mut log = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open("/dev/kmsg")
        .ok()?;
    let (mut errors, mut record) = (BTreeMap::new(), [0; 8192]);
    // Each read gives one record.
    while let Ok(length @ 1..) = log.read(&mut record) {
        errors.extend(kernel_error(&String::from_utf8_lossy(&record[..length])));
        if errors.len() > MOST_KERNEL_ERRORS {
            errors.pop_first();
        }
    }
    Some(errors)
}

/// A record looks like "3,1204,5140900,-;text". NVIDIA's driver and the machine-check code log
/// their errors at lower levels.
fn kernel_error(record: &str) -> Option<(u64, String)> {
    let (head, text) = record.lines().next()?.split_once(';')?;
    let mut fields = head.split(',');
    let (priority, number): (u32, _) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let is_error =
        priority <= ERROR_LEVEL || text.contains("NVRM: Xid") || text.contains("[Hardware Error]");
    is_error.then(|| (number, format!("{text:.200}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_errors_are_read_as_the_kernel_writes_them() {
        let interrupts =
            " THR:  0  0  Threshold APIC interrupts\n MCE:  2  1  Machine check exceptions\n";
        assert_eq!(sum_after("MCE:", interrupts), Some(3));
        assert_eq!(
            sum_after("TOTAL_ERR_COR", "RxErr 4\nTOTAL_ERR_COR 9"),
            Some(9)
        );
        assert_eq!(
            kernel_error("3,17,99,-;nvme0: I/O timeout\n DEVICE=x"),
            Some((17, "nvme0: I/O timeout".into()))
        );
        assert!(kernel_error("4,18,99,-;NVRM: Xid (PCI:0000:3b:00): 79").is_some());
        assert_eq!(kernel_error("6,19,99,-;eth0: link up"), None);
    }
}
