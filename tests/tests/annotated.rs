//! `patois tag` and `patois corpus convert`.

use std::fmt::Write;

use patois_tests::Sandbox;
use serde_json::json;

/// A made-up language. A noun ends in `a`, or in `u` as an object; `u` also ends a verb, and `mir` is either.
fn treebank(sentences: std::ops::Range<usize>, columns: bool) -> String {
    let stem = |number: usize| -> String {
        let syllables = ["ko", "le", "mi", "ta", "zo", "pri", "ve", "du", "sla", "ne", "go"];
        format!("{}{}{}v", syllables[number % 11], syllables[number / 11 % 11], syllables[number / 121 % 11])
    };
    let mut text = String::new();
    for number in sentences {
        let [subject, verb, object] = [0, 1, 2].map(|place| stem(3 * number + place));
        let mut words = [
            [format!("{subject}a"), format!("{subject}a"), "NOUN".into(), "Ncn".into()],
            [format!("{verb}u"), format!("{verb}ati"), "VERB".into(), "Vm".into()],
            [format!("{object}u"), format!("{object}a"), "NOUN".into(), "Nca".into()],
            [".", ".", "PUNCT", "Z"].map(String::from),
        ];
        match number % 5 {
            0 => words[0] = ["mir", "mir", "NOUN", "Ncn"].map(String::from),
            1 => words[1] = ["mir", "miriti", "VERB", "Vm"].map(String::from),
            _ => {}
        }
        for ([form, lemma, upos, xpos], id) in words.iter().zip(1..) {
            match columns {
                true => writeln!(text, "{form}\t{upos}").unwrap(),
                false => writeln!(text, "{id}\t{form}\t{lemma}\t{upos}\t{xpos}\t_\t_\t_\t_\t_").unwrap(),
            }
        }
        text.push('\n');
    }
    text
}

fn with_tagger() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("train.conllu", treebank(0..200, false));
    sandbox.run("tag train train.conllu --out model").exits(0, &["UPOS, XPOS, lemmas from 800 words"]);
    sandbox
}

/// The given columns of each word, with slashes between them.
fn columns(conllu: &str, wanted: &[usize]) -> String {
    let words = conllu.lines().filter(|line| line.contains('\t')).map(|line| Vec::from_iter(line.split('\t')));
    Vec::from_iter(words.map(|word| Vec::from_iter(wanted.iter().map(|&at| word[at])).join("/"))).join(" ")
}

#[test]
fn unknown_words_are_tagged_by_ending_and_context() {
    let sandbox = with_tagger();
    sandbox.write("gold.conllu", treebank(300..340, false));
    let scores = sandbox.run("tag evaluate model gold.conllu --json").ok().json();
    assert_eq!((&scores["words"], &scores["unknown_words"]), (&json!(160), &json!(104)));
    for column in ["upos", "xpos", "lemma"] {
        assert_eq!((&scores[column]["known"], &scores[column]["unknown"]), (&json!(100.0), &json!(100.0)), "{column}");
        assert!(scores[column]["baseline"].as_f64().unwrap() < 85.0);
    }
    let tagged = sandbox.run_with_input("tag predict model", "Žabova mir kruhovu.\n\nmir brenčavu žabovu .\n").ok();
    assert_eq!(
        columns(&tagged.stdout, &[2, 4]),
        "žabova/Ncn miriti/Vm kruhova/Nca ./Z mir/Ncn brenčavati/Vm žabova/Nca ./Z"
    );
    assert!(tagged.stdout.contains("# sent_id = 3\n") && tagged.stdout.contains("SpaceAfter=No"));
}

