//! `objring report`, on lines whose sums are known and on the saved lines of earlier releases.

use crate::job::{Ended, run, run_with_input};
use crate::program::{BINARY, isolated};
use quick_xml::events::Event;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/samples");

fn report(arguments: &[&str], input: &str) -> Ended {
    run_with_input(isolated(BINARY).arg("report").args(arguments).current_dir(SAMPLES), input)
}

/// One rank of two, which has moved 1,000 objects.
fn line(run: &str, rank: u64, size: u64, seconds: f64) -> Value {
    json!({
        "format": 1, "run": run, "rank": rank, "ranks": 2, "host": format!("node{rank}"), "operation": "get",
        "driver": "uring", "transport": (["tcp", "rdma-dc"][rank as usize]), "size": size, "requests": 1000,
        "bytes": 1000 * size, "rdma_bytes": rank * 500 * size, "seconds": seconds, "cpu_seconds": 0.5,
        "p50_seconds": seconds / 1000.0, "p99_seconds": seconds / 100.0, "wrong_bytes": 0, "errors": 0,
    })
}

fn job(run: &str, slowdown: f64) -> Vec<Value> {
    let lines = [(1, 4_000_000, 4.0), (0, 1_000_000, 1.5), (1, 1_000_000, 1.0), (0, 4_000_000, 1.0)];
    lines.map(|(rank, size, seconds)| line(run, rank, size, seconds * slowdown)).into()
}

fn text(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn changed(mut lines: Vec<Value>, field: &str, value: Value) -> Vec<Value> {
    lines[0][field] = value;
    lines
}

/// Every text of a well-formed SVG, and the points of each solid curve.
fn drawing(lines: &[Value]) -> (Vec<String>, Vec<Vec<(i32, i32)>>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    report(&["-", "--svg", file.path().to_str().unwrap()], &text(lines)).succeeded();
    let svg = fs::read_to_string(file).unwrap();
    assert!(!svg.contains(|c: char| c.is_control() && c != '\n') && !svg.contains("NaN"));
    let (mut reader, mut texts, mut curves) = (quick_xml::Reader::from_str(&svg), Vec::new(), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) if tag.name().as_ref() == "text" => {
                let raw = &svg[{
                    let span = reader.read_to_end(tag.name()).unwrap();
                    span.start as usize..span.end as usize
                }];
                assert!(!raw.contains('<'), "{raw}");
                texts.push(quick_xml::escape::unescape(raw.trim()).unwrap().into_owned());
            }
            Event::Empty(tag) if tag.contains("stroke-width=\"2\"") => {
                let points = tag.split("points=\"").nth(1).unwrap().trim_end_matches(['"', ' ']).split(' ');
                let pair = |point: &str| point.split_once(',').map(|(x, y)| (x.parse().unwrap(), y.parse().unwrap()));
                curves.push(points.filter_map(pair).collect());
            }
            Event::Eof => return (texts, curves),
            _ => {}
        }
    }
}

#[test]
fn it_merges_the_ranks_and_names_the_slowest() {
    let ended = report(&["-"], &text(&job("a", 1.0)));
    ended.succeeded().printed("# rank 1 on node1: driver uring, transport rdma-dc");
    for (title, cells) in [
        ("requests", ["2000", "2000"]),
        ("objects/s", ["1333.3", "500.0"]),
        ("GB/s", ["1.333", "2.000"]),
        ("CPU s/GB", ["0.500", "0.125"]),
        ("p50", ["1.5ms", "4.0ms"]),
        ("p99", ["15.0ms", "40.0ms"]),
        ("RDMA %", ["25.0", "25.0"]),
        ("wrong", ["0", "0"]),
        ("slowest", ["0", "1"]),
    ] {
        assert_eq!(ended.column(title), cells, "{}", ended.stdout);
    }
    ended.printed("# slowest: rank 1 on node1, at 80% of the mean rank's speed");
    let rows = report(&["-", "--json"], &text(&job("a", 1.0))).succeeded().json();
    assert_eq!([&rows[1]["format"], &rows[1]["bytes"], &rows[1]["slowest_rank"]], [1, 8_000_000_000_u64, 1]);
}

#[test]
fn it_compares_runs() {
    let ended = report(&["-"], &text(&[job("a", 1.0), job("b", 4.0)].concat()));
    ended.succeeded().printed("# run 2: get, uring, rdma-dc+tcp, 2 ranks (b)");
    let last: Vec<&str> = ended.stdout.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(last, ["3.81", "MiB", "2.000", "0.500", "(0.25x)"]);
}

#[test]
fn files_folders_and_launchers_output_read_alike() {
    let (folder, lines) = (tempfile::tempdir().unwrap(), job("a", 1.0));
    let expected = report(&["-"], &text(&lines)).stdout;
    let write = |name: &str, text: String| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let files = [write("0.json", text(&lines[..1])), write("1.JSONL", text(&lines[1..]))];
    let tagged = lines.iter().map(|line| format!("[1,0]<stdout>:{line}\r\n\r\n")).collect::<String>();
    let tagged = write("log.txt", format!("\u{feff}{tagged}"));
    write("notes.txt", "not results".to_owned());
    let whole = format!("{}/", folder.path().display());
    for arguments in [&[&*files[1], &files[0]][..], &[&whole], &[&tagged], &[&tagged, &whole]] {
        assert_eq!(report(arguments, "").succeeded().stdout, expected, "{arguments:?}");
    }
}

