//! Files that link the sentences of two texts: cesAlign, and TEI's `<linkGrp>`.

use std::fmt::Write;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail, ensure};

use crate::corpus::{Cell, Corpus, Row};
use crate::tei::Document;
use crate::xml::{Element, XmlFile, one_line};
use crate::{COMPRESSIONS, plain_name};

pub(crate) struct Links {
    file: XmlFile,
    links: Vec<Link>,
}

struct Link {
    offset: usize,
    /// A name is empty where the file gives none.
    documents: Rc<[String; 2]>,
    ids: [Vec<String>; 2],
}

/// A text that was named beside the link file.
pub(crate) struct Given {
    pub(crate) path: PathBuf,
    pub(crate) document: Rc<Document>,
}

impl Links {
    pub(crate) fn read(file: XmlFile) -> Result<Self> {
        let (mut parser, mut links) = (file.parse(), Vec::new());
        let mut documents = Rc::new([String::new(), String::new()]);
        while let Some(element) = parser.element()? {
            let whole_documents = element.attribute("corresp").filter(|_| element.name == "linkGrp");
            let named = match Vec::from_iter(whole_documents.unwrap_or_default().split_whitespace())[..] {
                [from, to] if !from.contains('#') => Some((from, to)),
                _ => element.attribute("fromDoc").zip(element.attribute("toDoc")),
            };
            if let Some((from, to)) = named {
                documents = Rc::new([one_line(from), one_line(to)]);
            }
            if element.name == "link" {
                let ids = targets(&element, &mut documents).map_err(|error| file.fault(element.offset, error))?;
                links.push(Link { offset: element.offset, documents: documents.clone(), ids });
            }
        }
        ensure!(!links.is_empty(), "{} holds no links", file.name);
        Ok(Self { file, links })
    }

    pub(crate) fn len(&self) -> usize {
        self.links.len()
    }

    /// A line for each link: the first document, its ids, the second document and its ids.
    pub(crate) fn table(&self) -> String {
        let line = |Link { documents, ids, .. }: &Link| {
            format!("{}\t{}\t{}\t{}\n", documents[0], ids[0].join(" "), documents[1], ids[1].join(" "))
        };
        self.links.iter().map(line).collect()
    }

    /// Documents are looked for among those given, and then in the folder.
    pub(crate) fn resolve(&self, given: &[Given], folder: &Path) -> Result<Corpus> {
        let groups = Vec::from_iter(self.links.chunk_by(|one, other| one.documents == other.documents));
        let (mut places, mut missing) = (Vec::new(), Vec::new());
        for group in &groups {
            let mut found = group[0].documents.each_ref().map(|name| locate(name, given, folder));
            if groups.len() == 1 {
                match_by_ids(group, given, &mut found);
            }
            let names = group[0].documents.iter().zip(&found).filter(|(_, place)| place.is_none());
            missing.extend(names.map(|(name, _)| if name.is_empty() { "a text that it does not name" } else { name }));
            places.push(found.into_iter().flatten().collect::<Vec<_>>());
        }
        ensure!(
            missing.is_empty(),
            "{} links documents that are not in {}: {}{}. Name them after it, give their folder with --documents, or \
             write only the links with --to links",
            self.file.name,
            folder.display(),
            missing[..missing.len().min(6)].join(", "),
            if missing.len() > 6 { format!(" and {} more", missing.len() - 6) } else { String::new() }
        );
        if let Some(unused) = given.iter().find(|text| !places.iter().flatten().any(|path| *path == text.path)) {
            bail!("{} has no links to {}: leave it out", self.file.name, unused.path.display());
        }

        let mut corpus = Corpus { languages: vec![None; 2], rows: Vec::new() };
        for (group, paths) in groups.iter().zip(places) {
            let load = |path: &PathBuf| match given.iter().find(|text| text.path == *path) {
                Some(text) => Ok(text.document.clone()),
                None => Document::read(&XmlFile::open(path)?).map(Rc::new),
            };
            let documents = [load(&paths[0])?, load(&paths[1])?];
            for ((known, document), path) in corpus.languages.iter_mut().zip(&documents).zip(&paths) {
                if let Some((known, found)) = known.as_ref().zip(document.language.as_ref()) {
                    let cause = format!("{} is in {found}, and those before it in {known}", path.display());
                    ensure!(known == found, self.file.fault(group[0].offset, cause + ": link two languages a file"));
                }
                *known = known.take().or(document.language.clone());
            }
            for link in *group {
                let cell = |side: usize| -> Result<Cell> {
                    let found: Result<Vec<_>> = link.ids[side].iter().map(|id| documents[side].find(id)).collect();
                    let place = paths[side].display();
                    let fault = |error| format!("{error} in {place}: use the text that the links were made for");
                    Ok(found.map_err(|error| self.file.fault(link.offset, fault(error)))?.concat())
                };
                corpus.rows.push(vec![cell(0)?, cell(1)?]);
            }
        }
        Ok(corpus)
    }
}

