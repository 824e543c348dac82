//! An agent's `output_schema`, ready to check answers.

use boon::{
    CompileError, Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError,
};
use serde_json::Value;

/// The compiler wants an address, which is no part of any message.
const ADDRESS: &str = "muster:///output_schema";

pub(crate) struct OutputSchema {
    schemas: Schemas,
    root: SchemaIndex,
}

impl OutputSchema {
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // It knows no scheme, so that a `$ref` reads no file.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        compiler
            .add_resource(ADDRESS, schema.clone())
            .map_err(in_words)?;
        let root = compiler.compile(ADDRESS, &mut schemas).map_err(in_words)?;
        Ok(Self { schemas, root })
    }

    /// Each with its place in the value. There are none where it fits.
    pub fn faults(&self, value: &Value) -> Vec<String> {
        let validated = self.schemas.validate(value, self.root);
        validated
            .err()
            .map_or_else(Vec::new, |error| faults_in(&error))
    }
}

fn in_words(error: CompileError) -> String {
    match error {
        CompileError::ValidationError { src, .. } => faults_in(&src).join("; "),
        other => format!("{other:#}").replace(ADDRESS, ""),
    }
}

fn faults_in(error: &ValidationError<'_, '_>) -> Vec<String> {
    let only_groups = matches!(
        error.kind,
        ErrorKind::Group
            | ErrorKind::Schema { .. }
            | ErrorKind::Reference { .. }
            | ErrorKind::AllOf
    );
    let mut faults = Vec::new();
    if !only_groups || error.causes.is_empty() {
        faults.push(format!("at `{}`: {}", error.instance_location, error.kind));
    }
    faults.extend(error.causes.iter().flat_map(faults_in));
    faults
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_fault_names_its_place_also_behind_a_reference() {
        let schema = json!({
            "$defs": {"count": {"type": "integer"}},
            "properties": {"items": {"items": {"$ref": "#/$defs/count"}}, "id": {"pattern": "^\\d+$"}},
        });
        let schema = OutputSchema::compile(&schema).unwrap();

        assert!(schema.faults(&json!({"items": [1], "id": "12"})).is_empty());
        assert_eq!(
            schema.faults(&json!({"items": [1, "two"]})),
            ["at `/items/1`: want integer, but got string"]
        );
        assert_eq!(schema.faults(&json!({"id": "a"})).len(), 1);
    }

    #[test]
    fn a_schema_that_cannot_be_kept_is_refused_and_reads_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("schema.json");
        std::fs::write(&file, "{}").unwrap();
        for (schema, words) in [
            (
                json!({"$ref": format!("file://{}", file.display())}),
                "unsupported scheme",
            ),
            (json!({"type": "text"}), "at `/type`"),
            (json!({"pattern": "^(?!a)"}), "look-around"),
        ] {
            let why = OutputSchema::compile(&schema).err().unwrap();
            assert!(why.contains(words), "{why}");
        }
    }
}
