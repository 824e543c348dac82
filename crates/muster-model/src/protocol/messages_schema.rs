//! The part of JSON Schema that Anthropic's structured output accepts.

use serde_json::{Map, Value};

/// Keywords that shape the answer in a way that the API cannot express.
const UNSUPPORTED: [&str; 7] = [
    "$ref",
    "oneOf",
    "anyOf",
    "allOf",
    "not",
    "if",
    "patternProperties",
];

/// The schema without the bounds that the API refuses, or `None` where its shape has no accepted form.
/// The engine still checks the answer against the whole schema.
pub(super) fn accepted_form(schema: &Value) -> Option<Value> {
    let keywords = schema.as_object()?;
    if !keywords.contains_key("type")
        || UNSUPPORTED
            .iter()
            .any(|keyword| keywords.contains_key(*keyword))
    {
        return None;
    }
    let kept = ["type", "description", "enum", "const", "required"];
    let mut form: Map<_, _> = keywords
        .iter()
        .filter(|(k, _)| kept.contains(&k.as_str()))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect();
    // The API checks each value against the list as if that were one type, and the values say it all.
    if schema["type"].is_array() && keywords.contains_key("enum") {
        form.shift_remove("type");
        return Some(form.into());
    }
    let is = |kind: &str| {
        schema["type"] == kind
            || schema["type"]
                .as_array()
                .is_some_and(|all| all.iter().any(|k| k == kind))
    };
    if is("object") {
        let properties = schema["properties"].as_object()?.iter();
        let properties =
            properties.map(|(name, inner)| Some((name.clone(), accepted_form(inner)?)));
        form.insert(
            "properties".to_owned(),
            properties.collect::<Option<Map<_, _>>>()?.into(),
        );
        form.insert("additionalProperties".to_owned(), false.into());
    }
    if is("array") {
        form.insert("items".to_owned(), accepted_form(&schema["items"])?);
    }
    Some(form.into())
}
