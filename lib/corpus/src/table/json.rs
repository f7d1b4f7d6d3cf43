//! JSON Lines: a value a line.

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::listed;
use crate::is_blank;
use crate::options::Column;

/// None for a blank line, which is no row. `null` is an empty cell.
pub(super) fn cell(line: &str, column: Option<&Column>) -> Result<Option<String>> {
    if is_blank(line) {
        return Ok(None);
    }
    let row: Value = serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string().replace(" line 1 ", " ");
        anyhow!("invalid JSON ({cause}): give one whole object a line, as `jq -c '.[]'` makes of an array")
    })?;
    let (Some(column), Some(value)) = (column, column.and_then(|column| find(&row, &column.to_string()))) else {
        let texts = text_keys(&row);
        let fault = column.map_or("no key is named".into(), |column| format!("there is no key `{column}`"));
        match (&row, texts.first()) {
            (Value::Array(items), _) if items.iter().any(Value::is_object) => {
                bail!("the line is an array of objects: give one object a line, as `jq -c '.[]'` does")
            }
            (_, Some(first)) => {
                bail!("{fault}; the line has text at {}: name one after the file, as in `#{first}`", listed(&texts))
            }
            (_, None) => bail!("{fault}, and the line has no key with text: give one object a line"),
        }
    };
    match value {
        Value::String(text) => Ok(Some(text.clone())),
        Value::Null => Ok(Some(String::new())),
        _ => match text_keys(value).first() {
            Some(inner) => bail!("`{column}` has parts of its own: name one, as in `#{column}.{inner}`"),
            None => bail!("`{column}` is not a string: name a key that holds text, or put the value in quotes"),
        },
    }
}

/// A dot leads into an object or an array, unless it is part of a key. Items are counted from 1.
fn find<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let child = |key: &str| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?.checked_sub(1)?),
        _ => value.get(key),
    };
    child(path).or_else(|| path.match_indices('.').find_map(|(at, _)| find(child(&path[..at])?, &path[at + 1..])))
}

/// The paths of the strings within the value.
fn text_keys(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().zip(1..10).map(|(child, number)| (number.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let paths = |(key, child): (String, &Value)| match child {
        Value::String(_) => vec![key],
        _ => text_keys(child).iter().map(|inner| format!("{key}.{inner}")).collect(),
    };
    children.into_iter().flat_map(paths).collect()
}
