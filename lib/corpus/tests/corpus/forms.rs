//! The same text as tables, in other encodings and in folders.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use patois_corpus::{MAX_LINE_BYTES, Source, check_aligned, inspect, inspect_once, open_packed, read_lines};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::reading::archives;
use crate::{assert_refused, file};

const PIECES: [&str; 16] =
    ["ka", "ło", "é", "да", "漢字", "👩‍🔬", " ", ",", ";", "\"", "\"\"", "\\", "#", "'", "\u{fffd}", "\u{2028}x"];

fn lines(source: impl Into<Source>) -> Result<Vec<String>> {
    read_lines(source)?.collect()
}

/// Writes the file that `spec` names before its `#`, and reads `spec`.
fn read(spec: &str, content: impl AsRef<[u8]>) -> Result<Vec<String>> {
    let folder = tempdir()?;
    file(&folder, spec.split('#').next().unwrap(), content);
    lines(folder.path().join(spec))
}

fn tree(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::Builder::new().prefix("text [1] #").tempdir().unwrap();
    for (name, content) in files {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        file(&folder, name, content);
    }
    folder
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(to_bytes).collect()
}

fn cell(random: &mut ChaCha8Rng) -> String {
    String::from_iter((0..random.random_range(0..8)).map(|_| *PIECES.choose(random).unwrap())).trim().into()
}

/// A file's extension, what follows its name, and its text, whose other columns are as awkward as the format allows.
fn written(cells: &[String], random: &mut ChaCha8Rng) -> (&'static str, &'static str, String) {
    let quoted = |text: &str| format!("\"{}\"", text.replace('"', "\"\""));
    let field = |text: &str| if text.contains([',', ';', '"']) { quoted(text) } else { text.into() };
    let (form, end) = (random.random_range(0..7), *["\n", "\r\n"].choose(random).unwrap());
    let (extension, suffix, header) = [
        ("txt", "", ""),
        ("csv", "#text", "id,note,Text\n"),
        ("CSV", "#2#separator=semicolon#skip=1", "A title\n"),
        ("tsv", "#text#quotes=no", "text\tid\n"),
        ("txt", "#2#quotes=yes", ""),
        ("jsonl", "#translation.en", ""),
        ("json", "#2", "\n"),
    ][form];
    let rows = cells.iter().map(|text| match form {
        0 => text.clone(),
        1 => format!("7,{},{}", quoted(&format!("{}\n\n{}", cell(random), cell(random))), field(text)),
        2 => format!("7;{}", field(text)),
        3 => format!("{text}\t7{}", cell(random)),
        4 => format!("\"a\tb\"\t{}", quoted(text)),
        5 => json!({ "translation": { "de": cell(random) + "\n", "en": text } }).to_string(),
        _ => json!([7, text]).to_string(),
    });
    (extension, suffix, header.to_owned() + &String::from_iter(rows.map(|row| row + end)))
}

#[test]
fn any_form_gives_the_lines_and_the_digest_of_the_plain_file() {
    for seed in 0..150 {
        let (random, folder) = (&mut ChaCha8Rng::seed_from_u64(seed), tempdir().unwrap());
        // Some are longer than a block.
        let length = if seed % 15 == 0 { 20_000 } else { random.random_range(0..20) };
        let cells = Vec::from_iter((0..length).map(|_| cell(random)).chain(["last".into()]));
        let (extension, suffix, text) = written(&cells, random);
        let (packing, bytes) = match random.random_range(0..6) {
            0 => ("", utf16(&text, u16::to_le_bytes)),
            1 => (".zst", zstd::encode_all(&utf16(&text, u16::to_be_bytes)[..], 1).unwrap()),
            2 => ("", format!("\u{feff}{text}").into_bytes()),
            kind => ([".gz", ".zst", ".xz"][kind - 3], archives(&text)[kind - 3].clone()),
        };
        let name = format!("a.{extension}{packing}");
        file(&folder, &name, bytes);
        let (path, plain) = (folder.path().join(name + suffix), file(&folder, "plain", cells.join("\n")));
        assert!(lines(&path).unwrap() == cells, "seed {seed}");
        assert_eq!(inspect(&path).unwrap(), inspect(&plain).unwrap(), "seed {seed}");

        let mut packed = Vec::new();
        open_packed(&path).unwrap().read_to_end(&mut packed).unwrap();
        assert!(lines(file(&folder, "packed", packed)).unwrap() == cells, "seed {seed}");
    }
}

