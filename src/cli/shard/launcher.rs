//! The variables in which launchers tell a process its rank.

use super::rank::{RANKS_MAX, Shard, number};
use crate::failure::{Failure, Outcome};

/// Of several variables for one number, the first that is set counts.
struct Launcher {
    /// Set only by this launcher.
    sign: &'static str,
    rank: &'static str,
    ranks: &'static [&'static str],
    local_rank: &'static [&'static str],
    local_ranks: &'static [&'static str],
}

const SLURM_LOCAL_RANK: &str = "SLURM_LOCALID";

const TORCHRUN: Launcher = Launcher {
    sign: "TORCHELASTIC_RUN_ID",
    rank: "RANK",
    ranks: &["WORLD_SIZE"],
    local_rank: &["LOCAL_RANK"],
    local_ranks: &["LOCAL_WORLD_SIZE"],
};

/// Innermost first, since a rank also inherits the variables of whatever started its launcher.
const LAUNCHERS: [Launcher; 6] = [
    TORCHRUN,
    Launcher {
        sign: "OMPI_COMM_WORLD_RANK",
        rank: "OMPI_COMM_WORLD_RANK",
        ranks: &["OMPI_COMM_WORLD_SIZE"],
        local_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        local_ranks: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
    },
    Launcher {
        sign: "PMI_RANK",
        rank: "PMI_RANK",
        ranks: &["PMI_SIZE"],
        local_rank: &["MPI_LOCALRANKID", SLURM_LOCAL_RANK],
        local_ranks: &["MPI_LOCALNRANKS"],
    },
    Launcher {
        sign: "SLURM_PROCID",
        rank: "SLURM_PROCID",
        ranks: &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"],
        local_rank: &[SLURM_LOCAL_RANK],
        local_ranks: &[],
    },
    // Other launchers borrow torchrun's names.
    Launcher { sign: "RANK", ..TORCHRUN },
    // Kubernetes sets only the index. The Job has to pass its `completions` on.
    Launcher {
        sign: "JOB_COMPLETION_INDEX",
        rank: "JOB_COMPLETION_INDEX",
        ranks: &["JOB_COMPLETIONS", "WORLD_SIZE"],
        local_rank: &[],
        local_ranks: &[],
    },
];

pub fn shard() -> Outcome<Shard> {
    let Some(launcher) = LAUNCHERS.iter().find(|launcher| variable(launcher.sign).is_some()) else {
        let signs: Vec<&str> = LAUNCHERS[1..].iter().map(|launcher| launcher.sign).collect();
        return Err(Failure::usage(format!(
            "--shard auto found no launcher: none of {} is set. Start it with mpirun, srun, torchrun or an Indexed \
             Job, or give --shard I/N",
            signs.join(", ")
        )));
    };
    let required = |names: &[&'static str]| {
        first_number(names)?.ok_or_else(|| {
            Failure::usage(format!("--shard auto found {}, but {} is not set", launcher.sign, names.join(" or ")))
        })
    };
    let ((rank_name, rank), (ranks_name, ranks)) = (required(&[launcher.rank])?, required(launcher.ranks)?);
    if rank_name == "SLURM_PROCID" && ranks > 1 && in_batch_script() {
        return Err(Failure::usage(
            "--shard auto is in a batch script, which would be the only rank: put srun before it",
        ));
    }
    let shard =
        Shard::new(rank, ranks).map_err(|why| Failure::usage(format!("{rank_name} and {ranks_name}: {why}")))?;
    launcher.place(shard)
}

/// A shard that was stated still takes its place on the node from a launcher, or from `LOCAL_RANK`.
pub fn with_local_rank(shard: Shard) -> Outcome<Shard> {
    let mut present = LAUNCHERS.iter().filter(|launcher| variable(launcher.sign).is_some());
    let is_script = |launcher: &Launcher| launcher.sign == "SLURM_PROCID" && in_batch_script();
    let launcher = present.find(|launcher| !launcher.local_rank.is_empty() && !is_script(launcher));
    launcher.unwrap_or(&TORCHRUN).place(shard)
}

impl Launcher {
    fn place(&self, shard: Shard) -> Outcome<Shard> {
        let Some((name, local_rank)) = first_number(self.local_rank)? else { return Ok(shard) };
        let local_ranks = match first_number(self.local_ranks)? {
            None if name == SLURM_LOCAL_RANK => slurm_tasks_on_node(),
            stated => stated.map(|(_, count)| count),
        };
        let count = local_ranks.unwrap_or(RANKS_MAX).min(RANKS_MAX);
        if local_rank >= count {
            return Err(Failure::usage(format!(
                "{name} is {local_rank}, which is out of range for {count} local ranks"
            )));
        }
        Ok(Shard { local_rank: Some(local_rank as usize), local_ranks: local_ranks.map(|n| n as usize), ..shard })
    }
}

/// sbatch gives the script itself rank 0 of all the tasks, though it starts no other.
fn in_batch_script() -> bool {
    variable("ENVIRONMENT").is_some_and(|value| value == "BATCH") && variable("SLURM_STEP_ID").is_none()
}

/// Finds this node in a list such as `4(x2),3`.
fn slurm_tasks_on_node() -> Option<u64> {
    let mut nodes_before = number(&variable("SLURM_NODEID")?)?;
    for group in variable("SLURM_STEP_TASKS_PER_NODE")?.split(',') {
        let (tasks, nodes) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        match nodes_before.checked_sub(number(nodes)?) {
            Some(rest) => nodes_before = rest,
            None => return number(tasks),
        }
    }
    None
}

fn first_number(names: &[&'static str]) -> Outcome<Option<(&'static str, u64)>> {
    let Some((name, value)) = names.iter().find_map(|&name| Some((name, variable(name)?))) else { return Ok(None) };
    let parsed = number(&value).ok_or_else(|| Failure::usage(format!("{name} is '{value}', which is not a number")))?;
    Ok(Some((name, parsed)))
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}
