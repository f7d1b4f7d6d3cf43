//! The JSON Schema of job files, made from the types and the ranges that validation uses.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::validate::{LANGUAGE_PATTERN, ranges};
use crate::{JOB_VERSION, Job};

/// In draft 7, which editors of TOML read.
pub fn schema() -> String {
    format!("{:#}\n", document())
}

fn document() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(for_toml)).into_generator();
    let mut root = generator.into_root_schema_for::<Job>().to_value();
    root["title"] = "Patois job".into();
    at(&mut root, "version")["const"] = JOB_VERSION.into();
    let number = |value: f64| if value.fract() == 0.0 { json!(value as i64) } else { json!(value) };
    for (key, _, range) in ranges(&Job::default()) {
        let setting = at(&mut root, key);
        setting["minimum"] = number(*range.start());
        setting["maximum"] = number(*range.end());
    }
    let languages = json!({ "pattern": LANGUAGE_PATTERN });
    at(&mut root, "data.mono")["propertyNames"] = languages.clone();
    for key in ["data.parallel", "data.valid", "data.test"] {
        let pair = &mut at(&mut root, key)["items"];
        pair["propertyNames"] = languages.clone();
        pair["minProperties"] = 2.into();
        pair["maxProperties"] = 2.into();
    }
    root
}

fn at<'a>(root: &'a mut Value, key: &str) -> &'a mut Value {
    key.split('.').fold(root, |schema, name| &mut schema["properties"][name])
}

/// TOML has no null, and formats such as `uint32` mean nothing to a validator.
fn for_toml(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, value| key != "format" && !(key == "default" && (value.is_null() || value.is_object())));
    let nulls = [Value::Null, json!("null"), json!({ "type": "null" })];
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    for (key, value) in schema {
        if let ("type" | "enum" | "anyOf", Some(choices)) = (key.as_str(), value.as_array_mut()) {
            choices.retain(|choice| !nulls.contains(choice));
            if let ("type", [only]) = (key.as_str(), &choices[..]) {
                *value = only.clone();
            }
        }
    }
}

/// Every key and section, as `--set` names it.
pub(crate) fn dotted_keys() -> Vec<String> {
    fn below(schema: &Value) -> Vec<String> {
        let properties = schema["properties"].as_object().into_iter().flatten();
        let keys = properties.flat_map(|(name, inner)| {
            [name.clone()].into_iter().chain(below(inner).into_iter().map(move |key| format!("{name}.{key}")))
        });
        keys.collect()
    }
    below(&document())
}
