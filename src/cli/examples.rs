//! The examples that end each help text.

use clap::Command;

/// For each command, what an example does and its arguments.
const EXAMPLES: &[(&str, &[(&str, &str)])] = &[
    (
        "cp",
        &[
            ("Upload a file into a folder", "cp model.bin s3://bucket/models/"),
            ("Download a folder", "cp -r s3://bucket/checkpoint/ ./checkpoint/"),
            ("Write an object to standard output", "cp s3://bucket/log -"),
        ],
    ),
    (
        "sync",
        &[
            ("Mirror a folder into a bucket", "sync ./site s3://bucket/site --delete"),
            ("See what a download would do", "sync s3://bucket/data ./data --exclude=tmp/ --dryrun"),
            ("Copy from another store", "sync s3://old s3://new --source-endpoint-url http://127.0.0.1:9000"),
        ],
    ),
    (
        "mv",
        &[("Rename an object", "mv s3://bucket/a s3://bucket/b"), ("Archive a folder", "mv -r logs s3://bucket/logs")],
    ),
    ("cat", &[("Show the last kibibyte", "cat s3://bucket/log --range -1024")]),
    ("du", &[("Measure a folder", "du s3://bucket/logs/")]),
    (
        "tags",
        &[("Show the tags", "tags s3://bucket/key"), ("Replace them", "tags s3://bucket/key --set team=ml,tier=hot")],
    ),
    ("rb", &[("Empty a bucket and remove it", "rb s3://bucket --force")]),
    ("uploads", &[("Abort those over a day old", "uploads abort s3://bucket --older-than 1d")]),
    (
        "ls",
        &[
            ("List one level", "ls s3://bucket/logs/"),
            ("List the buckets", "ls"),
            ("List every key, as JSON", "ls -r s3://bucket --json"),
        ],
    ),
    ("stat", &[("Describe an object", "stat s3://bucket/model.bin")]),
    ("rm", &[("Delete an object", "rm s3://bucket/old.bin"), ("Delete a folder", "rm -r s3://bucket/tmp/")]),
    ("mb", &[("Make a bucket on a local server", "mb s3://bucket --endpoint-url http://127.0.0.1:9000")]),
    ("presign", &[("Share an object for ten minutes", "presign s3://bucket/report.pdf --expires-in 10m")]),
    (
        "doctor",
        &[
            ("Check this host, and contact nothing", "doctor"),
            ("Fail unless an object can be read by RDMA", "doctor s3://bucket/key --require rdma"),
        ],
    ),
    (
        "serve",
        &[
            ("Let anyone in, on port 9000", "serve --no-sign-request"),
            ("Be as slow as S3", "serve --first-byte 30ms --connection-rate 90M"),
        ],
    ),
    (
        "bench",
        &[
            ("Measure against the built-in server", "bench get"),
            ("Sweep the sizes against a bucket", "bench get s3://bucket/bench/ -b 1M -e 512M --json"),
        ],
    ),
    ("report", &[("Compare two runs, and draw them", "report before.json after.json --svg plot.svg")]),
    ("completions", &[("Print the script that bash is to source", "completions bash")]),
];

/// The program's own help gets the first example of a few commands.
pub fn add_to(program: Command) -> Command {
    let chosen = EXAMPLES.iter().filter(|(name, _)| matches!(*name, "cp" | "sync" | "ls" | "doctor" | "bench"));
    let program = program.after_help(text(chosen.map(|(_, examples)| &examples[0])));
    EXAMPLES.iter().fold(program, |program, (name, examples)| {
        program.mut_subcommand(name, |command| command.after_help(text(examples.iter())))
    })
}

fn text<'a>(examples: impl Iterator<Item = &'a (&'a str, &'a str)>) -> String {
    let lines = examples.map(|(purpose, arguments)| format!("\n  # {purpose}\n  objring {arguments}"));
    std::iter::once("Examples:".to_owned()).chain(lines).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_shows_examples_that_parse() {
        for command in crate::program().get_subcommands() {
            let help = command.clone().render_long_help().to_string();
            let examples: Vec<&str> = help.lines().filter(|line| line.starts_with("  objring ")).collect();
            assert!(!examples.is_empty(), "{help}");
            for example in examples {
                let parsed = crate::program().try_get_matches_from(example.split_whitespace()).expect(example);
                assert_eq!(parsed.subcommand_name(), Some(command.get_name()));
            }
        }
    }
}
