//! Where a rank runs, and how fast and hot the processor is there.

use std::path::Path;

use itertools::Itertools;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu};
use nix::unistd::Pid;
use protocol::probe::Core;

use super::sysfs::{folders, name_of, number, read};

const CPUS: &str = "/sys/devices/system/cpu";

/// The drivers that report a processor's temperature.
const PROCESSOR_SENSORS: [&str; 4] = ["coretemp", "k10temp", "zenpower", "cpu_thermal"];

pub fn add_readings(core: &mut Core) {
    let cpu = sched_getcpu().unwrap_or(0);
    let kilohertz: Option<f64> = number(format!("{CPUS}/cpu{cpu}/cpufreq/scaling_cur_freq"));
    core.megahertz = kilohertz.map(|kilohertz| kilohertz / 1e3);
    core.celsius = hottest(Path::new("/sys/class/hwmon"));
    core.numa_node = bound_node();
}

fn hottest(monitors: &Path) -> Option<f64> {
    let is_of_processor = |name: String| PROCESSOR_SENSORS.contains(&name.as_str());
    let monitors =
        folders(monitors).filter(|monitor| read(monitor.join("name")).is_some_and(is_of_processor));
    // The first sensor is that of the whole package.
    let millidegrees = monitors.filter_map(|monitor| number::<f64>(monitor.join("temp1_input")));
    millidegrees.reduce(f64::max).map(|most| most / 1e3)
}

fn bound_node() -> Option<u16> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).ok()?;
    let node = |cpu| {
        folders(format!("{CPUS}/cpu{cpu}"))
            .find_map(|entry| name_of(&entry).strip_prefix("node")?.parse().ok())
    };
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
    cpus.map(node).all_equal_value().ok()?
}