#[test]
fn everything_but_the_tags_passes_through() {
    let sandbox = with_tagger();
    let sentence = |[first, second, third]: [&str; 3]| {
        format!(
            "# sent_id = a\n#free\n1-2\tžabovamir\t_\t_\t_\t_\t_\t_\t_\tX=1\n1\tžabova\t{first}\tCase=Nom\t2\tnsubj\t_\t_\n\
             2\tmir\t{second}\t_\t0\troot\t0:root\tA=b c\n2.1\tje\tbiti\tAUX\t_\t_\t_\t_\t2:aux\t_\n\
             3\tkruhovu\t{third}\t_\t2\tobj\t_\t_\n\n"
        )
    };
    let expected = sentence(["žabova\tNOUN\tNcn", "miriti\tVERB\tVm", "kruhova\tNOUN\tNca"]);
    let input = sentence(["_\t_\t_", "wrong\tX\tX", "_\t_\t_"]);
    for input in [input.clone(), format!("\u{feff}{}", input.trim_end().replace('\n', "\r\n"))] {
        assert_eq!(sandbox.run_with_input("tag predict model", input).ok().stdout, expected);
    }
    // A column that was not learned stays as it is.
    sandbox.write("train.tsv", treebank(0..200, true));
    sandbox.run("tag train train.tsv --out coarse").exits(0, &["learned UPOS from"]);
    let tagged = sandbox.run_with_input("tag predict coarse", input).ok().stdout;
    assert_eq!(tagged, sentence(["_\tNOUN\t_", "wrong\tVERB\tX", "_\tNOUN\t_"]));
}

#[test]
fn words_without_tags_are_not_learned_as_untagged() {
    let sandbox = Sandbox::empty();
    let gaps = treebank(100..200, false).replace("\tVERB\tVm", "\t_\t_").replace("\tNca", "\t_");
    sandbox.write("train.conllu", treebank(0..40, false) + &gaps);
    sandbox.run("tag train train.conllu --out model").ok();
    let tagged = sandbox.run_with_input("tag predict model", "žabova brenčavu kruhovu .").ok();
    assert_eq!(columns(&tagged.stdout, &[3, 4]), "NOUN/Ncn VERB/Vm NOUN/Nca PUNCT/Z");
}

#[test]
fn cross_validation_never_scores_what_it_trained_on() {
    let sandbox = Sandbox::empty();
    sandbox.write("train.tsv", treebank(0..100, true));
    let scores = sandbox.run("tag train train.tsv --folds 4 --json").ok().json();
    assert_eq!((&scores["words"], &scores["unknown_words"]), (&json!(400), &json!(260)));
    assert!(scores["upos"]["all"].as_f64().unwrap() > 95.0 && scores["xpos"].is_null() && scores["lemma"].is_null());
    sandbox.run("tag train train.tsv --folds 101").exits(1, &["100 sentences", "101 folds"]);
}

#[test]
fn the_model_is_reproducible_and_checked() {
    let sandbox = with_tagger();
    let model = std::fs::read(sandbox.path("model")).unwrap();
    sandbox.run("tag train train.conllu --out model").ok();
    assert!(std::fs::read(sandbox.path("model")).unwrap() == model);
    sandbox.write("cut", &model[..model.len() - 1]);
    sandbox.run("tag predict cut train.conllu").exits(1, &["cut is damaged"]);
    sandbox.run("tag predict train.conllu model").exits(1, &["not a Patois tagger"]);
    sandbox.run("tag train train.conllu --out train.conllu").exits(1, &["is not a tagger"]);
    assert_eq!(sandbox.read("train.conllu"), treebank(0..200, false));
}

#[test]
fn malformed_conllu_gets_its_line() {
    let sandbox = Sandbox::empty();
    let word = |id: &str| format!("{id}\ta\ta\tX\tX\t_\t_\t_\t_\t_\n");
    for (line, cause) in [
        ("2\tb\tb\n".into(), "this line has 3"),
        (word("2").replace('\t', " "), "tabs"),
        (word("two"), "\"two\" is not an ID"),
        (word("1"), "blank line between sentences"),
        ("# text = b\n".into(), "comment"),
    ] {
        sandbox.write("bad.conllu", format!("# text = a\n{}{line}", word("1")));
        sandbox.run("tag train bad.conllu --out model").exits(1, &["bad.conllu, line 3", cause]);
    }
    sandbox.write("swapped.tsv", "NOUN\tmir\n");
    sandbox.run("tag train swapped.tsv --out model").exits(1, &["put the word first"]);
    sandbox.write("plain.txt", "just words\n");
    sandbox.run("tag train plain.txt --out model").exits(1, &["plain.txt, line 1", "no tabs"]);
    assert!(!sandbox.path("model").exists());
}

