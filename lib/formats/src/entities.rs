//! XML entities. Only those that the file itself spells out are expanded, and only so far.

use anyhow::{Context, Result, bail, ensure};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::BytesRef;
use rustc_hash::FxHashMap;

pub(crate) const BARE_AMPERSAND: &str = "an & begins no entity: write it as &amp;";
const MAX_NESTING: usize = 16;
/// Beyond the size of the file.
const MAX_EXPANSION: usize = 1 << 20;

pub(crate) struct Entities<'a> {
    /// `None` is an entity whose text lies elsewhere.
    declared: FxHashMap<&'a str, Option<&'a str>>,
    bytes_left: usize,
}

impl<'a> Entities<'a> {
    pub(crate) fn new(file_bytes: usize) -> Self {
        Self { declared: FxHashMap::default(), bytes_left: file_bytes + MAX_EXPANSION }
    }

    pub(crate) fn declare(&mut self, doctype: &'a str) {
        let mut pieces = doctype.split("<!--");
        let uncommented = pieces.next().into_iter().chain(pieces.filter_map(|piece| Some(piece.split_once("-->")?.1)));
        for declaration in uncommented.flat_map(|piece| piece.split("<!ENTITY").skip(1)) {
            let Some((name, rest)) = declaration.trim_start().split_once(char::is_whitespace) else { continue };
            let quoted = |quote| Some(rest.trim_start().strip_prefix(quote)?.split_once(quote)?.0);
            self.declared.entry(name).or_insert(quoted('"').or(quoted('\'')));
        }
    }

    /// Appends the text with its references replaced.
    pub(crate) fn unescape(&mut self, mut text: &str, depth: usize, out: &mut String) -> Result<()> {
        while let Some((plain, rest)) = text.split_once('&') {
            let (name, rest) = rest.split_once(';').context(BARE_AMPERSAND)?;
            out.push_str(plain);
            self.expand(name, depth, out)?;
            text = rest;
        }
        out.push_str(text);
        Ok(())
    }

    /// Appends what `&name;` stands for.
    pub(crate) fn expand(&mut self, name: &str, depth: usize, out: &mut String) -> Result<()> {
        if let Some(text) = resolve_xml_entity(name) {
            out.push_str(text);
            return Ok(());
        }
        if let Some(character) = BytesRef::new(name).resolve_char_ref()? {
            out.push(character);
            return Ok(());
        }
        let text = match self.declared.get(name) {
            Some(Some(text)) => *text,
            Some(None) => bail!("&{name}; stands for another file, which is never fetched: put its text in its place"),
            None if name.contains(char::is_whitespace) => bail!(BARE_AMPERSAND),
            None => bail!(
                "the entity &{name}; is not declared in the file, and no DTD is fetched: write the character itself"
            ),
        };
        ensure!(!text.contains('<'), "the entity &{name}; holds markup: put its content in its place");
        ensure!(depth < MAX_NESTING, "entities lie more than {MAX_NESTING} deep in &{name};: write their text out");
        self.bytes_left = self.bytes_left.checked_sub(text.len() + 1).with_context(|| {
            format!("entities expand to over {} MiB more than the file's size: write them out", MAX_EXPANSION >> 20)
        })?;
        self.unescape(text, depth + 1, out)
    }
}