#[test]
fn damage_is_refused_by_file_and_line_or_read_without_invented_characters() {
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..1500 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let cells = Vec::from_iter((0..4).map(|_| cell(random)));
        let (extension, suffix, text) = written(&cells, random);
        let mut bytes = text.replace('\u{fffd}', "?").into_bytes();
        let at = random.random_range(0..bytes.len());
        match random.random_range(0..3) {
            0 => bytes.truncate(at),
            1 => bytes[at] = random.random(),
            _ => bytes.insert(at, *b"\",;\t\n\r{".choose(random).unwrap()),
        }
        match read(&format!("a.{extension}{suffix}"), &bytes) {
            Ok(lines) => {
                assert!(str::from_utf8(&bytes).is_ok() && !lines.concat().contains(['\u{fffd}', '\n']), "seed {seed}");
                accepted += 1;
            }
            error => {
                assert_refused(error, &[&format!("a.{extension}, line ")]);
                refused += 1;
            }
        }
    }
    assert!(refused > 300 && accepted > 100, "{refused} refused, {accepted} accepted");
}

#[test]
fn tables_as_people_save_them() {
    for (spec, content, expected) in [
        ("a.csv#en", "ID, En ,\r1, one ,\r,,\r  \r2,two,\r", &["one", "two"][..]),
        ("a.csv#en", "EN,en\na,b\n", &["b"]),
        ("a.csv#en", "en\none\n\ntwo\n", &["one", "", "two"]),
        ("a.csv#column=0", "1,0\na,5\" nail\n", &["5\" nail"]),
        ("a.csv#en#breaks=space", "en,de\n\"one\r\n two\",x\n", &["one two"]),
        ("a.tsv#2", "\"a\"\t\"No,\" he said.\n\"b\t\"c\" or \"d\"\n", &["\"No,\" he said.", "\"c\" or \"d\""]),
        ("a.tsv#format=text", "a\tb\n", &["a\tb"]),
        ("a#en#format=csv", "de,en\na,b\n", &["b"]),
        ("a.jsonl#a.b", "{\"a.b\": \"e\\u0301\\n\"}\n\n{\"a\": {\"b\": null}}\n", &["é", ""]),
        ("a.jsonl#text#breaks=split", r#"{"text": "one\n\ntwo"}"#, &["one", "two"]),
    ] {
        assert_eq!(read(spec, content).unwrap(), expected, "{spec}: {content:?}");
    }
    let folder = tree(&[("a.tsv", "a\tb\n")]);
    assert_eq!(lines(Source::from(folder.path().join("a.tsv")).whole_lines()).unwrap(), ["a\tb"]);
}

#[test]
fn what_a_table_leaves_open_is_named() {
    for (spec, content, parts) in [
        ("a.tsv", "en\tde\n", &["no column is named", "\"en\", \"de\""][..]),
        ("a.jsonl", r#"{"id": 1, "translation": {"en": "a"}}"#, &["no key is named", "`#translation.en`"]),
        ("a.csv#fr", "en,de\n", &["no column `fr`", "\"en\", \"de\""]),
        ("a.csv#3", "en,de\n", &["no column 3"]),
        ("a.csv#en", "en,en\n", &["several columns"]),
        ("a.csv#en", "Export\n\nen,de\n", &["line 1", "#skip=N"]),
        ("a.csv#1", "en;de\n", &["#separator=semicolon"]),
        ("a.csv#en", "sep=;\nen;de\n", &["Excel", "#skip=1"]),
        ("a.csv#en", "en,de\na,\"b\nc\"\nd,e,f\n", &["line 4", "fields is 3, but 2"]),
        ("a.csv#en", "en,de\n\"a\nb\",c\n", &["line 2", "line break", "#breaks=space"]),
        ("a.csv#en", "en,de\na,\"b\nc,d\n", &["line 2", "never closed"]),
        ("a.csv#en", "en,de\na,\"b\nc,\"d\"\n", &["line 2", "field 2 goes on after its closing quote"]),
        ("a.csv#en", "de,en\na, \"b\"\n", &["line 2", "space before its opening quote"]),
        ("a.tsv#1", "a\tb\n\"c \"\"d\"\"\"\te\n", &["line 2", "#quotes=no", "#quotes=yes"]),
        ("a.json#en", "[\n{\"en\": \"a\"}\n]", &["line 1", "invalid JSON", "jq"]),
        ("a.json#en", r#"[{"en": "a"}]"#, &["array of objects"]),
        ("a.jsonl#en", "{\"en\": \"a\"}\n{\"de\": \"b\"}", &["line 2", "no key `en`"]),
        ("a.jsonl#t", r#"{"t": {"en": "a"}}"#, &["`#t.en`"]),
        ("a.jsonl#en", r#"{"en": 1}"#, &["not a string"]),
        ("a.jsonl#en", r#"{"en": "\ud800"}"#, &["invalid JSON"]),
        ("a.csv#en", "en\na\0\n", &["line 2", "NUL"]),
        ("a.csv#0", "a", &["counted from 1"]),
        ("a.csv#en#de", "a", &["two columns"]),
        ("a.csv#en#sep=;", "a", &["no option", "separator"]),
        ("a.txt#skip=1", "a", &["plain text"]),
    ] {
        assert_refused(read(spec, content), &[parts, &[spec.split('#').next().unwrap()]].concat());
    }
    let endless = format!("en\n\"{}", format!("{}\n", "x".repeat(1 << 20)).repeat(17));
    assert_refused(read("a.csv#en", endless), &["line 2", "16 MiB"]);
    assert_refused(read("a.jsonl#en", vec![b'['; MAX_LINE_BYTES + 1]), &["line 1", "16 MiB"]);
}

#[test]
fn encodings_are_named_or_marked_and_never_patched() {
    assert_eq!(read("a#encoding=cp1250", b"\xb3o\x9a\r\n").unwrap(), ["łoš"]);
    assert_eq!(read("a.csv#é#encoding=latin-1", b"a,\xe9\nb,\xe0").unwrap(), ["à"]);
    assert_eq!(read("a#encoding=utf_16_le", b"a\0\n\0").unwrap(), ["a"]);
    assert_eq!(read("a#encoding=koi8-r", "\u{feff}да").unwrap(), ["да"]);
    let japanese = b"a\x93\xfa\x96\x7b\n".repeat(50_000);
    assert!(read("a#encoding=shift_jis", &japanese).unwrap() == ["a日本"].repeat(50_000));
    assert_refused(read("a#encoding=shift_jis", [&japanese, &b"\x93\n"[..]].concat()), &["line 50001", "Shift_JIS"]);
    assert_refused(read("a", b"\xff\xfea\0\n\0\x00\xd8b\0"), &["a, line 2", "invalid UTF-16LE"]);
    assert_refused(read("a", b"\xff\xfea\0b"), &["a, line 1", "invalid UTF-16LE"]);
    assert_refused(read("a#encoding=klingon", "a"), &["`klingon` is no known encoding"]);

    let folder = tree(&[("a", "é")]);
    let legacy = |name| lines(Source::from(folder.path().join(name)).with_encoding(Some("latin1".into()))).unwrap();
    assert_eq!([legacy("a"), legacy("a#encoding=utf-8")], [["Ã©"], ["é"]]);
}

#[test]
fn folders_and_patterns_are_their_files_in_order() {
    let folder = tree(&[
        ("en/b.txt", "\nthree"),
        ("en/a.txt", "one\ntwo\n\n"),
        ("en/.hidden.txt", "no"),
        ("en/c/empty.txt", ""),
        ("en/c/d.txt", "four\n"),
        ("all [2]#x.txt", "one\ntwo\n\nthree\nfour"),
        ("shards/part105.txt", "105"),
        ("shards/part10.txt", "10"),
        ("shards/part19.txt", "19"),
        ("shards/part003.txt", "3"),
        ("shards/part2.txt", "2"),
        ("shards/part0.txt", "0"),
        ("mixed/a.en", "a"),
        ("mixed/a.de", "b"),
        ("tables/1.csv", "en,de\na,b\n"),
        ("tables/2.csv", "de,en\nd,c\n"),
    ]);
    let at = |name: &str| folder.path().join(name);
    fs::rename(at("en/b.txt"), at("en").join(OsStr::from_bytes(b"b\xe9.txt"))).unwrap();
    for link in ["broken", "en/.#a.txt"] {
        std::os::unix::fs::symlink("nowhere", at(link)).unwrap();
    }
    for name in ["en", "en/", "en/*", "en/**/*.txt", "e[mn]", "all [2]#x.txt"] {
        assert_eq!(lines(at(name)).unwrap(), ["one", "two", "", "three", "four"], "{name}");
        assert_eq!(inspect(&at(name)).unwrap().digest, inspect(&at("all*")).unwrap().digest);
    }
    for name in ["tables#en", "tables/#en", "tables/?.csv#en"] {
        assert_eq!(lines(at(name)).unwrap(), ["a", "c"], "{name}");
    }
    assert_eq!(lines(at("shards")).unwrap(), ["0", "2", "3", "10", "19", "105"]);
    assert_eq!(lines(at("shards/part1*")).unwrap(), ["10", "19", "105"]);
    assert_refused(lines(at("mixed")), &["several kinds", "mixed/*.en"]);
    assert_refused(lines(at("en/*.tsv#en")), &["no file matches"]);
    assert_refused(lines(at("absent.tsv#en")), &["absent.tsv: ", "check the path"]);
}

#[test]
fn two_folders_must_pair_up() {
    let check = |files: &[(&str, &str)], first: &str, second: &str| {
        let folder = tree(files);
        let [first, second]: [PathBuf; 2] = [first, second].map(|name| folder.path().join(name));
        check_aligned(&[(&first, &inspect(&first)?), (&second, &inspect(&second)?)])
    };
    let files = [("a.en", "1\n2\n"), ("a.b.en", "3\n"), ("a.ar", "1\n2\n\n"), ("a.b.ar", "3")];
    check(&files, "*.en", "*.ar").unwrap();
    let sides = |name, first, second| [("en/a", "1\n2"), ("en/b", "3"), ("de/a", first), (name, second)];
    assert_refused(check(&sides("de/b", "1", "2\n3"), "en", "de"), &["en/a has 2 lines", "de/a has 1"]);
    assert_refused(check(&sides("de/c", "1\n2", "3"), "en", "de"), &["do not pair up", "en/b", "de/c"]);
    assert_refused(check(&sides("all", "", "1\n2\n3"), "en", "all"), &["has 2 files", "all has 1"]);
    let table = [("p.csv", "en,de\na,b\nc,\n")];
    assert_refused(check(&table, "p.csv#en", "p.csv#de"), &["ends in a row that has only one"]);
    assert_refused(check(&table, "p.csv#en#breaks=split", "p.csv#de"), &["could shift"]);
}

#[test]
fn each_column_and_each_change_to_a_folder_has_its_own_record() {
    let folder = tree(&[("text/1.tsv", &"left\tright\n".repeat(100_000))]);
    let cache = folder.path().join("cache");
    let agree = |path: &Path| assert_eq!(inspect_once(path, &cache).unwrap(), inspect(path).unwrap());
    for more in ["", "a\tb\n"] {
        file(&folder, &format!("text/{}.tsv", more.len()), more);
        ["text#1", "text#2", "text#1"].iter().for_each(|name| agree(&folder.path().join(name)));
    }
    assert_eq!(fs::read_dir(&cache).unwrap().count(), 2);
}