fn tmx(prologue: &str, first: &str) -> String {
    format!(
        "{prologue}\n<tmx version=\"1.4\"><header srclang=\"en-GB\"/><body>\n<tu>\n\
         <tuv lang=\"FR\"><note>no</note><seg>Un <hi>café</hi></seg></tuv>\n\
         <tuv xml:lang=\"en-GB\"><seg>{first}</seg></tuv></tu>\n\
         <tu><tuv xml:lang=\"en-gb\"><seg>Alone</seg></tuv></tu></body></tmx>\n"
    )
}

#[test]
fn tmx_is_read_in_its_own_encoding() {
    let sandbox = Sandbox::empty();
    let text = |encoding: &str| {
        let segment = "A <bpt i='1'>&lt;b></bpt>coffee\n  &#38; <![CDATA[<cake>]]>";
        tmx(&format!("<?xml version=\"1.0\" encoding=\"{encoding}\"?>"), segment)
    };
    let wide =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{}", text("UTF-16")).encode_utf16().flat_map(bytes).collect();
    let latin: Vec<u8> = text("ISO-8859-1").chars().map(|character| character as u8).collect();
    for bytes in [text("UTF-8").into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes), latin] {
        sandbox.write("memory", bytes);
        let pairs =
            sandbox.run("corpus convert memory").exits(0, &["left out 1 rows that are blank or lack a translation"]);
        assert_eq!(pairs.stdout, "A coffee & <cake>\tUn café\n");
    }
    assert_eq!(sandbox.run("corpus convert memory --languages fr,en").ok().stdout, "Un café\tA coffee & <cake>\n");
    sandbox.run("corpus convert memory --languages de").exits(1, &["no text in de", "en-gb, fr"]);
    sandbox.write("memory", Vec::from_iter(text("UTF-8").chars().map(|character| character as u8)));
    sandbox.run("corpus convert memory").exits(1, &["memory, line 4", "not UTF-8"]);
}

#[test]
fn entities_are_bounded_and_never_fetched() {
    let sandbox = Sandbox::empty();
    sandbox.write("other.txt", "from another file");
    let convert = |declarations: &str| {
        sandbox.write("a.tmx", tmx(&format!("<!DOCTYPE tmx SYSTEM \"other.txt\" [{declarations}]>"), "&e0;"));
        sandbox.run("corpus convert a.tmx")
    };
    assert_eq!(convert("<!ENTITY e0 'a &e1;'><!ENTITY e1 \"b&#33;\">").ok().stdout, "a b!\tUn café\n");
    assert_eq!(convert("<!ENTITY e0 SYSTEM \"other.txt\">").exits(1, &["line 5", "never fetched"]).stdout, "");
    convert("<!-- <!ENTITY e0 'a'> -->").exits(1, &["line 5", "not declared"]);
    convert("<!ENTITY e0 '&e0;'>").exits(1, &["line 5", "16 deep"]);
    let level = |level: usize| format!("<!ENTITY e{level} '{}'>", format!("&e{};", level + 1).repeat(10));
    convert(&(String::from_iter((0..12).map(level)) + "<!ENTITY e12 ''>")).exits(1, &["line 5", "1 MiB"]);
}

#[test]
fn malformed_xml_gets_its_line() {
    let sandbox = Sandbox::empty();
    let whole = tmx("", "a");
    for (xml, line, cause) in [
        (tmx("", "a</hi>"), 5, "</hi>"),
        (tmx("", "salt & pepper"), 5, "&"),
        (tmx("", "a < b"), 5, "begins no tag"),
        (tmx("", "<hi x=1>a</hi>"), 5, "attribute"),
        (tmx("", &"<hi>".repeat(100_000)), 5, "256 deep"),
        (whole.replace("</body></tmx>\n", ""), 6, "<body> of line 2"),
        (whole.replace("\"FR\"", "\"../fr\""), 4, "cannot be a name"),
        (whole.repeat(2), 8, "second root"),
    ] {
        sandbox.write("bad.tmx", xml);
        sandbox.run("corpus convert bad.tmx --out out").exits(1, &[&format!("bad.tmx, line {line}:"), cause]);
    }
    assert!(!sandbox.path("out").exists());
}