#[test]
fn a_missing_rank_or_a_wrong_byte_fails_the_verdict() {
    let lacking = report(&["-"], &text(&job("a", 1.0)[1..]));
    assert_eq!(lacking.failed(1, "at 3.81 MiB, there are no results of rank 1").column("requests"), ["2000", "1000"]);
    let wrong = report(&["-"], &text(&changed(job("a", 1.0), "wrong_bytes", json!(3))));
    assert_eq!(wrong.failed(1, "rank 1 on node1 had 0 errors and 3 wrong bytes").column("wrong"), ["0", "3"]);
    report(&["-"], &text(&changed(job("a", 1.0), "errors", json!(2)))).failed(1, "had 2 errors");
    let unchecked = report(&["-"], &text(&changed(job("a", 1.0), "wrong_bytes", Value::Null)));
    assert_eq!(unchecked.succeeded().column("wrong"), ["0", "-"]);
}

#[test]
fn bad_input_is_named() {
    let with = |field: &str, value: Value| text(&changed(job("a", 1.0), field, value));
    for (input, complaint) in [
        (" \n".to_owned(), "standard input holds no results"),
        ("\n    size  requests\n".to_owned(), "standard input, line 2: it is not JSON"),
        (text(&job("a", 1.0))[..40].to_owned(), "line 1: it is not JSON"),
        (r#"{"key":"a","size":1}"#.to_owned(), "it has no `requests`"),
        ("[1]".to_owned(), "it has no `size`"),
        (report(&["-", "--json"], &text(&job("a", 1.0))).stdout, "it is merged already"),
        (with("format", json!(2)), "it has format 2"),
        (with("seconds", json!(-1)), "out of range"),
        (with("p99_seconds", json!(1e300)), "out of range"),
        (with("bytes", json!("many")), "line 1: invalid type"),
        (with("rank", json!(2)), "2/2 is out of range"),
        (with("ranks", json!(3)), "line 2: it has 2 ranks"),
        (with("rank", json!(0)), "line 4: its run has other results for rank 0"),
    ] {
        assert_eq!(report(&["-"], &input).failed(1, complaint).stdout, "");
    }
    report(&["absent.json"], "").failed(1, "cannot read absent.json");
    report(&["one-rank.json", "--svg", "absent/plot.svg"], "").failed(1, "cannot write absent/plot.svg");
    report(&[], "").failed(2, "<FILE>");
    report(&["-"], &with("a_field_of_a_later_release", json!([1]))).succeeded();
}

#[test]
fn the_plot_has_its_axes_units_legend_and_curves() {
    let name = "a <b> & \"c\"\u{1}";
    let (texts, curves) = drawing(&[job("a", 1.0), changed(job("b", 4.0), "label", json!(name))].concat());
    for expected in ["GB/s", "2.0", "Object size (log scale)", "3.81 MiB", "10 ms", "a <b> & \"c\"\\u{1}"] {
        assert!(texts.iter().any(|text| text == expected), "no '{expected}' in {texts:?}");
    }
    // After the legend's two strokes come the rates 1.33 to 2 and 0.33 to 0.5, on an axis that points down.
    let (fast, slow) = (&curves[2], &curves[3]);
    assert!(fast[0].0 < fast[1].0 && fast[1].1 < fast[0].1 && fast[0].1 < slow[1].1, "{curves:?}");
    assert!(((fast[0].1 - fast[1].1) - 4 * (slow[0].1 - slow[1].1)).abs() <= 5, "{curves:?}");

    for (size, seconds) in [(0, 0.0), (1, 1e-300), (1 << 40, 1e9)] {
        assert!(drawing(&[line("a", 0, size, seconds), line("a", 1, size, seconds)]).0.contains(&"GB/s".to_owned()));
    }
}

/// A sample is never edited or removed.
#[test]
fn the_lines_of_every_release_still_open() {
    for (sample, runs, sizes, requests) in [("one-rank.json", 2, 4, 80), ("two-ranks.json", 1, 3, 120)] {
        let rows = report(&[sample, "--json"], "").succeeded().json();
        assert_eq!(rows.chunk_by(|row, next| row["name"] == next["name"]).count(), runs, "{sample}");
        assert_eq!((rows.len(), rows.iter().map(|row| row["requests"].as_u64().unwrap()).sum()), (sizes, requests));
        assert!(rows.iter().all(|row| row["wrong_bytes"] == 0 && row["p99_seconds"].as_f64() > Some(0.0)), "{sample}");
    }
    report(&["."], "").succeeded().printed("# run 3: ");
}

#[test]
fn no_field_that_was_ever_written_is_dropped() {
    let today =
        run(isolated(BINARY).args("bench get --size 1 --iters 1 --json".split(' '))).succeeded().json().remove(0);
    for sample in fs::read_dir(Path::new(SAMPLES)).unwrap() {
        let text = fs::read_to_string(sample.unwrap().path()).unwrap();
        let then: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
        for (field, value) in then.as_object().unwrap() {
            let now = today.get(field).unwrap_or_else(|| panic!("`{field}` is gone"));
            let same_type = std::mem::discriminant(now) == std::mem::discriminant(value);
            assert!(same_type || now.is_null() || value.is_null(), "`{field}` was {value}, and is {now}");
        }
    }
}
