//! Anthropic and OpenAI refuse a whole request if one tool's schema has a union at its root.

use serde_json::{Map, Value, json};

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// References may form a cycle, or multiply.
const MOST_ARMS: usize = 200;

/// One object with the properties of all the arms. It allows more than `schema`, and the tool checks the rest.
pub fn without_root_union(schema: &Value) -> Value {
    let has_a_union = |root: &&Map<String, Value>| UNIONS.iter().any(|key| root.contains_key(*key));
    let Some(mut root) = schema.as_object().filter(has_a_union).cloned() else {
        return schema.clone();
    };
    let mut merger = Merger {
        root: schema,
        properties: Map::new(),
        choices: Vec::new(),
        arms_left: MOST_ARMS,
    };
    let required = merger.add(schema);
    root.retain(|key, _| !UNIONS.contains(&key.as_str()) && key != "additionalProperties");
    root.insert("type".to_owned(), json!("object"));
    root.insert("properties".to_owned(), merger.properties.into());
    root.insert("required".to_owned(), json!(required));
    if !merger.choices.is_empty() {
        let own = schema["description"].as_str().unwrap_or_default();
        let description = format!("{own} {}", merger.choices.join(" "));
        root.insert("description".to_owned(), json!(description.trim()));
    }
    root.into()
}

struct Merger<'a> {
    root: &'a Value,
    properties: Map<String, Value>,
    /// For each union, a sentence on what its arms require.
    choices: Vec<String>,
    arms_left: usize,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl<'a> Merger<'a> {
    /// Takes in a schema's properties, and gives the names that it requires in every case.
    fn add(&mut self, schema: &'a Value) -> Vec<&'a str> {
        let Some(arms_left) = self.arms_left.checked_sub(1) else {
            return Vec::new();
        };
        self.arms_left = arms_left;
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            self.add_property(name, property);
        }
        let mut required: Vec<&str> = items(&schema["required"])
            .filter_map(Value::as_str)
            .collect();
        let referred = schema["$ref"]
            .as_str()
            .and_then(|place| self.root.pointer(place.strip_prefix('#')?));
        for part in items(&schema["allOf"]).chain(referred) {
            required.extend(self.add(part));
        }
        for union in ["anyOf", "oneOf"] {
            let arms: Vec<_> = items(&schema[union]).map(|arm| self.add(arm)).collect();
            let in_all = |name: &&&str| arms.iter().all(|arm| arm.contains(name));
            required.extend(arms.iter().take(1).flatten().filter(in_all));
            if arms.len() > 1 && arms.iter().all(|arm| !arm.is_empty()) {
                let arms: Vec<String> = arms.iter().map(|arm| arm.join(" and ")).collect();
                self.choices.push(format!("Give {}.", arms.join(", or ")));
            }
        }
        required.sort_unstable();
        required.dedup();
        required
    }

    fn add_property(&mut self, name: &str, property: &Value) {
        let known = self.properties.entry(name).or_insert(property.clone());
        if known == property {
            return;
        }
        match known.get_mut("anyOf") {
            Some(Value::Array(forms)) if forms.contains(property) => {}
            Some(Value::Array(forms)) => forms.push(property.clone()),
            _ => *known = json!({"anyOf": [known.take(), property]}),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arms_become_one_object_that_requires_what_all_of_them_do() {
        let arm = |kind: &str| json!({"properties": {"kind": {"const": kind}, kind: {}}, "required": ["kind", kind]});
        let schema = json!({
            "oneOf": [arm("file"), {"$ref": "#/$defs/url"}],
            "allOf": [{"properties": {"id": {}}, "required": ["id"]}, {"$ref": "#/$defs/none"}],
            "$defs": {"url": arm("url")},
        });

        assert_eq!(
            without_root_union(&schema),
            json!({
                "type": "object",
                "properties": {"id": {}, "kind": {"anyOf": [{"const": "file"}, {"const": "url"}]}, "file": {}, "url": {}},
                "required": ["id", "kind"],
                "description": "Give file and kind, or kind and url.",
                "$defs": {"url": arm("url")},
            })
        );
    }

    #[test]
    fn a_union_that_refers_to_itself_ends() {
        let schema = json!({"anyOf": [{"$ref": "#"}, {"$ref": "#"}]});
        assert_eq!(without_root_union(&schema)["type"], "object");
    }
}