#[test]
fn text_survives_every_format() {
    let sandbox = Sandbox::empty();
    let en = "</seg></s><x a=\"1\"> & &amp; ]]>\n# It's 3.5 km, well-known...\n";
    let mk = "<!-- не е коментар -->\n_\n";
    sandbox.write("a.en", en);
    sandbox.write("a.mk", format!("{mk}\n"));
    sandbox.run("corpus convert a.en a.mk --to tsv,tmx,tei,conllu --out out").ok();
    sandbox.run("corpus convert out/all.en.conllu out/all.mk.conllu --to tei --out words").ok();
    for input in [
        "out/all.tsv --languages en,mk",
        "out/all.tmx",
        "out/all.en-mk.xces",
        "out/all.en.conllu out/all.mk.conllu",
        "words/all.en-mk.xces",
    ] {
        sandbox.run(&format!("corpus convert {input} --out back --overwrite")).ok();
        assert_eq!([sandbox.read("back/all.en"), sandbox.read("back/all.mk")], [en, mk], "{input}");
    }
    assert!(columns(&sandbox.read("out/all.en.conllu"), &[1]).ends_with("# It's 3.5 km , well-known ..."));

    sandbox.run("corpus convert a.en a.mk --out back").ok();
    sandbox.run("corpus convert en=a.mk mk=a.en --out back").exits(1, &["back/all.en exists", "--overwrite"]);
    assert_eq!(sandbox.read("back/all.en"), en);
    for (table, cause) in [("a\tb\n\"a \"\"b\"\"\"\tc\n", "quoted"), ("a\tb\nc\n", "1 columns")] {
        sandbox.write("bad.tsv", table);
        sandbox.run("corpus convert bad.tsv").exits(1, &["bad.tsv, line 2", cause]);
    }
    sandbox.write("a.mk", "one\n");
    sandbox.run("corpus convert a.en a.mk").exits(1, &["a.en has 2 sentences and a.mk has 1"]);
    sandbox.write("a.mk", "one\nbell \u{7}\n");
    sandbox.run("corpus convert a.en a.mk --out a.tmx").exits(1, &["mk, row 2", "U+0007"]);
}

fn tei(language: &str, body: &str) -> String {
    format!(
        "<TEI xmlns=\"http://www.tei-c.org/ns/1.0\"><teiHeader><p>No</p></teiHeader>\
         <text xml:lang=\"{language}\"><body>{body}</body></text></TEI>"
    )
}

#[test]
fn tei_gives_paragraphs_or_annotated_words() {
    let sandbox = Sandbox::empty();
    let prose = "<head>I</head><p>A <hi>wi</hi>de<note>no</note>\n <choice><sic>rivr</sic><corr>river</corr></choice> \
                 me\n<lb break=\"no\"/>anders<lb/>on.</p><lg><l>One</l><l>Two</l></lg>";
    sandbox.write("prose.xml", tei("en", prose));
    assert_eq!(sandbox.run("corpus convert prose.xml").ok().stdout, "I\nA wide river meanders on.\nOne\nTwo\n");

    let reading = |lemma: &str, tags: &str| format!("<fs><f name='lemma'><string>{lemma}</string></f>{tags}</fs>");
    let words = format!(
        "<head>I</head><s xml:id='a'><w lemma='Ана' ana='#Npfsn'>Ана</w><tok><w>пее</w><ana>{}</ana></tok><S/>\
         <tok><w>Се</w><ana><vColl>{}{}</vColl></ana></tok><tok><w>бла</w></tok><tok><c>.</c></tok></s>",
        reading("пее", "<f name='msd'><vColl><fs copyOf='#Vmip3s'/><fs copyOf='#Vmia2s'/></vColl></f>"),
        reading("сум", "<f name='msd' fVal='#Vaip3p'/>"),
        reading("се", "<f name='msd' fVal='#Px'/>"),
    );
    sandbox.write("words.xml", tei("mk", &words));
    let conllu = sandbox.run("corpus convert words.xml --to conllu").exits(0, &["left out 1 passages"]).stdout;
    assert!(conllu.starts_with("# sent_id = a\n# text = Ана пее Се бла .\n"), "{conllu}");
    let expected = "Ана/PROPN/Npfsn пее/VERB/Vmia2s/Vmip3s се/_/Px/Vaip3p _/_/_ ./PUNCT/Z";
    assert_eq!(columns(&conllu, &[2, 3, 4]), expected);
    assert!(conllu.contains("Lemmas=сум/се"));
    let written = sandbox.run_with_input("corpus convert - --to tei", conllu).ok().stdout;
    let back = sandbox.run_with_input("corpus convert - --from xml --to conllu", written).ok().stdout;
    assert_eq!(columns(&back, &[2, 3, 4]), expected);
}

