//! `--shard`: how a rank learns its place, and `cp -r` over several ranks.

use crate::job::{Ended, Site, run, together};
use crate::support::on_both_drivers;
use bytes::Bytes;
use objring::Driver;
use std::fs;
use std::process::Command;

on_both_drivers!(
    #[ignore = "slow"]
    three_ranks_copy_ten_thousand_keys_each_exactly_once,
    uploads_and_server_side_copies_are_split_alike,
    ranks_agree_on_whether_a_name_is_a_file_or_a_folder,
    auto_reads_each_launcher,
    a_wrong_shard_is_refused_by_name,
    every_rank_refuses_a_nic_that_one_would_take,
);

async fn put_keys(site: &Site, keys: &[String]) {
    let mut written = site.client.put_many(keys.iter().map(|key| (("test", key.clone()), Bytes::from(key.clone()))));
    while let Some(result) = written.next().await {
        result.unwrap();
    }
}

fn numbered(count: usize) -> Vec<String> {
    let mut keys: Vec<String> = (0..count).map(|number| format!("data/{}/{number}", number % 7)).collect();
    keys.sort();
    keys
}

/// The keys that a rank has copied, from one end of each of its lines.
fn copied(ended: &Ended, end: &str) -> Vec<String> {
    let key = |line: &serde_json::Value| Some(line[end].as_str()?.trim_start_matches("s3://test/").to_owned());
    let mut keys: Vec<String> = ended.json().iter().filter_map(key).collect();
    keys.sort();
    keys
}

fn with_variables(mut command: Command, variables: &str) -> Command {
    command.envs(variables.split(' ').filter_map(|pair| pair.split_once('=')));
    command
}

async fn three_ranks_copy_ten_thousand_keys_each_exactly_once(driver: Driver) {
    let (site, folder, keys) = (Site::start(driver), tempfile::tempdir().unwrap(), numbered(10_000));
    put_keys(&site, &keys).await;
    let ranks = site.run_ranks(&format!("cp -r s3://test/data {}/data --json", folder.path().display()), 3);
    let shares: Vec<Vec<String>> = ranks.iter().map(|rank| copied(rank.succeeded(), "source")).collect();
    // From `int(hashlib.md5(name).hexdigest(), 16) % 3`, which releases have to agree on.
    assert_eq!(shares.iter().map(Vec::len).collect::<Vec<_>>(), [3298, 3403, 3299]);
    let mut all = shares.concat();
    all.sort();
    assert!(all == keys, "some key was copied twice, or not at all");
    assert!(keys.iter().all(|key| fs::read_to_string(folder.path().join(key)).unwrap() == *key));
}

async fn uploads_and_server_side_copies_are_split_alike(driver: Driver) {
    let (site, folder, keys) = (Site::start(driver), tempfile::tempdir().unwrap(), numbered(100));
    for key in &keys {
        fs::create_dir_all(folder.path().join(key).parent().unwrap()).unwrap();
        fs::write(folder.path().join(key), key).unwrap();
    }
    // The ranks may spell the folder differently.
    let uploads = together([(0, "data"), (1, "./data/"), (2, "data//")].map(|(rank, source)| {
        let mut upload = site.rank(&format!("cp -r {source} s3://test/data --json"), rank, 3);
        upload.current_dir(&folder);
        upload
    }));
    assert_eq!(uploads.iter().map(|rank| rank.succeeded().json().len()).sum::<usize>(), 100);
    assert_eq!(site.keys("").await, keys);
    for (upload, copy) in uploads.iter().zip(site.run_ranks("cp -r s3://test/data/ s3://test/copy --json", 3)) {
        assert_eq!(copied(copy.succeeded(), "source"), copied(upload, "destination"));
    }
    assert_eq!(site.keys("copy/").await.len(), 100);
}

