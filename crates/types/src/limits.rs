//! The bounds on outside input that several crates share. `docs/limits.md` lists these and all others.

/// Levels of arrays and objects in one JSON value.
pub const JSON_DEPTH: usize = 32;
/// Arrays and objects in one JSON value. An object takes 600 bytes of memory, however short its text.
pub const JSON_CONTAINERS: usize = 32_768;
/// The same in a schema, or in a file of Mosquitto's.
pub const FILE_CONTAINERS: usize = 500_000;
/// Bytes in an HTTP request body.
pub const BODY_BYTES: usize = 1024 * 1024;
/// Bytes that the defaults of a batch come to, once they are copied into its items.
pub const BATCH_BYTES: usize = 4 * 1024 * 1024;
/// Evaluations in one batch.
pub const BATCH_ITEMS: usize = 1000;
/// Results in one page of a search.
pub const PAGE_ITEMS: usize = 1000;
/// Bytes in a log entry, as C2SP's tiled logs fix it.
pub const ENTRY_BYTES: usize = 65_535;
/// Bytes in an entity's type or id, and in any other name.
pub const NAME_BYTES: usize = 1024;
/// Bytes in a file that a user gives.
pub const FILE_BYTES: u64 = 64 * 1024 * 1024;
/// Cells on one line of a table, by any separator: as many as a spreadsheet has columns.
pub const LINE_CELLS: usize = 16_384;
/// Bytes in a message with a device's state or a live fact.
pub const STATE_BYTES: usize = 16 * 1024;
/// Bytes in one policy.
pub const POLICY_BYTES: usize = 256 * 1024;
/// Levels of brackets in a policy or schema.
pub const BRACKET_DEPTH: usize = 48;
/// Bytes in a schema. Cedar takes a hundred times as many of memory.
pub const SCHEMA_BYTES: usize = 4 * 1024 * 1024;
/// Entity types and actions in a schema. Each command that changes an entity parses them all.
pub const SCHEMA_NAMES: usize = 10_000;
/// Entity types and actions in a schema that are `in` another.
pub const SCHEMA_MEMBERS: usize = 1000;
/// Levels of operators in a policy. Each `&&` or `||` in a chain is one.
pub const EXPRESSION_DEPTH: usize = 256;
/// Levels of groups above an entity.
pub const GROUP_DEPTH: usize = 64;
/// Signals, thresholds and tariffs in a home. All of them go into each record.
pub const RESOURCES: usize = 100;
/// Fractions in one request where the schema wants whole numbers.
pub const ROUNDED_VALUES: u32 = 4;