#[test]
fn linked_texts_become_disjoint_parts() {
    let sandbox = Sandbox::empty();
    let text = |language: &str, sentences: &[&str]| {
        let sentence = |(text, id): (&&str, usize)| format!("<s xml:id='{language}{id}'>{text}</s>");
        tei(language, &String::from_iter(sentences.iter().zip(1..).map(sentence)))
    };
    sandbox.write("texts/en.xml", text("en", &["One.", "Yes!", "Extra.", "Two.", "yes"]));
    sandbox.write("texts/hr.xml", text("hr", &["Jedan.", "I pol.", "Tako je!", "Dva.", "da"]));
    let links = [("en1", "hr1 hr2"), ("en2", "hr3"), ("en3", ""), ("en4", "hr4"), ("en5", "hr5")];
    let ces = String::from_iter(links.map(|(en, hr)| format!("\n<link xtargets='{en} ; {hr}'/>")));
    let pointers = links.map(|(en, hr)| format!("<link target='en.xml#{en} {}'/>", hr.replace("hr", "hr.xml#hr")));
    sandbox
        .write("named.xml", format!("<cesAlign><linkGrp fromDoc='en.xml' toDoc='hr.xml'>{ces}</linkGrp></cesAlign>"));
    sandbox.write("unnamed.xml", format!("<linkList><linkGrp>{ces}</linkGrp></linkList>"));
    sandbox.write("texts/tei.xml", format!("<linkGrp>{}</linkGrp>", pointers.concat()));
    for (inputs, out) in
        [("named.xml --documents texts", "a"), ("texts/hr.xml unnamed.xml texts/en.xml", "b"), ("texts/tei.xml", "c")]
    {
        let report = sandbox.run(&format!("corpus convert {inputs} --hold-out valid=1,test=1 --out {out} --json"));
        let report = report.ok().json();
        assert_eq!((&report["untranslated"], &report["repeated"]), (&json!(1), &json!(1)));
        let parts = ["train.en", "train.hr", "valid.hr", "test.en"].map(|file| sandbox.read(&format!("{out}/{file}")));
        assert_eq!(parts, ["One.\n", "Jedan. I pol.\n", "Dva.\n", "yes\n"]);
    }
    let side = "corpus convert texts/tei.xml --hold-out valid=1,test=1 --only train --languages hr --to conllu";
    assert_eq!(columns(&sandbox.run(side).ok().stdout, &[1]), "Jedan . I pol .");
    sandbox.run("corpus convert texts/tei.xml --hold-out test=4 --out d").exits(1, &["4 of 4 rows"]);

    sandbox.run("corpus convert named.xml").exits(1, &["en.xml, hr.xml", "--to links"]);
    let table = sandbox.run("corpus convert named.xml --to links").ok().stdout;
    assert!(table.starts_with("en.xml\ten1\thr.xml\thr1 hr2\n") && table.lines().count() == 5, "{table}");
    sandbox.write("wrong.xml", sandbox.read("named.xml").replace("hr3", "hr9"));
    sandbox.run("corpus convert wrong.xml --documents texts").exits(1, &["wrong.xml, line 3", "\"hr9\"", "hr.xml"]);
    sandbox.write("inner/links.xml", sandbox.read("named.xml").replace("Doc='", "Doc='../texts/"));
    sandbox.run("corpus convert inner/links.xml").exits(1, &["../texts/en.xml", "--documents"]);
}