async fn ranks_agree_on_whether_a_name_is_a_file_or_a_folder(driver: Driver) {
    let (site, folder) = (Site::start(driver), tempfile::tempdir().unwrap());
    let keys: Vec<String> = ('a'..='h').flat_map(|name| [format!("{name}"), format!("{name}/below")]).collect();
    put_keys(&site, &keys).await;
    ["a", "b", "c", "d"].iter().for_each(|name| fs::create_dir(folder.path().join(name)).unwrap());
    let download = format!("cp -r s3://test {} --json", folder.path().display());
    let ranks: Vec<Ended> = (0..3).map(|rank| run(&mut site.rank(&download, rank, 3))).collect();
    let mut all: Vec<String> = ranks.iter().flat_map(|rank| copied(rank, "source")).collect();
    all.sort();
    assert_eq!(all, ["a/below", "b/below", "c/below", "d/below", "e", "f", "g", "h"]);
    assert_eq!(ranks.iter().map(|rank| rank.stderr.matches("skipped").count()).sum::<usize>(), 8);
}

async fn auto_reads_each_launcher(driver: Driver) {
    let site = Site::start(driver);
    put_keys(&site, &numbered(30)).await;
    let copy = "cp -r s3://test/data s3://test/copy --json";
    let expected = copied(run(site.command(copy).args(["--shard", " 1 / 3 "])).succeeded(), "source");
    assert!((1..30).contains(&expected.len()));
    for variables in [
        "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3",
        "PMI_RANK=1 PMI_SIZE=3",
        "SLURM_PROCID=1 SLURM_NTASKS=3",
        "SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=3 ENVIRONMENT=BATCH SLURM_STEP_ID=0",
        "RANK=1 WORLD_SIZE=3 OMPI_COMM_WORLD_RANK=",
        "JOB_COMPLETION_INDEX=1 JOB_COMPLETIONS=3\r\n",
        // One launcher within another.
        "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 SLURM_PROCID=0 SLURM_NTASKS=2 RANK=0 WORLD_SIZE=2",
        "TORCHELASTIC_RUN_ID=none RANK=1 WORLD_SIZE=3 SLURM_PROCID=0 SLURM_NTASKS=2 PMI_RANK=0 PMI_SIZE=2",
    ] {
        let ended = run(with_variables(site.command(copy), variables).arg("--shard=Auto"));
        assert_eq!(copied(ended.succeeded(), "source"), expected, "{variables}");
    }
}

async fn a_wrong_shard_is_refused_by_name(driver: Driver) {
    let site = Site::start(driver);
    put_keys(&site, &numbered(3)).await;
    for (shard, variables, complaint) in [
        ("3/3", "", "the shard 3/3 is out of range: the ranks are 0 to 2"),
        ("0/0", "", "0/0 is out of range"),
        ("0/99999999999", "", "out of range"),
        ("-1/3", "", "such as 0/4"),
        ("1", "", "such as 0/4"),
        ("auto", "", "found no launcher"),
        ("auto", "PMI_RANK=one PMI_SIZE=3", "PMI_RANK is 'one'"),
        ("auto", "RANK=4 WORLD_SIZE=4", "RANK and WORLD_SIZE: the shard 4/4 is out of range"),
        ("auto", "JOB_COMPLETION_INDEX=0", "JOB_COMPLETIONS"),
        ("auto", "SLURM_PROCID=0 SLURM_NTASKS=4 ENVIRONMENT=BATCH", "put srun before it"),
        ("0/2", "LOCAL_RANK=2 LOCAL_WORLD_SIZE=2", "LOCAL_RANK is 2"),
        ("0/2", "LOCAL_RANK=18446744073709551614 LOCAL_WORLD_SIZE=18446744073709551615", "out of range"),
    ] {
        for command in ["cp -r s3://test/data s3://test/copy", "bench get s3://test/b/"] {
            run(&mut with_variables(site.command(&format!("{command} --shard={shard}")), variables))
                .failed(2, complaint);
        }
    }
    run(&mut site.command("cp s3://test/data/0/0 s3://test/copy --shard 0/2")).failed(2, "--recursive");
    assert_eq!(site.keys("").await, numbered(3));
}

async fn every_rank_refuses_a_nic_that_one_would_take(driver: Driver) {
    let site = Site::start(driver);
    put_keys(&site, &numbered(3)).await;
    for command in ["cp -r s3://test/data s3://test/copy", "bench get s3://test/b/ --size 1 --iters 1"] {
        let command = site.command(&format!("{command} --shard 0/1 --nic lo,absent1"));
        run(&mut with_variables(command, "LOCAL_RANK=0 LOCAL_WORLD_SIZE=2")).failed(2, "absent1");
    }
    assert_eq!(site.keys("").await, numbered(3));
}
