//! Keeps the published JSON Schemas the same as the types. `GPUWHY_BLESS=1 cargo test` rewrites them.

use schemars::generate::SchemaSettings;

use crate::{Comparison, Evidence, Fleet, Report};

#[test]
fn the_published_schemas_are_current() {
    let generator = || SchemaSettings::draft2020_12().into_generator();
    let schemas = [
        ("evidence", generator().into_root_schema_for::<Evidence>()),
        ("report", generator().into_root_schema_for::<Report>()),
        ("diff", generator().into_root_schema_for::<Comparison>()),
        ("fleet", generator().into_root_schema_for::<Fleet>()),
    ];
    for (name, schema) in schemas {
        let mut schema = schema.to_value();
        schema.sort_all_objects();
        let schema: schemars::Schema = schema.try_into().unwrap();
        let path = format!("{}/../../docs/schemas/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let current = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("GPUWHY_BLESS").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == current, "{path} is stale");
    }
}