/// Pointers name their own documents, and so may change `documents`.
fn targets(link: &Element, documents: &mut Rc<[String; 2]>) -> Result<[Vec<String>; 2]> {
    if let Some(targets) = link.attribute("xtargets") {
        let sides = targets.split(';').map(|side| Vec::from_iter(side.split_whitespace().map(String::from)));
        let Ok(sides) = Vec::from_iter(sides).try_into() else {
            bail!("xtargets=\"{targets}\" does not have two sides: write it as \"1 2 ; 1\"");
        };
        return Ok(sides);
    }
    let Some(targets) = link.attribute("target").or(link.attribute("targets")) else {
        bail!("a <link> has neither xtargets nor target: name the sentences that it links");
    };
    let pointers = Vec::from_iter(targets.split_whitespace().map(|to| to.split_once('#').unwrap_or(("", to))));
    let mut names = Vec::from_iter(pointers.iter().map(|(name, _)| *name));
    names.dedup();
    if names == [""] {
        ensure!(pointers.len() == 2, "the link does not say which text each id is in: write them as en.xml#s1");
        return Ok([0, 1].map(|side| vec![pointers[side].1.into()]));
    }
    if !names.iter().all(|name| documents.iter().any(|known| known == name)) {
        *documents = Rc::new(match names[..] {
            [from, to] => [from.into(), to.into()],
            _ => bail!("the link does not join two texts: name them in <linkGrp corresp=\"en.xml mk.xml\">"),
        });
    }
    let ids = |name: &String| pointers.iter().filter(|(to, _)| to == name).map(|(_, id)| id.to_string()).collect();
    Ok(documents.each_ref().map(ids))
}

/// A link file cannot lead out of the folder by itself.
fn locate(name: &str, given: &[Given], folder: &Path) -> Option<PathBuf> {
    let plain = |path: &Path| path.with_file_name(plain_name(path));
    let name = plain(Some(Path::new(name)).filter(|name| name.file_name().is_some())?);
    if let Some(text) = given.iter().find(|text| plain(&text.path).ends_with(&name)) {
        return Some(text.path.clone());
    }
    if given.len() == 2 || !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return None;
    }
    let candidate = |ending| folder.join(format!("{}{ending}", name.display()));
    [""].into_iter().chain(COMPRESSIONS).map(candidate).find(|path| path.is_file())
}

/// Where names do not tell, a side is the first unclaimed text that has its first id.
fn match_by_ids(links: &[Link], given: &[Given], found: &mut [Option<PathBuf>; 2]) {
    for side in 0..2 {
        let id = links.iter().find_map(|link| link.ids[side].first());
        let fits =
            |text: &&Given| !found.contains(&Some(text.path.clone())) && id.is_some_and(|id| text.document.has(id));
        found[side] = found[side].clone().or(given.iter().find(fits).map(|text| text.path.clone()));
    }
}

/// Links the first language to another, in documents that [`crate::tei::write`] wrote.
pub(crate) fn write(rows: &[Row], column: usize, from: &str, to: &str) -> Result<String> {
    let mut out = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<cesAlign version=\"1.0\">\n\
         <linkGrp targType=\"s\" fromDoc=\"{from}\" toDoc=\"{to}\">\n"
    );
    let mut written = [0, 0];
    for row in rows {
        let [from, to] = [(0, 0), (1, column)].map(|(side, column)| {
            let first = written[side] + 1;
            written[side] += row[column].len();
            Vec::from_iter((first..=written[side]).map(|number| format!("s{number}"))).join(" ")
        });
        writeln!(out, "<link xtargets=\"{from};{to}\"/>")?;
    }
    Ok(out + "</linkGrp>\n</cesAlign>\n")
}
